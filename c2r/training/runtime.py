"""Settings that decide a run's memory and speed, but not what it learns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from c2r.models.blocks import compile_blocks, recompute
from c2r.models.precision import frozen_dtype


@dataclass
class Runtime:
    """Memory and speed. A run can be resumed with other values.

    Args:
        activation_checkpointing: Run each block again in the backward pass, and keep only its input.
        offload_activations: The same, with those inputs kept in main memory.
        compile: Compile the blocks with `torch.compile`, which needs a C compiler.
        wan_dtype: The type of Wan's frozen weights. `auto` is bfloat16 on a GPU that has it, and float32 elsewhere.
        offload_text_encoder: Keep Wan's text encoder in main memory, and send it over a layer at a time.
    """

    activation_checkpointing: bool = False
    offload_activations: bool = False
    compile: bool = False
    wan_dtype: Literal["auto", "bfloat16", "float32"] = "auto"
    offload_text_encoder: bool = False

    def dtype(self, device: torch.device) -> torch.dtype:
        """Resolve `wan_dtype`."""
        return frozen_dtype(device) if self.wan_dtype == "auto" else getattr(torch, self.wan_dtype)

    def apply(self, with_gradient: Iterable[nn.Module], without: Iterable[nn.Module] = ()) -> None:
        """Set up the blocks that the backward pass goes through, and those that it does not."""
        with_gradient = list(with_gradient)
        if self.compile:
            compile_blocks([*with_gradient, *without])
        self.save_memory(with_gradient)

    def save_memory(self, blocks: Iterable[nn.Module]) -> None:
        """Recompute these blocks, if that is asked for."""
        if self.activation_checkpointing or self.offload_activations:
            recompute(blocks, self.offload_activations)
