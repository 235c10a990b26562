"""Notice damaged weights: by the checksums of an export or, in files that have none, by runs of zeros."""

import itertools
import zlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from safetensors import safe_open
from torch import Tensor

from c2r.errors import UserError

PAGE = 1024
"""The float32 values in one block of a disk, which is the least that an unfinished copy leaves zeroed."""


def checksums(paths: list[Path]) -> list[int]:
    """Return each file's CRC-32. Threads share the files, since a bundled Wan has tens of gigabytes."""

    def crc32(path: Path) -> int:
        value = 0
        with path.open("rb") as file:
            while block := file.read(2**22):
                value = zlib.crc32(block, value)
        return value

    with ThreadPoolExecutor() as pool:
        return list(pool.map(crc32, paths))


def first_not_finite(path: Path) -> str | None:
    """Name a tensor of this safetensors file that holds NaN or infinity."""
    with safe_open(path, "pt") as file:
        return next((name for name in file.keys() if not file.get_tensor(name).float().isfinite().all()), None)  # noqa: SIM118


def first_zeroed(weights: Mapping[str, Tensor]) -> str | None:
    """Name a layer of an export whose weight is zeroed where training would not have left it so."""
    for name, tensor in weights.items():
        if not name.endswith(".weight") or not tensor.numel():
            continue
        if not tensor.any():
            bias = weights.get(name.removesuffix("weight") + "bias")
            if not name.endswith(".out.weight") or (bias is not None and bias.any()):  # `out` layers start at zero
                return name
        else:
            run = 8 if "dino." in name or "decoder_layers." in name else 1  # a pretrained layer may have dead rows
            is_zero = ~tensor.flatten()[: tensor.numel() // PAGE * PAGE].view(-1, PAGE).any(dim=1)
            if len(is_zero) >= run and is_zero.unfold(0, run, 1).all(dim=1).any():
                return name
    return None


def require_not_zeroed(source: str | Path, tensors: Mapping[str, Any]) -> None:
    """Refuse pretrained weights in which two matrices in a row are all zero. One alone may be a zero-initialised layer.

    The values are tensors or safetensors slices. Of a sound matrix only the first row is read.
    """
    rows = ((name, tensors[name][:1]) for name in sorted(tensors) if name.endswith(".weight"))
    zeroed = [(name, not row.bool().any() and not tensors[name][:].bool().any()) for name, row in rows if row.ndim > 1]
    for (name, first), (_, second) in itertools.pairwise(zeroed):
        if first and second:
            raise UserError(f"{source} is damaged ({name} and what follows are all zero); download or copy it again.")
