"""Keep self-attention's output while the rest of a block is recomputed.

Attention is 72% of a pass of Wan at 720p, and its output is only as large as the block's input.
"""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import nn
from torch.utils.checkpoint import create_selective_checkpoint_contexts, noop_context_fn

from c2r.runtime.precision import free_memory

USABLE_SHARE = 0.85
"""Of a GPU's memory. The rest is for the allocator's waste, and for the state of an expert that has yet to train."""

_ATTENTIONS = {
    getattr(torch.ops.aten, f"_scaled_dot_product_{kernel}").default
    for kernel in ("flash_attention", "flash_attention_for_cpu", "efficient_attention", "cudnn_attention")
}


class KeptAttention:
    """Decides which of the experts' blocks keep it. That changes no result."""

    def __init__(self, experts: Sequence[Sequence[nn.Module]], count: int | Literal["auto"]) -> None:
        """With `auto`, the first pass keeps none, and its peak of memory shows how many fit."""
        self.depths = {block: depth for blocks in experts for depth, block in enumerate(blocks)}
        self.count, self.has_run = None if count == "auto" else count, False

    def contexts(self, block: nn.Module, arguments: tuple[Any, ...]) -> Any:
        """Return the `context_fn` of torch's `checkpoint`, for one call of a block."""
        depth = self.depths.get(block)
        if depth == 0 and self.count is None:
            if self.has_run:
                self.count = int(spare_memory(arguments[0].device) // arguments[0].nbytes)
            self.has_run = True
        return _save_self_attention if depth is not None and depth < (self.count or 0) else noop_context_fn


def spare_memory(device: torch.device) -> float:
    """Return the bytes that a GPU had left at this process's peak. Main memory is not budgeted, so none is spent."""
    if device.type != "cuda":
        return 0
    allowed = torch.cuda.mem_get_info(device)[1] * torch.cuda.get_per_process_memory_fraction(device.index)
    capacity = min(free_memory(device) + torch.cuda.memory_allocated(device), allowed)
    return max(0, USABLE_SHARE * capacity - torch.cuda.max_memory_allocated(device))


def _save_self_attention() -> Any:
    # Attention to the text has few keys, and is cheap to do again.
    return create_selective_checkpoint_contexts(
        lambda _context, operation, *qkv, **_: operation in _ATTENTIONS and qkv[0].shape == qkv[1].shape
    )
