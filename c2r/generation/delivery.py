"""Make a `Video` of generated frames: at the output's size, among the kept pixels, with timing, sound and record."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from c2r.console import progress, say_once
from c2r.generation.inputs import CoarseInput
from c2r.generation.methods.base import Method, Preview
from c2r.generation.options import GenerationOptions
from c2r.generation.windowing.frames import FrameGenerator
from c2r.generation.windowing.threads import ahead, consume_behind, queue_length
from c2r.media.delivery import Delivery
from c2r.media.frames import Frame, Size, blend, fit_size, resize
from c2r.media.outputs import bit_depth_for, output_path
from c2r.media.rates import format_rate
from c2r.media.video import Original, Video


@dataclass(frozen=True)
class GeneratedVideo[Pictures: Iterable[Frame]](Video[Pictures]):
    """It is saved by another thread, up to `num_queued` frames behind, so that the model never waits for the codec."""

    num_queued: int = 1
    bit_depth: int = 8

    def save(self, path: str | os.PathLike[str], overwrite: bool = True, codec: str | None = None) -> None:
        if self.bit_depth < bit_depth_for(output_path(path), codec):
            say_once(f"{path} gets only 8 bits; for all that it can hold, generate with bit_depth=16.")

        def write(frames: Iterator[Frame]) -> None:
            Video.save(replace(self, frames=frames), path, overwrite, codec)  # type: ignore[arg-type]

        consume_behind(self.frames, write, self.num_queued)


def generate_video(
    method: Method,
    coarse: CoarseInput,
    options: GenerationOptions,
    record: dict[str, Any],
    on_progress: Callable[[float], None] = lambda _: None,
    on_preview: Preview | None = None,
    show_progress: bool = False,
) -> Video[Iterator[Frame]]:
    """Return a video whose frames are generated as they are read."""
    matched = coarse.take or (coarse.video if options.match_input else None)
    first, original = coarse.timeline.delivered.start, None
    if matched:
        size, delivery = matched.info.stored_size, matched.delivery(first)
        original = Original(matched, first) if coarse.take or coarse.keep else None
    else:
        size, delivery = options.size or fit_size(coarse.video.info.size, method.num_pixels, 2), Delivery()
        if options.frames:
            number = coarse.video.numbers[coarse.timeline.input_frames.start]
            delivery = Delivery(first_number=number, sound_start=first / Fraction(coarse.rate))
        _report_changes(coarse, size, delivery)
    num_queued = queue_length(method.window_length, size)
    generated = FrameGenerator(method, coarse, options, on_progress, on_preview)
    frames: Iterator[Frame] = (resize(frame, size) for frame in generated)
    if show_progress:
        frames = progress(frames, "Generating", len(coarse.timeline.generated))
    if coarse.take or coarse.keep:
        frames = _among_kept(frames, coarse, size, options.bit_depth, num_queued)
    sound = (coarse.take and coarse.take.sound) or coarse.video.sound
    return GeneratedVideo(
        frames, coarse.rate, sound, record, coarse.paths, delivery, original, num_queued, options.bit_depth
    )


def _among_kept(
    generated: Iterator[Frame], coarse: CoarseInput, size: Size, bit_depth: int, num_queued: int
) -> Iterator[Frame]:
    """Yield the take's frames around the generated ones, and paste the matte's pixels over those."""
    timeline = coarse.timeline
    sources = ahead(coarse.frames(coarse.take or coarse.video, timeline.delivered, size, bit_depth), num_queued)
    mattes = coarse.keep and ahead(coarse.mattes(coarse.keep, timeline.generated, size), num_queued)
    yield from itertools.islice(sources, timeline.generated.start - timeline.delivered.start)
    for frame, source in zip(generated, sources, strict=False):
        yield blend(frame, source, next(mattes)) if mattes else frame
    yield from sources


def _report_changes(coarse: CoarseInput, size: Size, delivery: Delivery) -> None:
    """Say in one line what the output lacks of the input, for those who mean to cut it back in."""
    video, info, timeline = coarse.video, coarse.video.info, coarse.timeline
    if isinstance(video.source, np.ndarray):
        return
    count, number = len(timeline.input_frames), video.numbers[timeline.input_frames.start]
    changes = {
        f"{coarse.num_frames} frames at {format_rate(coarse.rate)} fps, not {count} at {format_rate(info.fps)}": (
            info.count > 1 and (coarse.num_frames, float(coarse.rate)) != (count, float(info.fps))
        ),
        f"{size[0]}×{size[1]} pixels, not {info.stored_size[0]}×{info.stored_size[1]}": size != info.stored_size,
        "square pixels": info.pixel_aspect != 1,
        f"no frame numbers from {number}": number > 1 and number != delivery.first_number,
        "no timecode": video.timecode is not None,
        f"one sound track of {video.num_sound_tracks}": video.num_sound_tracks > 1,
    }
    if changed := [change for change, is_so in changes.items() if is_so]:
        say_once(f"Unlike {video}, the output has {'; '.join(changed)}. To match it, add --match-input.")
