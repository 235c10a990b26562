"""Every use in training of a private API of Lightning or jsonargparse. None has a public equivalent.

tests/training/test_lightning_internals.py fails when a library changes one of them.
"""

from types import NoneType
from typing import Any, Union, get_args

from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.strategies import DDPStrategy


class BaseCLI(LightningCLI):
    """A LightningCLI that takes no settings from a checkpoint, and can stop after parsing."""

    parse_only = False

    def _parse_ckpt_path(self) -> None:
        """Lightning would read hyperparameters from the file, among them classes to import."""

    def _run_subcommand(self, subcommand: str) -> None:
        if not self.parse_only:
            super()._run_subcommand(subcommand)


def prefer_integers(parser: LightningArgumentParser) -> None:
    """Parse `--trainer.limit_val_batches 1` as one batch, not as 1.0, which is all of them.

    The order of the type hint decides that, and it depends on which equal union `typing` cached first.
    """
    for action in parser._actions:
        if get_args(getattr(action, "_typehint", None)) == (float, int, NoneType):
            action._typehint = Union[int, float, None]  # type: ignore[attr-defined]  # noqa: UP007


def set_max_steps(trainer: Trainer, max_steps: int) -> None:
    """Set `Trainer.max_steps`, which has no setter."""
    trainer.fit_loop.epoch_loop.max_steps = max_steps


def starts_subprocesses(strategy: DDPStrategy) -> bool:
    """Tell `ddp` from `ddp_spawn` and `ddp_fork`."""
    return strategy._start_method == "popen"


def find_unused_parameters(strategy: DDPStrategy) -> None:
    """Turn on DDP's option of this name, in a strategy that is already built."""
    strategy._ddp_kwargs["find_unused_parameters"] = True


def rewind_to_step(checkpoint: dict[str, Any], accumulation: int) -> None:
    """Set Lightning's batch counters as if this run had just finished the checkpoint's optimiser step.

    They decide when the next step is due, and they count one rank's batches, of which a step may now have more or
    fewer. A checkpoint taken between two batches of a step has no gradients, so that step starts again.
    """
    loop, step = checkpoint["loops"]["fit_loop"], checkpoint["global_step"]
    done = step * accumulation
    counts = {"ready": done, "started": done, "processed": done, "completed": max(0, done - 1)}
    loop["epoch_loop.batch_progress"] |= {"total": counts, "current": dict(counts), "is_last_batch": False}
    loop["epoch_loop.state_dict"]["_batches_that_stepped"] = max(0, step - 1)
