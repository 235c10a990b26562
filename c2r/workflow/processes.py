"""Run a command on several devices. Lightning starts the other ranks by repeating the process's command line."""

import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack

import torch

from c2r.data.datamodule import STOP_SIGNALS


def run_in_child(arguments: Sequence[str]) -> None:
    """Run `c2r` with these arguments, pass stop signals on to it, and exit as it does if it fails."""
    torch.cuda.empty_cache()  # what earlier stages left reserved
    with subprocess.Popen([sys.executable, "-m", "c2r", *arguments]) as child, ExitStack() as handlers:
        for number in STOP_SIGNALS:
            # A terminal sends Ctrl-C to the child too, and a second one would stop it without a checkpoint.
            handler = signal.SIG_IGN if number == signal.SIGINT else lambda number, _: child.send_signal(number)
            handlers.callback(signal.signal, number, signal.signal(number, handler))
        if status := child.wait():
            raise SystemExit(status if status > 0 else 128 - status)
