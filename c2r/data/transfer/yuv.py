"""A clip on its way to the device: one row for each frame, with its three planes end to end."""

import math
from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from c2r.media.frames import Size, size_of
from c2r.media.planes import TO_RGB, Planes, halved

PIXELS_PER_PASS = 2**22


def row_length(size: Size) -> int:
    """Count the bytes of one frame."""
    return math.prod(size) + 2 * math.prod(halved(size))


def pack_yuv(pictures: Iterable[Planes], count: int, out: Tensor | None = None) -> Tensor:
    """Copy each of `count` pictures as it comes, so that the decoder can use its few buffers again."""
    rows = None if out is None else out.numpy()
    for number, planes in enumerate(pictures):
        if rows is None:
            rows = np.empty((count, row_length(size_of(planes.y))), np.uint8)
        np.concatenate(planes, axis=None, out=rows[number])
    return torch.from_numpy(rows)


def yuv_to_rgb(yuv: Tensor, size: Size) -> Tensor:
    """Map uint8 (..., row) to uint8 (..., 3, height, width)."""
    (width, height), matrix, parts = size, torch.from_numpy(TO_RGB).float().to(yuv.device), []
    with torch.autocast(yuv.device.type, enabled=False):
        for rows in yuv.flatten(0, -2).split(max(1, PIXELS_PER_PASS // (width * height))):
            luma, chroma = rows.float().tensor_split([width * height], dim=1)
            chroma = _doubled(chroma.unflatten(1, (2, *halved(size)[::-1])))
            luma, (u, v) = luma.view(-1, 1, height, width), chroma[..., :height, :width].split(1, dim=1)
            gains = matrix[..., None, None].unbind(1)
            rgb = torch.addcmul(gains[3], luma, gains[0]).addcmul_(u, gains[1]).addcmul_(v, gains[2])
            parts.append(rgb.round_().clamp_(0, 255).to(torch.uint8))
    return torch.cat(parts).unflatten(0, yuv.shape[:-1])


def _doubled(chroma: Tensor) -> Tensor:
    """A colour sample lies on the left one of its two columns, and between its two rows."""
    rows, columns = chroma.shape[-2:]
    tall = F.pad(F.interpolate(chroma, (2 * rows, columns), mode="bicubic"), (0, 1, 0, 0), mode="replicate")
    return F.interpolate(tall, (2 * rows, 2 * columns + 1), mode="bicubic", align_corners=True)
