"""C2R#-I2V: stills enter the prior as extra tokens, and a LoRA on its attention learns to read them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from jsonargparse.typing import ClosedUnitInterval, PositiveInt
from torch import Tensor, nn

from c2r.models.layers import ZeroMLP
from c2r.priors.base import PriorShape
from c2r.priors.stills import ABSENT
from c2r.runtime.blocks import mix_in


@dataclass
class StillSettings:
    """How a model takes stills, and how often it sees them in training.

    Args:
        rank: Of the LoRA.
        num_places: The most stills that one window sees. Each place adds a latent frame, also when it is empty.
        width: Hidden width of an MLP for the stills' tokens, for a prior of few blocks. With 0 there is none.
        reference_share: The share of clips that get a reference.
        keyframe_share: The chance of each of `num_places` keyframes. Keyframes take a place before the reference.
        bare_prompt_share: Of the clips with a still, the share whose caption gives way to a bare prompt. Without
            that, a model could go by the caption alone.
        bare_prompts: Prompts that say nothing of the look.
    """

    rank: PositiveInt = 16
    num_places: PositiveInt = 2
    width: int = 0
    reference_share: ClosedUnitInterval = 0.6
    keyframe_share: ClosedUnitInterval = 0.25
    bare_prompt_share: ClosedUnitInterval = 0.5
    bare_prompts: list[str] = field(default_factory=lambda: [""])


class LowRank(nn.Module):
    """One LoRA pair. Its weights stay with the adapters, outside the frozen and sharded prior."""

    def __init__(self, width: int, rank: int) -> None:
        super().__init__()
        self.down, self.out = nn.Linear(width, rank, bias=False), nn.Linear(rank, width, bias=False)
        nn.init.zeros_(self.out.weight)
        self.is_on = True

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(F.linear(x, self.down.weight.to(x.dtype)), self.out.weight.to(x.dtype))


class _WithLowRank(nn.Module):
    """A mixin for a projection."""

    stills_lora: LowRank

    def forward(self, x: Tensor) -> Tensor:
        output = super().forward(x)
        return output + self.stills_lora(x.to(output.dtype)) if self.stills_lora.is_on else output


@contextmanager
def without_lora(adapters: nn.Module) -> Iterator[None]:
    """Within this block, the prior is as it was before these adapters' LoRAs were attached."""
    pairs = [module for module in adapters.modules() if isinstance(module, LowRank)]
    for pair in pairs:
        pair.is_on = False
    try:
        yield
    finally:
        for pair in pairs:
            pair.is_on = True


class StillAdapter(nn.Module):
    """What one expert trains in order to take stills. All of it starts at zero."""

    def __init__(self, prior: PriorShape, settings: StillSettings) -> None:
        super().__init__()
        self.kinds = nn.Parameter(torch.zeros(3, prior.width))
        self.mlp = ZeroMLP(prior.width, settings.width, prior.width) if settings.width else None
        self.lora = nn.ModuleList(LowRank(prior.width, settings.rank) for _ in range(prior.num_projections))

    def forward(self, x: Tensor, frames: Tensor) -> Tensor:
        """Mark (batch, places, rows, columns, width) tokens as empty, a reference's or a keyframe's."""
        x = x + self.kinds[frames.clamp(max=0) - ABSENT][:, :, None, None]
        return x + self.mlp(x) if self.mlp else x

    def attach(self, projections: Sequence[nn.Module]) -> None:
        """Add the LoRA for good, since activation checkpointing runs a block again after its pass has ended."""
        for projection, pair in zip(projections, self.lora, strict=True):
            mix_in(projection, _WithLowRank, stills_lora=pair)
