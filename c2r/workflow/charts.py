"""The loss curves of a run's reports, for `templates/charts.html.j2`."""

from pathlib import Path
from typing import Any

import numpy as np

from c2r.evaluation.reports.curves import read_curves
from c2r.workflow.workspace import SHARDS

MAX_POINTS = 40


def loss_charts(logs: Path) -> dict[str, dict[str, Any]]:
    """Return a chart for each kind of model that has logged a loss."""
    charts = {}
    for kind in SHARDS:
        if losses := {name: curve for name, curve in read_curves(logs / kind).items() if name.endswith("/loss")}:
            charts[kind] = _chart(losses)
    return charts


def _chart(curves: dict[str, dict[int, float]]) -> dict[str, Any]:
    """Smooth loss curves, and fit them as SVG polylines into one box of 100 by 100, with a loss of 0 at the bottom."""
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
    return {"lines": lines, "highest": highest, "num_steps": num_steps}
