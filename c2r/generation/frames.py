"""The path of a generated frame: read, cut into shots and windows, generate each window, join."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from c2r.generation.inputs import CoarseInput
from c2r.generation.joins import ColourAnchor, Overlap, joined
from c2r.generation.options import GenerationOptions
from c2r.generation.windows import pad, shots
from c2r.media.frames import Frame, Frames, fit_size, resize, size_of
from c2r.models.controlled import ControlledWan
from c2r.models.influence import Influence
from c2r.models.prior import Sampling
from c2r.models.tensors import to_frames, to_tensor, to_unit


def generate_frames(
    model: ControlledWan,
    coarse: CoarseInput,
    prompt: str,
    options: GenerationOptions,
    sampling: Sampling,
    on_progress: Callable[[float], None],
) -> Iterator[Frame]:
    """Yield one generated frame for each coarse frame. Each shot comes out as it would if it were given alone."""
    display_size, num_pixels = coarse.video.info.size, math.prod(sampling.size or model.clip.size)
    frames = coarse.frames(
        fit_size(display_size, num_pixels, math.lcm(model.prior.size_multiple, model.encoder.spec.cell))
    )
    length = model.clip.num_frames
    overlap = Overlap.of(length, model.prior.frames_per_latent)
    text = model.prior.encode_text([prompt])
    num_done = 0

    def generate(window: Frames, start: Frames | None) -> Frames:
        is_last = len(window) < length or num_done + length == coarse.num_frames
        num_new = len(window) if is_last else overlap.stride(length)

        def on_step(share: float) -> None:
            on_progress(min(1.0, (num_done + share * num_new) / coarse.num_frames))

        generated = generate_window(model, window, start, text, options, sampling, generator, on_step)
        return anchor(generated, window) if options.hold_colour else generated

    for shot in shots(frames) if options.is_controlled else [(np.zeros_like(frame) for frame in frames)]:
        generator, anchor = torch.Generator().manual_seed(options.seed), ColourAnchor()
        for frame in joined(shot, length, overlap, generate):
            num_done += 1
            yield resize(frame, fit_size(display_size, num_pixels, 2))


def generate_window(
    model: ControlledWan,
    window: Frames,
    start: Frames | None,
    text: Tensor,
    options: GenerationOptions,
    sampling: Sampling,
    generator: torch.Generator,
    on_step: Callable[[float], None],
) -> Frames:
    """Generate as many frames as the window has, beginning with those of `start`."""
    prior = model.prior
    num_frames = len(window) + (1 - len(window)) % prior.frames_per_latent  # Wan's VAE takes 4k + 1 frames
    pinned = None if start is None else to_tensor(start[None], prior.device)
    if options.is_controlled:
        coarse, mask = to_tensor(pad(window, num_frames), prior.device).tensor_split([3], dim=1)
        influence = Influence(options.strength, options.control_range, to_unit(mask)[None] if mask.numel() else None)
        features = model.encoder.control_features(coarse)[None]
        video = model.sample(features, text, sampling, generator, pinned, influence, on_step)
    else:
        video = prior.sample(text, size_of(window[0]), num_frames, sampling, generator, pinned, on_step)
    return to_frames(video[0, : len(window)])
