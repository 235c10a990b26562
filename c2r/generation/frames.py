"""The path of a generated frame: read, cut into shots and windows, generate each window, join."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from c2r.errors import UserError
from c2r.generation.inputs import CoarseInput
from c2r.generation.joins import ColourAnchor, Overlap, join_windows
from c2r.generation.methods.base import Method
from c2r.generation.options import GenerationOptions
from c2r.generation.windows import shots
from c2r.media.frames import Frame, Frames, fit_size, resize


def generate_frames(
    method: Method, coarse: CoarseInput, options: GenerationOptions, on_progress: Callable[[float], None]
) -> Iterator[Frame]:
    """Yield one generated frame for each coarse frame. Each shot comes out as it would if it were given alone."""
    display_size, length, num_done = coarse.video.info.size, method.window_length, 0
    overlap = Overlap.of(length, method.frames_per_latent)

    def generate_window(window: Frames, start: Frames | None) -> Frames:
        is_last = len(window) < length or num_done + length == coarse.num_frames
        num_new = len(window) if is_last else overlap.stride(length)

        def on_step(share: float) -> None:
            on_progress(min(1.0, (num_done + share * num_new) / coarse.num_frames))

        try:
            generated = method(window, start, generator, on_step)
        except torch.OutOfMemoryError as error:
            raise UserError("The GPU ran out of memory; free some, or add --offload blocks or --fp8.") from error
        return anchor(generated, window) if options.hold_colour else generated

    frames = coarse.frames(fit_size(display_size, method.num_pixels, method.size_multiple))
    for shot in shots(frames) if options.is_controlled else [(np.zeros_like(frame) for frame in frames)]:
        generator, anchor = torch.Generator().manual_seed(options.seed), ColourAnchor()
        for frame in join_windows(shot, length, overlap, generate_window):
            num_done += 1
            yield resize(frame, fit_size(display_size, method.num_pixels, 2))
