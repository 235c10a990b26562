"""A small convolutional decoder from DINO features to pixels, for encoders that have no published one."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.gelu(self.first(x)))


class ConvDecoder(nn.Module):
    """Decodes a grid of any rows and columns."""

    architecture = "conv"

    def __init__(self, encoder: dict[str, Any], licences: dict[str, str], dim: int, width: int, depth: int) -> None:
        super().__init__()
        self.encoder, self.licences, self.shape = encoder, licences, {"dim": dim, "width": width, "depth": depth}
        self.layers = nn.Sequential(
            nn.Conv2d(dim, width, 1),
            *(_Residual(width) for _ in range(depth)),
            nn.Conv2d(width, 4 * width // 2, 1),
            nn.PixelShuffle(2),
            *(_Residual(width // 2) for _ in range(depth)),
            nn.Conv2d(width // 2, 3 * (encoder["cell"] // 2) ** 2, 3, padding=1),
            nn.PixelShuffle(encoder["cell"] // 2),
        )

    def forward(self, features: Tensor) -> Tensor:
        """Map (batch, rows, columns, dim) to (batch, 3, height, width), about [0, 1] and not clipped."""
        return self.layers(features.permute(0, 3, 1, 2)).float() + 0.5
