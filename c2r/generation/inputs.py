"""A coarse video with its mattes, its Z pass, its stills and the take that it goes into, all on one timeline."""

import itertools
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from PIL import Image

from c2r.errors import UserError
from c2r.generation.cache import InputCache
from c2r.generation.options import GenerationOptions, StillSource
from c2r.generation.timeline import Timeline
from c2r.media.decoding.images import upright_rgb
from c2r.media.frames import Frame, Size
from c2r.media.video import OpenVideo, VideoSource

MAX_ASPECT = 16
MAX_STRETCH = 1.05
"""Of a picture that must line up with the input. It may be painted over a result, whose sides were rounded."""


class CoarseInput:
    """Opening it is quick, and finds every fault that can be found without decoding."""

    def __init__(
        self, video: VideoSource, options: GenerationOptions, model_fps: float, cache: InputCache | None = None
    ) -> None:
        self.cache = cache or InputCache(0)
        self.video = self.cache.open(video, options.fps, model_fps, options.layer)
        width, height = self.video.info.size
        if max(width, height) > MAX_ASPECT * min(width, height):
            raise UserError(f"{self.video} is {width}×{height}; crop it to {MAX_ASPECT}:1 or squarer.")
        self.take = None if options.into is None else self.cache.open(options.into, None, model_fps)
        self.timeline = Timeline(self.video, self.take, options, model_fps)
        self.rate, self.num_frames = self.timeline.rate, len(self.timeline.delivered)
        self.bit_depth = 16 if self.take and self.take.bit_depth == 16 else options.bit_depth
        """A take loses none of its bits."""
        self.mask = self._open_pass(options.mask, "mask")
        self.keep = self._open_pass(options.keep, "matte")
        self.depth = self._open_pass(options.depth, "Z pass")
        if self.depth is None and options.control == "depth" and self.video.has_depth:
            self.depth = self.cache.open(video, options.fps, model_fps)
        self.reference = None if options.reference is None else self._open_still(options.reference)
        self.keyframes: dict[int, OpenVideo] = {}
        """By the number of the delivered frame, from 0."""
        for number, image in options.keyframes.items():
            self._add_keyframe(number, self._open_still(image))
        opened = (self.video, self.take, self.mask, self.keep, self.depth, self.reference, *self.keyframes.values())
        self.paths = tuple(path for one in opened if one for path in one.paths)

    def _open_pass(self, source: VideoSource | None, kind: str) -> OpenVideo | None:
        """Open what must line up with the input: one image, or as many seconds."""
        if source is None:
            return None
        own = self.video.info
        other = self.cache.open(source, own.fps, own.fps)
        if other.info.count not in (1, own.count) and other.info.num_frames(self.rate) != self.timeline.count:
            raise UserError(
                f"The {kind} {other} has {other.info.count} frames ({float(other.info.duration):.2f} s) but "
                f"{self.video} has {own.count} ({float(own.duration):.2f} s); give a {kind} as long, or one image."
            )
        self._require_aspect(other, kind)
        return other

    def _require_aspect(self, other: OpenVideo, kind: str) -> None:
        width, height = other.info.size
        own = [size for one in (self.video, self.take) if one for size in (one.info.size, one.info.stored_size)]
        if not any(1 / MAX_STRETCH <= width * rows / (height * columns) <= MAX_STRETCH for columns, rows in own):
            raise UserError(
                f"The {kind} {other} is {width}×{height} but {self.video} is {own[0][0]}×{own[0][1]}; "
                "give it that aspect."
            )

    def _open_still(self, image: StillSource) -> OpenVideo:
        if isinstance(image, Image.Image):
            image = upright_rgb(image)
        still = self.cache.open(image[None] if isinstance(image, np.ndarray) and image.ndim == 3 else image, 1, 1)
        if still.info.count != 1:
            raise UserError(f"{still} has {still.info.count} frames; give one image as a reference or a keyframe.")
        return still

    def _add_keyframe(self, number: int, image: OpenVideo) -> None:
        count, numbers = self.video.info.count, self.video.numbers
        if isinstance(number, Integral) and numbers.start >= count and number in numbers:  # cannot be a count from 0
            number = numbers.index(number)
        if not (isinstance(number, Integral) and -count <= number < count):
            raise UserError(f"{self.video} has no frame {number!r} for {image}; count from 0 to {count - 1}.")
        self._require_aspect(image, "keyframe")
        frame = self.timeline.place_of(number % count) - self.timeline.delivered.start
        if frame in self.keyframes:
            raise UserError(f"{self.keyframes[frame]} and {image} fall on one generated frame; keep one.")
        self.keyframes[frame] = image

    def frames(self, video: OpenVideo, places: range, size: Size, bit_depth: int = 8) -> Iterator[Frame]:
        """Yield the frames of the input, or of the take, at these places of the timeline."""
        return self._read(video, video.frames, places, size=size, bit_depth=bit_depth)

    def mattes(self, matte: OpenVideo, places: range, size: Size) -> Iterator[Frame]:
        """Likewise, of a mask or a matte."""
        return self._read(matte, matte.mattes, places, size=size)

    def depths(self, depth: OpenVideo, places: range, size: Size) -> Iterator[Any]:
        """Likewise, of the Z pass."""
        return self._read(depth, depth.depths, places, size=size)

    def _read[T](
        self, video: OpenVideo, read: Callable[..., Iterator[T]], places: range, **options: Any
    ) -> Iterator[T]:
        """The last picture is held, so one image serves for every place."""
        count, fps = video.info.count, self.rate
        if count == 1 or video is self.take or (count == self.timeline.count and not self.timeline.is_resampled):
            pictures = read(fps=None, first=min(places.start, count - 1), **options)
        else:
            pictures = read(fps=fps, first=min(places.start, video.info.num_frames(fps) - 1), **options)
        picture = next(pictures)
        yield picture
        for _ in itertools.islice(places, 1, None):
            yield (picture := next(pictures, picture))


def read_still(still: OpenVideo, size: Size, bit_depth: int = 8) -> Frame:
    """Return it stretched to this size, so that all of a reference counts, whatever its aspect."""
    return next(iter(still.frames(None, size, bit_depth)))
