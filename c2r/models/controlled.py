"""The trained model: a frozen encoder, a frozen prior and the adapters between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from c2r.models.adapters import Adapters
from c2r.models.control import ControlScale, apply_control
from c2r.models.encoder import DinoEncoder
from c2r.priors.base import Prior
from c2r.priors.sampling import Sampling
from c2r.priors.stills import Stills
from c2r.runtime.tensors import to_uint8


@dataclass(frozen=True)
class ClipShape:
    """The clips that a model was trained on."""

    size: tuple[int, int]
    num_frames: int
    fps: float


@dataclass
class ControlledModel:
    """Generates one window of video from control features."""

    encoder: DinoEncoder
    prior: Prior
    adapters: Adapters
    clip: ClipShape
    sampling: Sampling

    def sample(self, *arguments: Any, **options: Any) -> Tensor:
        """Like `sample_floats`, rounded to uint8."""
        return to_uint8(self.sample_floats(*arguments, **options))

    @torch.no_grad()
    def sample_floats(
        self,
        control: Tensor,
        text: Tensor,
        sampling: Sampling,
        generator: torch.Generator | list[torch.Generator],
        start: Tensor | None = None,
        scale: ControlScale | None = None,
        on_step: Callable[[float], None] = lambda _: None,
        stills: Stills | None = None,
        known: Stills | None = None,
        kept: Tensor | None = None,
        on_preview: Callable[[Tensor], None] | None = None,
    ) -> Tensor:
        """Like `Prior.sample`, following `control`, `stills` and `known` as `apply_control` does."""
        _, num_frames, rows, columns, _ = control.shape
        size = (columns * self.encoder.spec.cell, rows * self.encoder.spec.cell)
        scale = replace(scale or ControlScale(), progress=0.0)

        def advance(share: float) -> None:
            scale.progress = share
            on_step(share)

        with apply_control(self.prior, self.adapters, control, scale, stills, known):
            return self.prior.sample(text, size, num_frames, sampling, generator, start, advance, kept, on_preview)
