"""The layers that the bridge's heads and the adapters are made of."""

from dataclasses import dataclass
from typing import Self

import torch.nn.functional as F
from torch import Tensor, nn


class ZeroMLP(nn.Module):
    """LayerNorm, Linear, SiLU, Linear. The last starts at zero, so what it is added to starts unchanged."""

    def __init__(self, in_dim: int, hidden_dim: int, out_dim: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(in_dim)
        self.hidden = nn.Linear(in_dim, hidden_dim)
        self.out = nn.Linear(hidden_dim, out_dim)
        for parameter in (self.hidden.bias, self.out.weight, self.out.bias):
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(F.silu(self.hidden(self.norm(x))))


@dataclass
class ContextShape:
    """Convolutions that let each cell of a grid see those around it. Deep networks need none; mini ones do.

    Args:
        width: Their channels.
        depth: How many there are. Each sees one cell further.
    """

    width: int
    depth: int

    @classmethod
    def described(cls, description: dict[str, int] | None) -> Self | None:
        """Read it back from a manifest or a config."""
        return cls(**description) if description else None


class ResidualConvolutions(nn.Module):
    """Linear, residual 3×3 convolutions, Linear. As in `ZeroMLP`, the last starts at zero."""

    def __init__(self, in_dim: int, out_dim: int, shape: ContextShape) -> None:
        super().__init__()
        self.into, self.out = nn.Linear(in_dim, shape.width), nn.Linear(shape.width, out_dim)
        self.convolutions = nn.ModuleList(nn.Conv2d(shape.width, shape.width, 3, padding=1) for _ in range(shape.depth))
        for parameter in self.out.parameters():
            nn.init.zeros_(parameter)

    def forward(self, grids: Tensor) -> Tensor:
        """Map (..., rows, columns, in_dim) to (..., rows, columns, out_dim)."""
        x = self.into(grids).flatten(0, -4).movedim(-1, 1)  # (grids, width, rows, columns)
        for convolution in self.convolutions:
            x = x + convolution(F.silu(x))
        return self.out(F.silu(x).movedim(1, -1)).unflatten(0, grids.shape[:-3])


class GridContext(ResidualConvolutions):
    """Adds to each feature what its neighbours show. It starts as the identity."""

    def forward(self, grids: Tensor) -> Tensor:
        return grids + super().forward(grids)


def grid_context(dim: int, shape: ContextShape | None) -> nn.Module:
    """Build the convolutions, if any are asked for."""
    return GridContext(dim, dim, shape) if shape else nn.Identity()
