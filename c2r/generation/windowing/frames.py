"""The path of a generated frame: read, cut into shots and windows, generate each window, join, blend keyframes."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from c2r.errors import UserError
from c2r.generation.inputs import CoarseInput, read_still
from c2r.generation.methods.base import Depth, Method, Preview, Window
from c2r.generation.options import GenerationOptions
from c2r.generation.windowing.joins import ColourAnchor, Overlap, join_windows
from c2r.generation.windowing.keyframes import blend_keyframes
from c2r.generation.windowing.threads import ahead, queue_length
from c2r.generation.windowing.windows import by_shot, with_shot_numbers
from c2r.media.frames import Frame, Frames, Size, fit_size, to_bit_depth


class Inputs(NamedTuple):
    """One frame's part of a `Window`."""

    coarse: Frame
    kept: Frame | None
    depth: Depth | None


class FrameGenerator:
    """Iterate over it once, for the frames of `timeline.generated`. Each shot comes out as it would if given alone."""

    def __init__(
        self,
        method: Method,
        coarse: CoarseInput,
        options: GenerationOptions,
        on_progress: Callable[[float], None],
        on_preview: Preview | None,
    ) -> None:
        self.method, self.coarse, self.options = method, coarse, options
        self.on_progress, self.on_preview = on_progress, on_preview
        self.size = _generation_size(method, coarse.video.info.size, options.size)
        self.overlap = Overlap.of(method.window_length, method.frames_per_latent)
        margin = math.ceil(method.frames_per_latent / 2)
        self.places = coarse.timeline.with_context(margin + self.overlap.num_pinned, margin + method.frames_per_latent)
        """A redo runs on into the take on both sides, where the frames are kept, so that it is made to meet them."""
        self.free = coarse.timeline.with_context(margin, margin)
        """The nearest of those are drawn again. A model jumps where kept frames end, which must not be at a join."""
        self.place = self.places.start
        """That of the next frame to be finished, where the next window starts."""
        self.reference = read_still(coarse.reference, self.size) if coarse.reference else None
        self.keyframes = {
            coarse.timeline.delivered.start + frame: read_still(still, self.size, options.bit_depth)
            for frame, still in sorted(coarse.keyframes.items())
        }

    def __iter__(self) -> Iterator[Frame]:
        wanted = self.coarse.timeline.generated
        exact = {place: image for place, image in self.keyframes.items() if place in wanted}
        exact = (exact if self.method.blends_keyframes else {}) | self._frames_to_meet()
        surveys = self._shots() if self.method.surveys_shots and self.options.is_controlled else None
        for shot in self._shots():
            if surveys:
                self.method.survey((inputs.coarse[..., :3], inputs.depth) for inputs in next(surveys))
            frames = self._generate_shot(shot)
            if exact:
                frames = blend_keyframes(frames, exact, self.place)
            yield from (frame for place, frame in enumerate(frames, self.place) if place in wanted)

    def _frames_to_meet(self) -> dict[int, Frame]:
        """Read the take's frames next to the generated ones. What a model misses of them is blended in."""
        coarse, wanted = self.coarse, self.coarse.timeline.generated
        return {
            place: next(coarse.frames(coarse.take, range(place, place + 1), self.size, self.options.bit_depth))
            for place in (wanted.start - 1, wanted.stop)
            if coarse.take and place in self.places
        }

    def _shots(self) -> Iterator[Iterator[Inputs]]:
        """Decode in one thread and find the cuts in another, both ahead of the model."""
        count = queue_length(self.method.window_length, self.size)
        frames = ahead(self._read(), count)
        if not self.options.is_controlled:
            return iter([(inputs._replace(coarse=np.zeros_like(inputs.coarse)) for inputs in frames)])
        return by_shot(ahead(with_shot_numbers(frames, lambda inputs: inputs.coarse), count))

    def _read(self) -> Iterator[Inputs]:
        coarse, places, size = self.coarse, self.places, self.size
        frames = coarse.frames(coarse.video, places, size)
        if coarse.mask:
            frames = map(np.dstack, zip(frames, coarse.mattes(coarse.mask, places, size), strict=True))
        kept = self._read_kept() if coarse.take or coarse.keep else itertools.repeat(None)
        depths = coarse.depths(coarse.depth, places, size) if coarse.depth else itertools.repeat(None)
        return map(Inputs, frames, kept, depths)

    def _read_kept(self) -> Iterator[Frame]:
        coarse, places, size = self.coarse, self.places, self.size
        nothing = np.zeros(size[::-1], np.uint8)
        mattes = coarse.mattes(coarse.keep, places, size) if coarse.keep else itertools.repeat(nothing)
        pixels = coarse.frames(coarse.take or coarse.video, places, size)
        for place, frame, matte in zip(places, pixels, mattes, strict=False):
            yield np.dstack([frame, matte if place in self.free else ~nothing])

    def _generate_shot(self, shot: Iterable[Inputs]) -> Iterator[Frame]:
        generator = torch.Generator().manual_seed(self.options.seed)
        anchor = ColourAnchor() if self.options.hold_colour and not self.keyframes else None
        generate = partial(self._generate_window, generator, anchor)
        for frame in join_windows(shot, self.method.window_length, self.overlap, generate):
            self.place += 1
            yield frame

    def _generate_window(
        self, generator: torch.Generator, anchor: ColourAnchor | None, run: Sequence[Inputs], start: Frames | None
    ) -> Frames:
        length, num_done = self.method.window_length, self.place - self.places.start
        is_last = len(run) < length or num_done + length == len(self.places)
        num_new = len(run) if is_last else self.overlap.stride(length)

        def on_step(share: float) -> None:
            self.on_progress(min(1.0, (num_done + share * num_new) / len(self.places)))

        window = self._window(run, start)
        try:
            generated = self.method(window, generator, on_step, self.on_preview)
        except torch.OutOfMemoryError as error:
            raise UserError("The GPU ran out of memory; free some, or add --offload blocks or --fp8.") from error
        if anchor is None or (is_last and anchor.first is None):  # a shot of one window has nothing to drift from
            return generated
        return anchor(generated, window.coarse)

    def _window(self, run: Sequence[Inputs], start: Frames | None) -> Window:
        coarse, places = self.coarse, range(self.place, self.place + len(run))
        frames, kept, depth = (None if part[0] is None else np.stack(part) for part in zip(*run, strict=True))
        assert frames is not None
        num_before = min(len(run), self.free.start - self.place)
        if start is None and kept is not None and num_before > 0:  # the take leads in, by whole latent frames
            start = kept[: num_before - (num_before - 1) % self.method.frames_per_latent, ..., :3]
        within = {place - self.place: image for place, image in self.keyframes.items() if place in places}
        look = self.reference
        if look is None and self.keyframes and not within:  # the nearest keyframe keeps the look in between
            look = self.keyframes[min(self.keyframes, key=lambda place: abs(place - self.place - len(run) / 2))]
        control = self.options.is_controlled and self.options.control
        key = coarse.video, coarse.mask, coarse.depth, coarse.rate, places, self.size, control
        return Window(
            frames,
            None if start is None else to_bit_depth(start, 8),
            None if look is None else to_bit_depth(look, 8),
            {frame: to_bit_depth(image, 8) for frame, image in within.items()},
            kept if kept is not None and kept[..., 3].any() else None,
            depth,
            partial(coarse.cache.once, key),
        )


def _generation_size(method: Method, input_size: Size, asked: Size | None) -> Size:
    """Round the size that is asked for, or else the input's at the model's pixel count, to one that the model takes."""
    num_pixels = asked[0] * asked[1] if asked else method.num_pixels
    return fit_size(asked or input_size, num_pixels, method.size_multiple)
