"""A coarse video with its mask and its stills, checked and brought to one rate."""

from collections.abc import Iterator
from fractions import Fraction
from numbers import Integral

import cv2
import numpy as np
from PIL import Image

from c2r.errors import UserError
from c2r.generation.cache import MAX_SECONDS, InputCache
from c2r.generation.options import GenerationOptions, StillSource
from c2r.media.decoding.images import upright_rgb
from c2r.media.frames import Frame, Size
from c2r.media.video import OpenVideo, VideoSource

MAX_ASPECT = 16
MAX_KEYFRAME_STRETCH = 1.05


class CoarseInput:
    """Opening it is quick, and finds every fault that can be found without decoding."""

    def __init__(
        self, video: VideoSource, options: GenerationOptions, model_fps: float, cache: InputCache | None = None
    ) -> None:
        self.cache = cache or InputCache(0)
        self.video = self.cache.open(video, options.fps or model_fps)
        width, height = self.video.info.size
        if max(width, height) > MAX_ASPECT * min(width, height):
            raise UserError(f"{self.video} is {width}×{height}; crop it to {MAX_ASPECT}:1 or squarer.")
        self.resampled_to = None if options.every_frame else model_fps
        self.rate: float | Fraction = self.resampled_to or self.video.info.fps
        self.num_frames = self.video.info.num_frames(self.rate)
        self.mask = None if options.mask is None else OpenVideo(options.mask, self.video.info.fps, MAX_SECONDS)
        self.reference = None if options.reference is None else _open_still(options.reference)
        self.keyframes: dict[int, OpenVideo] = {}
        """By the number of the generated frame."""
        for number, image in options.keyframes.items():
            self._add_keyframe(number, _open_still(image))
        opened = (self.video, self.mask, self.reference, *self.keyframes.values())
        self.paths = tuple(path for one in opened if one for path in one.paths)
        if self.mask and self.mask.info.count > 1 and self.mask.info.num_frames(self.rate) != self.num_frames:
            mask, own = self.mask.info, self.video.info
            raise UserError(
                f"The mask {self.mask} has {mask.count} frames ({float(mask.duration):.2f} s) but {self.video} has "
                f"{own.count} ({float(own.duration):.2f} s); give a mask as long, or one image."
            )

    def _add_keyframe(self, number: int, image: OpenVideo) -> None:
        info = self.video.info
        if not (isinstance(number, Integral) and -info.count <= number < info.count):
            raise UserError(f"{self.video} has no frame {number!r} for {image}; count from 0 to {info.count - 1}.")
        stretch = image.info.size[0] * info.size[1] / (image.info.size[1] * info.size[0])
        if max(stretch, 1 / stretch) > MAX_KEYFRAME_STRETCH:
            sizes = ["×".join(map(str, size)) for size in (image.info.size, info.size)]
            raise UserError(f"The keyframe {image} is {sizes[0]} but {self.video} is {sizes[1]}; give it that aspect.")
        number, last = number % info.count, self.num_frames - 1
        place = last if number == info.count - 1 else min(last, round(number * float(self.rate) / float(info.fps)))
        if self.keyframes.setdefault(place, image) is not image:
            raise UserError(f"{self.keyframes[place]} and {image} fall on one generated frame; keep one.")

    def frames(self, size: Size) -> Iterator[Frame]:
        """Yield the frames at this size. If there is a mask, it is their fourth channel."""
        frames = self.video.frames(self.resampled_to, size)
        if self.mask is None:
            yield from frames
            return
        own_rate = self.resampled_to is None and self.mask.info.count == self.num_frames
        masks, mask = self.mask.frames(None if own_rate else self.rate, size, is_mask=True), None
        for frame in frames:
            mask = next(masks, mask)
            assert mask is not None
            yield np.dstack([frame, cv2.cvtColor(mask, cv2.COLOR_RGB2GRAY)])


def _open_still(image: StillSource) -> OpenVideo:
    if isinstance(image, Image.Image):
        image = upright_rgb(image)
    still = OpenVideo(image[None] if isinstance(image, np.ndarray) and image.ndim == 3 else image, 1)
    if still.info.count != 1:
        raise UserError(f"{still} has {still.info.count} frames; give one image as a reference or a keyframe.")
    return still


def read_still(still: OpenVideo, size: Size) -> Frame:
    """Return it stretched to this size, so that all of a reference counts, whatever its aspect."""
    return next(iter(still.frames(None, size)))
