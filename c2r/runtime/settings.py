"""Settings that decide a run's memory and speed, but not what it learns."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from jsonargparse.typing import NonNegativeInt
from torch import nn

from c2r.runtime.attention import KeptAttention
from c2r.runtime.blocks import blocks_of, recompute
from c2r.runtime.compiling import compile_blocks
from c2r.runtime.precision import frozen_dtype


@dataclass
class Runtime:
    """Memory and speed. A run can be resumed with other values.

    Args:
        activation_checkpointing: Run each block again in the backward pass, and keep only its input.
        offload_activations: The same, with those inputs kept in main memory.
        compile: Compile the blocks with `torch.compile`, which needs a C compiler.
        wan_dtype: The type of the prior's frozen weights. `auto` is bfloat16 on a GPU that has it, or else float32.
        offload_text_encoder: Keep the prior's text encoder in main memory, and send it over a layer at a time.
        kept_attention: How many of an expert's blocks keep their attention's output, so that it is not run again.
            `auto` is as many as fit in the GPU's memory.
    """

    activation_checkpointing: bool = False
    offload_activations: bool = False
    compile: bool = False
    wan_dtype: Literal["auto", "bfloat16", "float32"] = "auto"
    offload_text_encoder: bool = False
    kept_attention: NonNegativeInt | Literal["auto"] = "auto"

    def dtype(self, device: torch.device) -> torch.dtype:
        """Resolve `wan_dtype`."""
        return frozen_dtype(device) if self.wan_dtype == "auto" else getattr(torch, self.wan_dtype)

    def apply(
        self, with_gradient: Iterable[nn.Module], without: Iterable[nn.Module] = (), experts: Iterable[nn.Module] = ()
    ) -> None:
        """Set up the blocks that the backward pass goes through, those that it does not, and those of the experts."""
        expert_blocks = [blocks_of(expert) for expert in experts]
        trained_through = list(itertools.chain(with_gradient, *expert_blocks))
        if self.compile:
            compile_blocks([*trained_through, *without])
        if self.activation_checkpointing or self.offload_activations:
            recompute(trained_through, self.offload_activations, KeptAttention(expert_blocks, self.kept_attention))
