"""Pixels between arrays (uint8, channels last), uint8 tensors (channels first) and floats in [0, 1]."""

import numpy as np
import torch
from torch import Tensor

from c2r.errors import UserError
from c2r.media.frames import Frames


def to_tensor(frames: Frames, device: torch.device) -> Tensor:
    """Map (..., height, width, 3) to uint8 (..., 3, height, width)."""
    return torch.from_numpy(np.ascontiguousarray(frames)).to(device).movedim(-1, -3)


def to_frames(pixels: Tensor) -> Frames:
    """Undo `to_tensor`."""
    return pixels.movedim(-3, -1).contiguous().cpu().numpy()


def to_unit(pixels: Tensor) -> Tensor:
    """Map uint8 to float32 in [0, 1]."""
    return pixels.float() / 255


def to_uint8(pixels: Tensor) -> Tensor:
    """Map floats in [0, 1] to uint8, clipping what lies outside. The cast would turn NaN into black."""
    if not pixels.is_meta and not pixels.sum(dtype=torch.float32).isfinite():
        raise UserError(
            "The model's output is not finite (NaN or infinity); check its weights and LoRAs for damage, lower any "
            "extreme strength or guidance, and use bf16 or fp32 rather than fp16."
        )
    return (pixels.float().clamp(0, 1) * 255).round().to(torch.uint8)
