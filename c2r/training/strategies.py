"""The ways that c2r runs on several devices, and the refusal of those it does not."""

import os
from datetime import timedelta

import torch
from lightning import Trainer
from lightning.pytorch.plugins import TorchCheckpointIO
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh

from c2r.console import say
from c2r.errors import UserError
from c2r.training.checkpoints.files import CheckedCheckpointIO
from c2r.training.lightning_internals import find_unused_parameters, starts_subprocesses


class FrozenFSDP(DDPStrategy):
    """FSDP2 for the frozen networks, which are nearly all the weights, and DDP for what trains.

    Checkpoints are then those of a single process, so a run can move between any numbers of ranks.
    """

    def __init__(self, ranks_per_copy: int | None = None, timeout_minutes: float = 30) -> None:
        """Choose how finely to shard.

        Args:
            ranks_per_copy: How many ranks share one copy of the frozen weights. By default those of one node, so
                that gathering stays off the network; with one rank a node, all of them.
            timeout_minutes: How long a rank waits for the others.
        """
        super().__init__(timeout=timedelta(minutes=timeout_minutes))
        self.ranks_per_copy = ranks_per_copy

    def mesh(self) -> DeviceMesh:
        """Return the ranks that this one shares its copy with."""
        size = ranks_per_copy(self.ranks_per_copy, self.num_processes, self.world_size)
        shape = (self.world_size // size, size)
        return init_device_mesh(self.root_device.type, shape, mesh_dim_names=("copies", "shards"))["shards"]


def ranks_per_copy(configured: int | None, per_node: int, world_size: int) -> int:
    """Resolve `FrozenFSDP`'s setting."""
    size = configured or (per_node if per_node > 1 else world_size)
    if size < 1 or world_size % size:
        raise UserError(f"`ranks_per_copy` is {size}; choose a divisor of the {world_size} ranks.")
    return size


def max_over_ranks(trainer: Trainer, value: int) -> int:
    """All-reduce an integer with `max`. Every rank must call it."""
    return int(trainer.strategy.reduce(torch.tensor(int(value), device=trainer.strategy.root_device), reduce_op="max"))


def say_on_rank_zero(trainer: Trainer, message: str) -> None:
    """Print a line once for the whole job."""
    if trainer.is_global_zero:
        say(message)


def prepare_trainer(trainer: Trainer) -> None:
    """Refuse what would fail late or silently, and tell DDP that some weights get no gradient in a step."""
    strategy = trainer.strategy
    if trainer.precision not in ("32-true", "bf16-mixed"):
        raise UserError(
            f"`trainer.precision` is {trainer.precision}; use bf16-mixed or 32-true. "
            "DINOv3 overflows in fp16, and the weights that train must stay in fp32."
        )
    if isinstance(strategy, DDPStrategy) and starts_subprocesses(strategy):
        find_unused_parameters(strategy)  # the idle expert, and the heads of absent looks
    elif not isinstance(strategy, SingleDeviceStrategy):
        raise UserError("This `trainer.strategy` is not supported; stack configs/cluster/ddp.yaml or fsdp.yaml.")
    if type(strategy.checkpoint_io) is TorchCheckpointIO:
        strategy.checkpoint_io = CheckedCheckpointIO()
    environment = getattr(strategy, "cluster_environment", None)
    if trainer.num_nodes > 1 and isinstance(environment, LightningEnvironment) and "MASTER_ADDR" not in os.environ:
        raise UserError(
            f"`trainer.num_nodes` is {trainer.num_nodes}, but nothing says where the others are; "
            "start the run with configs/cluster/train.sbatch or torchrun."
        )
