"""Keep a frozen network in main memory and stream it to the GPU, with diffusers' group offloading."""

from collections.abc import Iterable
from typing import Any

import torch
from diffusers.hooks import apply_group_offloading
from torch import Tensor

BUFFER_BYTES, ALIGNMENT = 2**31, 512


def offload_layers(network: Any, device: torch.device) -> None:
    """Send the network over a layer at a time."""
    _offload(network, device, offload_type="leaf_level")


def offload_blocks(network: Any, device: torch.device) -> None:
    """Send the network over a block at a time."""
    _offload(network, device, num_blocks_per_group=1)


def _offload(network: Any, device: torch.device, **grouping: Any) -> None:
    """On a CUDA stream, the next group travels while this one runs, from a pinned copy that is never sent back."""
    if use_stream := device.type == "cuda":
        pack(network.parameters(), pin_memory=True)
    apply_group_offloading(network, device, use_stream=use_stream, **grouping)


def pack(parameters: Iterable[Tensor], pin_memory: bool) -> None:
    """Move parameters into a few shared buffers.

    diffusers pins each tensor that is not pinned yet, and torch rounds each pinned allocation up to a power of two:
    one by one, A14B's 68 GB of weights would take 101 GB.
    """
    sizes: list[int] = []
    contents: list[list[tuple[Tensor, int]]] = []
    for parameter in sorted(parameters, key=lambda p: -p.nbytes):  # the largest first, each in the first gap that fits
        size = -(-parameter.nbytes // ALIGNMENT) * ALIGNMENT
        number = next((n for n, used in enumerate(sizes) if used + size <= BUFFER_BYTES), len(sizes))
        if number == len(sizes):
            sizes.append(0)
            contents.append([])
        contents[number].append((parameter, sizes[number]))
        sizes[number] += size
    for size, members in zip(sizes, contents, strict=True):
        buffer = torch.empty(size, dtype=torch.uint8, device=members[0][0].device, pin_memory=pin_memory)
        for parameter, start in members:
            place = buffer[start : start + parameter.nbytes].view(parameter.dtype).view(parameter.shape)
            parameter.data = place.copy_(parameter.data)
