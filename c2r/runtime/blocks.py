"""FSDP and activation checkpointing, each applied to a network's repeated blocks."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import cache, partial
from typing import Any

import torch
from diffusers.utils.torch_utils import is_compiled_module
from torch import nn
from torch.autograd.graph import saved_tensors_hooks
from torch.distributed.device_mesh import DeviceMesh
from torch.utils.checkpoint import checkpoint

from c2r.runtime.attention import KeptAttention


def blocks_of(network: nn.Module) -> list[nn.Module]:
    """List the members of a network's outermost `ModuleList`s, which in a transformer are its blocks."""
    return [
        block
        for child in network.children()
        for block in (child if isinstance(child, nn.ModuleList) else blocks_of(child))
    ]


def mix_in(layer: nn.Module, mixin: type, **attributes: Any) -> None:
    """Give a layer the mixin's `forward`, and plain attributes for it, which do not become submodules.

    Blocks that are changed this way share one compiled graph. With hooks or patched methods, each would need its own.
    """
    if not isinstance(layer, mixin):
        layer.__class__ = _subclass(mixin, type(layer))  # type: ignore[arg-type]
    vars(layer).update(attributes)


@cache
def _subclass(mixin: type, base: type) -> type:
    return type(base.__name__, (mixin, base), {})


def recompute(blocks: Iterable[nn.Module], offload: bool, kept: KeptAttention) -> None:
    """Keep only each block's input for the backward pass, which runs the block again. `offload` keeps it on the CPU."""
    for block in blocks:
        block.forward = partial(_recomputed, block.forward, offload, partial(kept.contexts, block))


def _recomputed(
    forward: Callable[..., Any], offload: bool, contexts: Callable[..., Any], /, *arguments: Any, **options: Any
) -> Any:
    if not torch.is_grad_enabled():
        return forward(*arguments, **options)
    with saved_on_cpu() if offload else nullcontext():
        return checkpoint(forward, *arguments, use_reentrant=False, context_fn=contexts(arguments), **options)


def saved_on_cpu() -> saved_tensors_hooks:
    """Like torch's `save_on_cpu` with pinned memory, but keeping strides, which compiled blocks rely on."""
    return saved_tensors_hooks(
        lambda x: (x.to("cpu", non_blocking=True), x.device), lambda saved: saved[0].to(saved[1], non_blocking=True)
    )


def is_compiled(module: nn.Module) -> bool:
    """Tell whether `torch.compile` wraps a module, or its `compile` was called, for which torch has no public test."""
    return is_compiled_module(module) or module._compiled_call_impl is not None


def shard(network: nn.Module, mesh: DeviceMesh) -> None:
    """Split a frozen network's blocks over the mesh with FSDP2. Each is gathered only while it runs.

    The layers outside the blocks stay whole, as do the few fp32 tensors of a bf16 block: FSDP wants one type in a
    group. From here on, every rank must call the network equally often.
    """
    from torch.distributed.fsdp import fully_shard  # takes a second to import

    blocks = blocks_of(network)
    if not blocks:
        return
    dtype = max(blocks[0].parameters(), key=torch.numel).dtype
    whole = set(network.parameters()) - {p for block in blocks for p in block.parameters() if p.dtype == dtype}
    for module in (*blocks, network):  # under one root, the blocks share streams and prefetch one another
        fully_shard(module, mesh=mesh, ignored_params=whole, reshard_after_forward=True)
