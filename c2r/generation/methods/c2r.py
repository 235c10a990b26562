"""C2R#: DINO features of the coarse frames control the prior, through the adapters."""

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from c2r.generation.methods.base import Method
from c2r.generation.options import GenerationOptions
from c2r.generation.windows import pad
from c2r.media.frames import Frames, size_of
from c2r.models.control import ControlScale
from c2r.models.controlled import ControlledModel
from c2r.priors.sampling import Sampling
from c2r.runtime.tensors import to_frames, to_tensor, to_unit


class C2RMethod(Method):
    """With control off, the prior runs alone."""

    def __init__(self, model: ControlledModel, prompt: str, options: GenerationOptions, sampling: Sampling) -> None:
        self.model, self.prompt, self.options, self.sampling = model, prompt, options, sampling
        self.num_pixels = math.prod(sampling.size or model.clip.size)
        self.size_multiple = math.lcm(model.prior.shape.size_multiple, model.encoder.spec.cell)
        self.window_length, self.frames_per_latent = model.clip.num_frames, model.prior.shape.frames_per_latent

    @cached_property
    def text(self) -> Tensor:
        return self.model.prior.encode_text([self.prompt])

    def __call__(
        self, coarse: Frames, start: Frames | None, generator: torch.Generator, on_step: Callable[[float], None]
    ) -> Frames:
        prior, options = self.model.prior, self.options
        num_frames = len(coarse) + (1 - len(coarse)) % self.frames_per_latent  # fills the last latent frame
        pinned = None if start is None else to_tensor(start[None], prior.device)
        if options.is_controlled:
            pixels, mask = to_tensor(pad(coarse, num_frames), prior.device).tensor_split([3], dim=1)
            scale = ControlScale(options.strength, options.control_range, to_unit(mask)[None] if mask.numel() else None)
            features = self.model.encoder.control_features(pixels)[None]
            video = self.model.sample(features, self.text, self.sampling, generator, pinned, scale, on_step)
        else:
            video = prior.sample(self.text, size_of(coarse[0]), num_frames, self.sampling, generator, pinned, on_step)
        return to_frames(video[0, : len(coarse)])
