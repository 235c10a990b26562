"""The plan that `c2r train` prints: each stage's work, time, memory and disk."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from c2r.errors import UserError
from c2r.planning.networks import Networks
from c2r.planning.plan import make_plan
from c2r.workflow.scales import SampleCost
from c2r.workflow.stages import duration

BYTES_PER_PARAMETER = 4 * (3 + 3 + 1)
"""In fp32: a checkpoint with Adam's two moments, its replacement while that is written, and the export."""


@dataclass
class Estimate:
    """What one stage will take."""

    work: str
    seconds: float = 0
    disk_gb: float = 0
    memory_gb: float = 0
    """On each device."""
    cpu_cores: int = 0
    """On each machine."""

    @classmethod
    def of_samples(cls, count: int, noun: str, cost: SampleCost | None) -> Self:
        """Estimate a stage that handles each sample once."""
        cost = cost or SampleCost(0)
        return cls(f"{count:,} {noun}", count * cost.seconds, count * cost.megabytes / 1e3)

    @classmethod
    def of_training(cls, config: dict[str, Any], tflops: float, networks: Networks, cached: str | None) -> Self:
        """Estimate a stage that trains, as `c2r plan` does."""
        plan = make_plan(config, tflops, networks, cached)
        work, estimates = f"{plan['steps']:,} steps of {plan['global_batch_size']}", plan["estimates"]
        disk_gb = plan["trainable_parameters"] * BYTES_PER_PARAMETER / 1e9
        return cls(work, estimates["hours"] * 3600, disk_gb, estimates["memory_gb"], estimates["cpu_cores"])


def stage_table(estimates: Mapping[str, Estimate | None]) -> str:
    """Lay out the stages and their total. A stage that is done has no estimate."""
    left = [estimate for estimate in estimates.values() if estimate]
    total = Estimate(
        "",
        sum(one.seconds for one in left),
        sum(one.disk_gb for one in left),
        max((one.memory_gb for one in left), default=0),
        max((one.cpu_cores for one in left), default=0),
    )
    rows = [["stage", "work", "hours", "disk", "device memory", "CPU cores"]]
    for name, one in {**estimates, "in all": total}.items():
        if one is None:
            rows.append([name, "done", "", "", "", ""])
        else:
            sizes = [f"{max(size, 0.1):,.1f} GB" if size else "" for size in (one.disk_gb, one.memory_gb)]
            hours = f"{one.seconds / 3600:,.2f}" if one.seconds else ""
            rows.append([name, one.work, hours, *sizes, str(one.cpu_cores or "")])
    return f"{aligned(rows)}\nThat is about {duration(total.seconds)}."


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lay out rows of cells for a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows)


def free_gb(folder: Path) -> float:
    """Return the room on the disk where a folder is, or will be."""
    return shutil.disk_usage(_nearest(folder)).free / 1e9


def require_room(needs: Iterable[tuple[Path, float]]) -> None:
    """Refuse folders that will need more gigabytes than their disks have. Folders on one disk count together."""
    totals: dict[int, float] = defaultdict(float)
    for folder, gigabytes in needs:
        disk = _nearest(folder).stat().st_dev
        totals[disk] += gigabytes
        if totals[disk] > free_gb(folder):
            raise UserError(
                f"The run needs about {totals[disk]:,.1f} GB on the disk of {folder}, which has {free_gb(folder):,.1f} "
                "GB free; make room, or put --output and HF_HOME on a larger one."
            )


def _nearest(folder: Path) -> Path:
    return next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
