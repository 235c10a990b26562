"""FP8 arithmetic for frozen blocks, through torchao: weights and activations are scaled into 8 bits and multiplied."""

from collections.abc import Iterable

import torch
from torch import nn


def has_fp8_arithmetic(device: torch.device) -> bool:
    """Tell whether the device multiplies in FP8: Ada, Hopper and later GPUs do."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 9)


def quantize_blocks(blocks: Iterable[nn.Module], device: torch.device) -> None:
    """Quantise each block's linear layers on `device`, one block at a time, and leave it where it was."""
    from torchao.quantization import Float8DynamicActivationFloat8WeightConfig, PerRow, PerTensor, quantize_

    for block in blocks:
        weight = max(block.parameters(), key=torch.numel)
        scales = PerRow() if weight.dtype == torch.bfloat16 else PerTensor()  # torchao scales rows only of bf16
        home = weight.device
        quantize_(block.to(device), Float8DynamicActivationFloat8WeightConfig(granularity=scales))
        block.to(home)
