"""The path of a generated frame: read, cut into shots and windows, generate each window, join, blend keyframes."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch

from c2r.errors import UserError
from c2r.generation.inputs import CoarseInput, read_still
from c2r.generation.methods.base import Method, Window
from c2r.generation.options import GenerationOptions
from c2r.generation.windowing.joins import ColourAnchor, Overlap, join_windows
from c2r.generation.windowing.keyframes import blend_keyframes
from c2r.generation.windowing.windows import shots
from c2r.media.frames import Frame, Frames, fit_size, resize


def generate_frames(
    method: Method, coarse: CoarseInput, options: GenerationOptions, on_progress: Callable[[float], None]
) -> Iterator[Frame]:
    """Yield one generated frame for each coarse frame. Each shot comes out as it would if it were given alone."""
    display_size, length, num_done = coarse.video.info.size, method.window_length, 0
    overlap = Overlap.of(length, method.frames_per_latent)
    size, output_size = (fit_size(display_size, method.num_pixels, multiple) for multiple in (method.size_multiple, 2))
    reference = read_still(coarse.reference, size) if coarse.reference else None
    keyframes = {frame: read_still(still, size) for frame, still in sorted(coarse.keyframes.items())}

    def generate_window(window: Frames, start: Frames | None) -> Frames:
        is_last = len(window) < length or num_done + length == coarse.num_frames
        num_new = len(window) if is_last else overlap.stride(length)

        def on_step(share: float) -> None:
            on_progress(min(1.0, (num_done + share * num_new) / coarse.num_frames))

        within = {frame - num_done: image for frame, image in keyframes.items() if 0 <= frame - num_done < len(window)}
        look = reference
        if look is None and keyframes and not within:  # the nearest keyframe keeps the look in between
            look = keyframes[min(keyframes, key=lambda frame: abs(frame - num_done - len(window) / 2))]
        try:
            generated = method(Window(window, start, look, within), generator, on_step)
        except torch.OutOfMemoryError as error:
            raise UserError("The GPU ran out of memory; free some, or add --offload blocks or --fp8.") from error
        return anchor(generated, window) if options.hold_colour and not keyframes else generated

    def generate_shot(shot: Iterable[Frame]) -> Iterator[Frame]:
        nonlocal num_done
        for frame in join_windows(shot, length, overlap, generate_window):
            num_done += 1
            yield frame

    frames = coarse.frames(size)
    for shot in shots(frames) if options.is_controlled else [(np.zeros_like(frame) for frame in frames)]:
        generator, anchor = torch.Generator().manual_seed(options.seed), ColourAnchor()
        generated = generate_shot(shot)
        if keyframes and method.blends_keyframes:
            generated = blend_keyframes(generated, keyframes, num_done)
        yield from (resize(frame, output_size) for frame in generated)
