"""Count the arithmetic and the memory of code that runs on the meta device."""

import weakref
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from c2r.runtime import blocks


@dataclass(frozen=True)
class Cost:
    """FLOPs, and the most bytes that are in use at once beyond the weights and the inputs."""

    flops: float
    peak_bytes: float

    def repeated(self, times: float) -> "Cost":
        """Return the cost of doing this several times, one after another."""
        return Cost(self.flops * times, self.peak_bytes)


def measure(run: Callable[[], Any], in_bf16: bool = True) -> Cost:
    """Run a function as a GPU would: with fused attention and, with `in_bf16`, under autocast.

    The meta device has neither, so both are put in here. Plain attention would hold a tokens × tokens matrix.
    """
    with ExitStack() as patches, _Meter() as meter:
        patches.enter_context(patch.object(torch, "autocast", lambda *_, **__: nullcontext()))
        patches.enter_context(patch.object(F, "scaled_dot_product_attention", _fused_attention))
        patches.enter_context(patch.object(blocks, "saved_on_cpu", _offloaded))
        for name in ("linear", "conv2d") if in_bf16 else ():
            patches.enter_context(patch.object(F, name, _in_bf16(getattr(F, name))))
        run()
    return Cost(meter.flops, meter.peak)


def _fused_attention(query: Tensor, key: Tensor, value: Tensor, *_: Any, **__: Any) -> Tensor:
    return torch.ops.aten._scaled_dot_product_flash_attention(*(x.to(value.dtype) for x in (query, key, value)))[0]


def _offloaded() -> Any:
    """What is saved on the CPU leaves the GPU until the backward pass asks for it."""
    return torch.autograd.graph.saved_tensors_hooks(
        lambda x: (x.shape, x.dtype), lambda saved: torch.empty(saved[0], dtype=saved[1], device="meta")
    )


def _in_bf16(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *arguments: function(*(x.bfloat16() if isinstance(x, Tensor) else x for x in arguments))


class _Meter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.flops = self.held = self.peak = 0

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **kwargs or {})
        if count := flop_registry.get(function.overloadpacket):
            self.flops += count(*args, **kwargs or {}, out_val=result)
        inputs = [x.untyped_storage() for x in tree_leaves(args) if isinstance(x, Tensor)]
        for storage in (x.untyped_storage() for x in tree_leaves(result) if isinstance(x, Tensor)):
            if not any(storage is other for other in inputs):  # not a view, and not done in place
                self.held += storage.nbytes()
                weakref.finalize(storage, self._release, storage.nbytes())
        self.peak = max(self.peak, self.held)
        return result

    def _release(self, num_bytes: int) -> None:
        self.held -= num_bytes
