"""Silence the libraries' warnings about things that c2r does on purpose."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_EXPECTED_WARNINGS = (
    ".*does not have many workers",
    ".*isinstance\\(treespec, LeafSpec\\)",
    ".*resuming from a checkpoint that ended before the epoch ended",  # c2r's data stream restores its own position
    "Mismatch dtype between input and weight",  # the prior's RMSNorm under autocast
    "Total length of `list` across ranks is zero",  # no validation scenes
    "FSDP2-wrapped module .* returned a view",  # c2r never modifies that output in place
    "Grad strides do not match bucket view",  # DINOv3's registers, in a dimension of size 1
    "The `srun` command is available",  # a workstation may have SLURM installed without using it
    "Be aware that when using `ckpt_path`, callbacks",  # such as the timer of a `max_time` that is no longer set
    "Found .* in eval mode at the start of training",
    "A saved_tensors_hooks context",  # saved attention outputs are correct with or without offloading
)
_CHATTY_LOGGERS = (
    "lightning.fabric.utilities.distributed",
    "lightning.fabric.utilities.seed",
    "lightning.pytorch.trainer.connectors.signal_connector",  # announces handlers that c2r replaces
    "lightning.pytorch.utilities.rank_zero",
)


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Enter before the libraries are imported. Their own verbosity variables still win."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("DIFFUSERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():  # on a terminal, a download of many gigabytes should show
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # DDP warns if the first step has no unused parameter
    os.environ.setdefault("JSONARGPARSE_DEPRECATION_WARNINGS", "off")
    logging.getLogger("torch.utils._pytree").setLevel(logging.ERROR)  # warns of deprecated calls that torchao makes
    for name in _CHATTY_LOGGERS:
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        for message in _EXPECTED_WARNINGS:
            warnings.filterwarnings("ignore", message)
        yield
