"""FP8 arithmetic for frozen blocks, through torchao: weights and activations are scaled into 8 bits and multiplied."""

from collections.abc import Iterable
from importlib.util import find_spec

import torch
from torch import nn

from c2r.console import say_once


def why_no_fp8(device: torch.device) -> str | None:
    """Say what keeps this machine from multiplying in FP8, if anything does."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 9):
        return "it needs an Ada or Hopper GPU, or a later one"
    if not find_spec("torchao"):
        say_once("This GPU could multiply in FP8, which is faster; for that, run: pip install 'torchao>=0.18'")
        return "it needs torchao"
    return None


def quantize_blocks(blocks: Iterable[nn.Module], device: torch.device, home: torch.device) -> None:
    """Quantise each block's linear layers on `device`, and move it to `home` before the next.

    LoRAs are merged first. Their change is then rounded with the weight, which is off the 8-bit grid anyway.
    """
    from peft.tuners.lora import LoraLayer
    from torchao.quantization import Float8DynamicActivationFloat8WeightConfig, PerRow, PerTensor, quantize_

    for block in blocks:
        for layer in block.to(device).modules():
            if isinstance(layer, LoraLayer):
                layer.merge()
        is_bf16 = max(block.parameters(), key=torch.numel).dtype == torch.bfloat16  # torchao scales only its rows
        config = Float8DynamicActivationFloat8WeightConfig(granularity=PerRow() if is_bf16 else PerTensor())
        quantize_(block, config, filter_fn=lambda layer, name: isinstance(layer, nn.Linear) and "lora_" not in name)
        block.to(home)
