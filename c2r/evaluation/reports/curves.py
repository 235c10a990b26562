"""Read loss curves from the CSV logs of a run and of its resumptions."""

import csv
from pathlib import Path


def read_curves(logs: Path) -> dict[str, dict[int, float]]:
    """Map each logged name to its value at each step. Steps that a resumed run repeated take the later value."""
    curves: dict[str, dict[int, float]] = {}
    for path in sorted(logs.glob("version_*/metrics.csv"), key=lambda path: int(path.parent.name.split("_")[1])):
        with path.open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                for name, value in row.items():
                    if value and "/" in name:
                        curves.setdefault(name, {})[int(row["step"]) + 1] = float(value)
    return curves
