"""The stage runner: a run is a folder, and each stage writes one output in it, whole or not at all."""

import gc
import itertools
import json
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from c2r.console import say
from c2r.errors import UserError
from c2r.files import STAGING

MIN_SHARE_DONE = 0.05
"""Less work than this says too little of how long the rest will take."""

type Stage = tuple[Path, Callable[[], None]]
"""An output, and the function that writes it. A stage is done if its output exists."""
type Stages = dict[str, Stage]


def run_stages(stages: Stages, effort: Mapping[str, float] | None = None) -> None:
    """Run the unfinished stages. `effort` has their relative durations, from which the time left is estimated."""
    todo = {name: (effort or {}).get(name, 0) for name, (output, _) in stages.items() if not output.exists()}
    started, total = time.monotonic(), sum(todo.values())
    for number, (name, (output, make)) in enumerate(stages.items(), 1):
        left, remark = sum(todo.values()), ": already there" if output.exists() else ""
        if not remark and 0 < left <= (1 - MIN_SHARE_DONE) * total:
            remark = f" (about {duration((time.monotonic() - started) * left / (total - left))} left in all)"
        say(f"[{number}/{len(stages)}] {name}{remark}")
        if not output.exists():
            stage_started = time.monotonic()
            make()
            gc.collect()  # a Trainer and its module refer to each other
            say(f"  took {duration(time.monotonic() - stage_started)}")
        todo.pop(name, None)


def duration(seconds: float) -> str:
    """Write a time in seconds, minutes or hours."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:,.1f} h"


def earlier_run(marker: Path, kind: str) -> dict[str, Any] | None:
    """Return the record that marks a folder as that of a `kind` of run. A folder with only other files is refused."""
    output = marker.parent
    with suppress(OSError, ValueError):
        record = json.loads(marker.read_bytes())
        if isinstance(record, dict) and "settings" in record:
            return record
    if output.is_file() or any(not path.name.startswith(STAGING) for path in output.glob("*")):
        raise UserError(f"{output} already exists; it is not a {kind}'s folder, so choose another --output.")
    return None


def set_aside(folder: Path, names: Iterable[str]) -> Path | None:
    """Move those of these files that exist into a new subfolder, and return it."""
    if not (present := [name for name in names if (folder / name).exists()]):
        return None
    aside = next(path for n in itertools.count(1) if not (path := folder / f"earlier-{n}").exists())
    aside.mkdir()
    for name in present:
        (folder / name).rename(aside / name)
    return aside
