"""Run c2r in real processes, and callbacks that report from inside them."""

import contextlib
import gc
import json
import multiprocessing
import os
import pkgutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from lightning import Callback
from torch.distributed.tensor import DTensor

from c2r.cli.main import main
from c2r.files import shipped
from c2r.runtime.blocks import blocks_of

ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(shipped(".")), "HF_HUB_OFFLINE": "1"}
FORKSERVER = multiprocessing.get_context("forkserver")
FORKSERVER.set_forkserver_preload(
    [
        *("c2r.generation.pipeline", "c2r.prepare.recipes.clips", "c2r.priors.wan.source", "c2r.training.launch.check"),
        *("torch.distributed.fsdp", "torch.utils.tensorboard", "tests.tiny", __name__),  # `tiny` has the model classes
    ]
)


def start(*arguments, **variables):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=ENVIRONMENT | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def finish(process):
    """Return the status and the output. A hang, the usual fault of distributed code, fails the test."""
    try:
        output = process.communicate(timeout=240)[0]
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return process.returncode, output


def run(arguments, status=0, **variables):
    """Run a command as a user would."""
    returned, output = finish(start("-m", "c2r", *arguments, **variables))
    assert returned == status, output
    return output


def fork(arguments, num_ranks=1, status=0, as_nodes=False):
    """Run a command on ranks that are forked from a process which has done the imports, saving seconds on each.

    With `as_nodes`, each rank has the variables that torchrun gives the one process of a node.
    """
    with tempfile.NamedTemporaryFile("r") as log:
        leader = FORKSERVER.Process(target=_lead, args=(arguments, num_ranks, as_nodes, log.name))
        leader.start()
        leader.join(240)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(leader.pid, signal.SIGKILL)
        output = log.read()
    assert leader.exitcode == status, output
    return output


def _lead(arguments, num_ranks, as_nodes, log):
    """Be rank 0 of a process group of its own, with the variables that a cluster's launcher sets."""
    os.setsid()
    gc.freeze()  # a collection would touch, and so copy, every page of the imported libraries
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    os.dup2(2, 1)
    multiprocessing.set_start_method("fork", force=True)  # or `os._exit` would leave a semaphore to be warned of
    port = free_port()
    rank = next((rank for rank in range(1, num_ranks) if not os.fork()), 0)
    os.environ.update(ENVIRONMENT, LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    if as_nodes:
        os.environ.update(dict.fromkeys(["RANK", "GROUP_RANK"], str(rank)), WORLD_SIZE=str(num_ranks))
        os.environ.update(LOCAL_RANK="0", LOCAL_WORLD_SIZE="1", TORCHELASTIC_RUN_ID="none")
    torch.set_num_threads(1)
    try:
        status = main(arguments)
    except SystemExit as stop:
        status = stop.code
    others = [os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(num_ranks - 1) if not rank]
    os._exit(status if all(other == status for other in others) else 99)


def killed_at(moment, arguments):
    """Run a command that gets SIGKILL just before its so-manyth change to the disk. Return its status."""
    process = FORKSERVER.Process(target=_die_at, args=(moment, arguments))
    process.start()
    process.join(60)
    return process.exitcode


def _die_at(moment, arguments):
    left = iter(range(moment, -1, -1))

    def watch(event, details):
        is_write = event == "open" and "w" in str(details[1])
        if (is_write or event in ("os.rename", "os.mkdir", "os.remove", "os.rmdir")) and not next(left, 0):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    os._exit(main(arguments))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def callback(name, /, **init_args):
    return "--trainer.callbacks+=" + json.dumps({"class_path": f"{__name__}.{name}", "init_args": init_args})


class Record(Callback):
    """Notes the seed of each sample that each step trains on."""

    def on_train_batch_start(self, trainer, module, batch, *_):
        with Path(trainer.log_dir, f"seen-{trainer.global_rank}.jsonl").open("a") as file:
            print(json.dumps([trainer.global_step, batch.seed.tolist()]), file=file)


def seen(logs, version):
    """Map each step of one run to the sorted seeds of its global batch."""
    steps = {}
    for path in logs.glob(f"*/version_{version}/seen-*.jsonl"):
        for step, seeds in map(json.loads, path.read_text().splitlines()):
            steps[step] = sorted(steps.get(step, []) + seeds)
    return steps


class Signal(Callback):
    """Signals every process of the job, workers too, in the middle of a step."""

    def __init__(self, name: str, step: int, twice: bool = False):
        self.name, self.step, self.twice = name, step, twice

    def on_before_backward(self, trainer, *_):
        if trainer.global_step == self.step and trainer.is_global_zero:
            self.step = None
            os.killpg(0, signal.Signals[self.name])
            if self.twice:
                time.sleep(0.3)  # signals that come together count as one
                try:
                    os.killpg(0, signal.Signals[self.name])
                finally:
                    time.sleep(0.3)  # for a worker that dies of it to be missed


class ExpectShards(Callback):
    """Fails unless the frozen blocks are split, and only a few are ever gathered at once."""

    def on_train_start(self, trainer, module):
        if hasattr(module, "prior"):
            networks = [*module.prior.experts.values(), module.prior.pipeline.text_encoder, module.conditioner.encoder]
        else:
            networks = [module.encoder, module.decoder]
        self.blocks, self.most = [block for network in networks for block in blocks_of(network)], 0
        for block in self.blocks:
            weight = max(block.parameters(), key=lambda p: p.numel())
            assert weight.to_local().numel() * trainer.world_size == weight.numel()
            layer = next(m for m in block.modules() if getattr(m, "weight", None) is weight)
            layer.register_forward_hook(self.count)

    def gathered(self):
        return sum(not any(isinstance(p, DTensor) for p in block.parameters()) for block in self.blocks)

    def count(self, *_):
        self.most = max(self.most, self.gathered())

    def on_train_end(self, trainer, module):
        assert 1 <= self.most <= 2 and not self.gathered()
        assert all(p.dtype.itemsize == 4 and not isinstance(p, DTensor) for p in module.parameters())


def call(function, *arguments):
    """Run `module:name` in a pool's process."""
    return pkgutil.resolve_name(function)(*arguments)
