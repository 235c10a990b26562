"""From a config to its counts and estimates."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import torch
from torch import nn

from c2r.data.batching import accumulation, run_length
from c2r.data.shards import KINDS, read_index
from c2r.errors import UserError
from c2r.planning.loader import loader_seconds
from c2r.planning.networks import Networks
from c2r.planning.rates import gpu_rate
from c2r.planning.workloads import Workload
from c2r.plugins import load_plugin, plugin_names
from c2r.runtime.blocks import blocks_of
from c2r.runtime.memory import weight_bytes
from c2r.training.few_steps import NO_FSDP
from c2r.training.strategies import FrozenFSDP, ranks_per_copy

CONTEXT_BYTES = 1e9
"""CUDA's own context and workspaces."""
FRAGMENTATION = 1.15
"""A guess at what torch's allocator reserves for each byte of activations in use."""


@dataclass(frozen=True)
class Layout:
    """How a config divides a step among devices and passes."""

    per_node: int
    num_devices: int
    passes: int
    global_batch_size: int

    @classmethod
    def of(cls, settings: dict[str, Any]) -> Self:
        """Read a resolved config."""
        trainer, data = settings["trainer"], settings["data"]["init_args"]
        per_node, batch_size = _devices(trainer["devices"]), data["batch_size"]
        num_devices = per_node * trainer["num_nodes"]
        passes = accumulation(data["global_batch_size"], batch_size, num_devices, trainer["accumulate_grad_batches"])
        return cls(per_node, num_devices, passes, passes * num_devices * batch_size)


def make_plan(
    settings: dict[str, Any], tflops: float | None = None, networks: Networks | None = None, cached: str | None = None
) -> dict[str, Any]:
    """Return the counts, which are exact, and under `estimates` what is not.

    `networks` and `cached`, a cache's `control`, describe the inputs of a run that are not made yet.
    """
    kind, trainer = settings["model"]["class_path"].rpartition(".")[2], settings["trainer"]
    if kind not in (kinds := plugin_names("workloads")):
        raise UserError(f"`c2r plan` does not know {kind}; give a config of {', '.join(kinds)}.")
    data, networks = settings["data"]["init_args"], networks or Networks()
    index = read_index(data["path"], *KINDS) if Path(data["path"]).is_dir() else None
    per_node, num_devices, passes, global_batch = astuple(Layout.of(settings))
    shards = resolve_name(settings["data"]["class_path"])
    steps = run_length(
        trainer["max_steps"], trainer["max_epochs"], global_batch, lambda: len(shards(**data).usable("train"))
    )

    cached = index.get("control", "features") if index and index["kind"] == "cache" else cached
    model = settings["model"]["init_args"]
    if "looks" in model:
        model = model | {"looks": model["looks"] or data["looks"] or (index and index["looks"])}
    num_shards = _shards(trainer["strategy"], per_node, num_devices)
    if num_shards > 1 and (model.get("loras") or model.get("distilled")):
        raise UserError(NO_FSDP)
    work = load_plugin("workloads", kind)(networks, model, data | {"cached": cached})
    flops = {part: cost.flops * passes * num_devices for part, cost in work.costs.items()}
    memory = _memory(work, num_shards, is_parallel=num_devices > 1)
    tflops, basis = gpu_rate(tflops)
    gpu_hours = sum(flops.values()) * steps / (tflops * 1e12) / 3600
    step_seconds = sum(flops.values()) / num_devices / (tflops * 1e12)
    busy_workers = loader_seconds(data, index, cached) * passes * data["batch_size"] / step_seconds
    trainable = _count(work.trainable, only_trained=True)
    return {
        "trainable_parameters": trainable,
        "frozen_parameters": _count([*work.trainable, *work.frozen]) - trainable,
        **({"denoiser_parameters": _count(work.denoisers)} if work.denoisers else {}),
        "tokens_per_sample": work.tokens,
        "devices": num_devices,
        "global_batch_size": global_batch,
        "accumulation": passes,
        "steps": steps,
        "estimates": {
            "flops_per_step": sum(flops.values()),
            "flops_by_part": flops,
            "memory_gb": sum(memory.values()) / 1e9,
            "memory_gb_by_part": {part: size / 1e9 for part, size in memory.items()},
            "tflops": tflops,
            "tflops_basis": basis,
            "gpu_hours": gpu_hours,
            "hours": gpu_hours / num_devices,
            "loader_workers": math.ceil(busy_workers),
            "cpu_cores": per_node + math.ceil(per_node * busy_workers),  # each rank's own process takes one
        },
        "assumptions": networks.assumptions,
    }


def _devices(devices: Any) -> int:
    """Count one node's devices, as `trainer.devices` may spell them."""
    if isinstance(devices, list) or "," in str(devices):
        return len(devices if isinstance(devices, list) else devices.strip(",").split(","))
    return max(1, torch.cuda.device_count()) if str(devices) in ("auto", "-1") else int(devices)


def _shards(strategy: Any, per_node: int, num_devices: int) -> int:
    if isinstance(strategy, dict) and strategy["class_path"].endswith(FrozenFSDP.__name__):
        return ranks_per_copy(strategy["init_args"]["ranks_per_copy"], per_node, num_devices)
    return 1


def _count(networks: Iterable[nn.Module], only_trained: bool = False) -> int:
    return sum(p.numel() for network in networks for p in network.parameters() if p.requires_grad or not only_trained)


def _memory(work: Workload, num_shards: int, is_parallel: bool) -> dict[str, float]:
    resident = [network for network in work.frozen if network not in work.offloaded]
    blocks = [block for network in resident for block in blocks_of(network)]
    gathered = 3 * max(weight_bytes(block) for block in blocks) if num_shards > 1 else 0  # this, the next, and a buffer
    activations = work.batch_bytes + max(cost.peak_bytes for cost in work.costs.values())
    return {
        "frozen weights": weight_bytes(*resident) - weight_bytes(*blocks) * (1 - 1 / num_shards) + gathered,
        # The weights, their gradients, Adam's two moments and DDP's buckets.
        "training state": weight_bytes(*work.trainable) * (5 if is_parallel else 4),
        "activations": activations * FRAGMENTATION,
        "CUDA": CONTEXT_BYTES,
    }
