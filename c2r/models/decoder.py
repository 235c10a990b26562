"""Pixel decoders, from DINO features to images: a small one to train, or RAEv2's published ones."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from c2r.models.encoder import FRAMES_PER_PASS
from c2r.models.rae import WindowedDecoder
from c2r.runtime.precision import device_precision
from c2r.runtime.tensors import to_uint8


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.gelu(self.first(x)))


class ConvDecoder(nn.Module):
    """A small convolutional decoder, for encoders that have no published one."""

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


type PixelDecoder = ConvDecoder | WindowedDecoder


@torch.no_grad()
def decode_features(decoder: PixelDecoder, features: Tensor) -> Tensor:
    """Map (frames, rows, columns, dim) to uint8 (frames, 3, height, width)."""
    with device_precision(features.device):
        return torch.cat([to_uint8(decoder(part.float())) for part in features.split(FRAMES_PER_PASS)])
