"""Loss curves, from the CSV logs of a run and its resumptions to the points of an SVG line."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

MAX_POINTS = 40


@dataclass(frozen=True)
class Chart:
    """Lines in a box of 100 by 100 whose top is `highest`, whose bottom is 0 and whose right is `num_steps`."""

    lines: dict[str, str]
    highest: float
    num_steps: int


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


def chart(curves: dict[str, dict[int, float]]) -> Chart:
    """Draw curves on shared axes, averaging neighbouring points so that a noisy one can be read."""
    smooth = {}
    for name, curve in curves.items():
        groups = np.array_split(np.array(sorted(curve.items())), min(len(curve), MAX_POINTS))
        smooth[name] = np.array([group.mean(0) for group in groups])
    num_steps = max(max(curve) for curve in curves.values())
    highest = max(float(points[:, 1].max()) for points in smooth.values())
    lines = {
        name: " ".join(f"{100 * x / num_steps:.1f},{100 - 100 * y / highest:.1f}" for x, y in points)
        for name, points in smooth.items()
    }
    return Chart(lines, highest, num_steps)
