"""Give a small prior something for adapters to take hold of.

A large Wan has thousands of channels in which an added token can say what to draw. One trained for a minute learns
to heed little but its latents, and is hard to steer. So for most of its training clips a noisy copy of the clean
latents is added after the patch embedding, where control will arrive. The copy comes from the real clip alone, and
the layer that embeds it is not exported: the prior stays a stock text-to-video Wan.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from c2r.data.seeds import generator_for
from c2r.models.adapters import after_patch_embedding


@dataclass
class HintSettings:
    """How much the prior is told.

    Args:
        share: The share of clips that get a hint. With 0, this is plain text-to-video training.
        noise: The deviation of the noise on it.
    """

    share: float = 0.85
    noise: float = 0.5


class Hint(nn.Module):
    """The embedding of the hint, which both experts share."""

    def __init__(self, channels: int, width: int, patch_size: tuple[int, int, int], settings: HintSettings) -> None:
        super().__init__()
        self.embedding, self.settings = nn.Conv3d(channels, width, patch_size, patch_size, bias=False), settings

    @contextmanager
    def given(self, experts: Iterable[Any], latents: Tensor, seeds: list[int]) -> Iterator[None]:
        """Within this block the experts get a hint of these latents."""
        generators = [generator_for(seed, "hint") for seed in seeds]
        is_given = torch.stack([torch.rand(1, 1, 1, 1, generator=g) < self.settings.share for g in generators])
        noise = torch.stack([torch.randn(latents.shape[1:], generator=g) for g in generators]).to(latents)
        tokens = self.embedding((latents + self.settings.noise * noise) * is_given.to(latents))
        with after_patch_embedding(dict.fromkeys(experts, lambda embedded: embedded + tokens)):
            yield
