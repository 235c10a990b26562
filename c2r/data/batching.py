"""How a run is divided into steps, and a step among devices and passes."""

import math
from collections.abc import Callable

from c2r.errors import UserError


def accumulation(global_batch_size: int | None, batch_size: int, world_size: int, configured: int) -> int:
    """Return the batches that each device takes in an optimiser step. `configured` is the trainer's own figure."""
    if batch_size < 1 or (global_batch_size is not None and global_batch_size < 1):
        raise UserError("A batch needs at least one sample; raise `data.batch_size` or `data.global_batch_size`.")
    if global_batch_size is None:
        return configured
    at_once = batch_size * world_size
    count, rest = divmod(global_batch_size, at_once)
    if rest:
        nearest = " or ".join(str(n * at_once) for n in (count, count + 1) if n)
        raise UserError(
            f"`data.global_batch_size` is {global_batch_size}, which {world_size} devices with `data.batch_size` "
            f"{batch_size} cannot share evenly; make it {nearest}, or change the devices or `data.batch_size`."
        )
    if configured not in (1, count):
        raise UserError("Accumulation follows from `data.global_batch_size`; unset `trainer.accumulate_grad_batches`.")
    return count


def run_length(max_steps: int, max_epochs: int | None, global_batch_size: int, count: Callable[[], int]) -> int:
    """Return the optimiser steps. `count` gives the training samples, if the length is in epochs."""
    if max_steps < 0 and max_epochs and max_epochs > 0:
        return math.ceil(max_epochs * count() / global_batch_size)
    return require_length(max_steps)


def require_length(max_steps: int) -> int:
    """Refuse an endless run, whose learning rate would have no schedule."""
    if max_steps < 0:
        raise UserError("The run has no length; set `trainer.max_steps` or `trainer.max_epochs`.")
    return max_steps
