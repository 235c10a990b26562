"""The process groups of a run under torchrun. torch is imported only if there is one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from c2r.errors import UserError


def use_own_gpu() -> None:
    """Give each rank of a machine its own GPU."""
    import torch

    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())


@contextmanager
def gpu_group() -> Iterator[None]:
    """Open the process group for context parallelism, in which all ranks generate one video."""
    import torch.distributed as dist
    from torch import accelerator

    if not accelerator.device_count():
        raise UserError("Sharing one video among processes needs GPUs; run it without torchrun.")
    dist.init_process_group()
    try:
        yield
    finally:
        dist.destroy_process_group()


@contextmanager
def ending_together() -> Iterator[None]:
    """Hold back a rank's error until all ranks finish, since torchrun kills them all when one fails."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield
        return
    import torch.distributed as dist

    dist.init_process_group("gloo", timeout=timedelta(days=30))
    failure = None
    try:
        yield
    except Exception as error:
        failure = error
    dist.barrier()
    dist.destroy_process_group()
    if failure:
        raise failure
