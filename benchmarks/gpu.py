"""Time the shipped configs on one GPU, at true sizes with random weights, beside what `c2r plan` estimates.

    python -m benchmarks.gpu SCRATCH [ROW ...] [--any.option=of.fit ...]

SCRATCH gets about 45 GB of models the first time. Each row runs `fit` in a process of its own, one pass to a step.
"""

import dataclasses
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from lightning import Callback, Trainer

from benchmarks.speed.networks import fill_at_random
from c2r.cli.quiet import quiet_libraries
from c2r.planning.plan import make_plan
from c2r.priors.wan.empty import PUBLISHED
from c2r.priors.wan.source import WanSource
from c2r.runtime.placement import Placement
from c2r.training import base
from c2r.training.launch.launcher import launch, read_settings
from tests import true_size

ONE_EXPERT = ["--model.expert=high_noise", "--model.runtime.offload_text_encoder=true"]


@dataclasses.dataclass
class Row:
    """A config with its overlays and options. The first step, which warms up, is not timed."""

    arguments: list[str]
    num_steps: int
    gigabytes: float | None = None
    """If set, torch may take no more than this, as on a smaller card."""
    num_shards: int = 1
    """If more than 1, this is one rank of so many under FSDP. No data crosses between ranks, so only memory counts."""


ROWS = {
    "decoder-dinov3": Row(["decoder/dinov3"], 8, gigabytes=22),
    "bridge-single-gpu": Row(["bridge/single-gpu"], 8, gigabytes=22),
    "adapter-single-gpu": Row(["adapter/single-gpu"], 5, gigabytes=22),
    "adapter-ti2v-5b": Row(["adapter/ti2v-5b"], 5),
    "adapter-ti2v-5b-stills": Row(["adapter/ti2v-5b", "overlays/stills"], 5),
    "bridge-paper": Row(["bridge/paper"], 8),
    "adapter-480p": Row(["adapter/paper", "overlays/480p", *ONE_EXPERT], 3, gigabytes=80),
    "adapter-i2v-a14b-480p": Row(["adapter/i2v-a14b", "overlays/480p", *ONE_EXPERT], 3, gigabytes=80),
    "adapter-720p": Row(["adapter/paper", "overlays/80gb", *ONE_EXPERT], 2, gigabytes=80),
    "adapter-720p-fsdp": Row(["adapter/paper"], 2, num_shards=8),
}


class Stopwatch(Callback):
    """Times each step from the end of the one before, so that waiting for data counts."""

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.ends: list[float] = []

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        torch.cuda.synchronize()
        self.ends.append(time.perf_counter())
        module.seconds = [end - start for start, end in zip(self.ends, self.ends[1:], strict=False)]


def prepare(scratch: Path) -> None:
    """Write the models, and give Wan's experts their true depth."""
    true_size.write(scratch, (1280, 720), 81)
    for scale, name in true_size.PRIORS.items():
        for path in scratch.glob(f"{scale}/transformer*/config.json"):
            path.write_text(json.dumps(json.loads(path.read_bytes()) | PUBLISHED[name][0]))
    (scratch / "ready").touch()


def measure(scratch: Path, row: Row, options: list[str]) -> dict[str, float]:
    """Run one row in this process."""
    if row.gigabytes:
        torch.cuda.set_per_process_memory_fraction(row.gigabytes * 1e9 / torch.cuda.mem_get_info()[1])
    mesh, cluster = None, []
    if row.num_shards > 1:
        from torch.testing._internal.distributed.fake_pg import FakeStore

        torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=row.num_shards)
        mesh = torch.distributed.init_device_mesh("cuda", (row.num_shards,))
        cluster = ["--trainer.strategy=c2r.training.strategies.FrozenFSDP", f"--trainer.devices={row.num_shards}"]
    short = [f"--trainer.max_steps={row.num_steps}", "--trainer.limit_val_batches=0", "--model.export_dir=null"]
    with (
        tempfile.TemporaryDirectory() as output,
        patch.object(WanSource, "_fill", lambda _wan, _part, weights, _placement: fill_at_random(weights)),
        patch.object(base, "Placement", lambda *values: dataclasses.replace(Placement(*values), mesh=mesh)),
        patch.object(Trainer, "save_checkpoint"),
    ):
        config, *more = row.arguments
        arguments = true_size.command("fit", config, scratch, Path(output), *more, *short, *options)
        module = launch([*arguments, f"--trainer.callbacks+={__name__}.Stopwatch"]).model
    plan = make_plan(read_settings([*arguments[1:], *cluster]))
    seconds = statistics.median(module.seconds)
    return {
        "seconds": seconds,
        "tflops": plan["estimates"]["flops_per_step"] / plan["devices"] / seconds / 1e12,
        "allocated_gb": torch.cuda.max_memory_allocated() / 1e9,
        "reserved_gb": torch.cuda.max_memory_reserved() / 1e9,
        "planned_gb": plan["estimates"]["memory_gb"],
    }


def main() -> int:
    """Print a line for each row."""
    scratch, options = Path(sys.argv[1]), [argument for argument in sys.argv[2:] if argument.startswith("-")]
    names = [argument for argument in sys.argv[2:] if argument not in options] or list(ROWS)
    if (scratch / "ready").exists() and len(names) == 1:
        result = measure(scratch, ROWS[names[0]], options)
        print(f"{names[0]:<24}", *(f"{key} {value:.4g} " for key, value in result.items()), *options, flush=True)
        return 0
    if not (scratch / "ready").exists():
        prepare(scratch)
        torch.cuda.empty_cache()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    return max(subprocess.call([sys.executable, "-m", "benchmarks.gpu", scratch, name, *options]) for name in names)


if __name__ == "__main__":
    with quiet_libraries():
        sys.exit(main())
