"""How strongly, when and where the adapters steer."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass
class Influence:
    """How much of the adapters' whole effect reaches Wan, when and where.

    Args:
        strength: 0 is none, and 1 is as trained.
        steps: The part of the denoising steps that it applies to.
        mask: (batch, frames, 1, height, width) in [0, 1], which multiplies the strength.
        progress: The share of the steps that are done. The sampler keeps it up to date.
    """

    strength: float = 1.0
    steps: tuple[float, float] = (0.0, 1.0)
    mask: Tensor | None = None
    progress: float = 0.0

    def weights(self, grid: Sequence[int]) -> Tensor | float:
        """Return one weight, or one for each token of a (time, rows, columns) grid."""
        if not self.steps[0] <= self.progress < self.steps[1]:
            return 0.0
        if self.mask is None:
            return self.strength
        first, rest = self.mask.transpose(1, 2).tensor_split([1], dim=2)  # as the causal VAE groups frames
        groups = [(first, 1), (rest, grid[0] - 1)]
        pooled = [F.adaptive_avg_pool3d(frames, (count, grid[1], grid[2])) for frames, count in groups if count]
        return self.strength * torch.cat(pooled, dim=2).movedim(1, -1)
