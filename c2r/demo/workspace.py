"""The demo's output folder: what it holds, and whether a run in it can be picked up."""

import itertools
import json
import shutil
from pathlib import Path
from typing import Any

from c2r.console import say
from c2r.files import require_vacant, write_json

MARKER = "demo.json"
PRODUCTS = (
    "footage",
    "data",
    "logs",
    "decoder",
    "bridge",
    "prior",
    "model",
    "metrics.json",
    "report.html",
    MARKER,
)


def claim(output: Path, request: dict[str, Any]) -> None:
    """Make `output` the folder of the run that `request` describes. Another run there is moved aside, not lost."""
    marker = output / MARKER
    if not marker.is_file():
        require_vacant(output, "it is not a demo's folder, so choose another --output")
    elif json.loads(marker.read_bytes()) != request:
        aside = next(path for n in itertools.count(1) if not (path := output / f"earlier-{n}").exists())
        aside.mkdir()
        for name in PRODUCTS:
            if (output / name).exists():
                (output / name).rename(aside / name)
        say(f"{output} held a run with other footage or settings, which is now in {aside}.")
    for leftover in [*output.glob(".partial-*"), *output.glob("data/.partial-*")]:  # of a killed run
        shutil.rmtree(leftover)
    write_json(marker, request)
