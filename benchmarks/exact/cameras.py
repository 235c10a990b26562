"""Check c2r's camera measures against the benchmark's true cameras.

    python -m benchmarks.exact.cameras BENCHMARK

A shot's playblast and its truth have exactly the same camera, so every error here is the measure's own.
"""

import json
import math
import sys
from collections import defaultdict
from pathlib import Path

import torch
from scipy.spatial.transform import Rotation

from c2r.evaluation.cases import Case, find_cases
from c2r.evaluation.reports.tables import Column, Table
from c2r.evaluation.truth import TrueCamera
from c2r.evaluation.videos import Cut
from c2r.metrics.camera import Poses, RelativePose, camera_poses, rotation_error, translation_error
from c2r.runtime.tensors import to_tensor

ABRUPT = ("whip", "handheld")
COLUMNS = [Column("recovered", "recovered ↑", 2), Column("rotation", "rotation ↓", 2)]
COLUMNS += [Column("still", "rotation of a still camera", 2), Column("translation", "translation ↓", 2)]


def comparisons(case: Case) -> dict[str, tuple[Poses, Poses]]:
    """Return each row's recovered poses, and those that they should equal."""
    stored = json.loads(case.outputs["truth"].with_suffix(".camera.json").read_bytes())
    cut = Cut(tuple(stored["size"]), len(stored["camera_to_world"]))
    camera = TrueCamera.beside(case.outputs["truth"], cut)
    truth, playblast = (
        to_tensor(cut.read(path), torch.device("cpu")) for path in (case.outputs["truth"], case.control)
    )
    true, assumed = camera.poses(len(truth)), camera_poses(truth)
    return {
        "Cycles, true lens": (camera_poses(truth, camera.field_of_view), true),
        "Cycles, assumed lens": (assumed, true),
        "playblast, true lens": (camera_poses(playblast, camera.field_of_view), true),
        "Cycles against playblast": (assumed, camera_poses(playblast)),
    }


def scores(found: Poses, targets: Poses) -> dict[str, float]:
    """Score all segments together. The baseline, a camera that never moves, is scored on the same segments."""
    still = [pose and RelativePose(Rotation.identity(), 0 * pose.direction) for pose in found]
    recovered = sum(bool(pose and target) for pose, target in zip(found, targets, strict=True)) / len(found)
    errors = rotation_error(found, targets), rotation_error(still, targets), translation_error(found, targets)
    cells = zip(COLUMNS, [recovered, *errors], strict=True)
    return {column.key: value for column, value in cells if not math.isnan(value)}


def report(benchmark: Path) -> None:
    """Print the table, in Markdown."""
    rows: dict[str, tuple[list, list]] = defaultdict(lambda: ([], []))
    for case in find_cases(benchmark / "controls", {"truth": benchmark / "truth"}):
        for name, (found, targets) in comparisons(case).items():
            row = rows[f"{'abrupt' if case.control.name in ABRUPT else 'slow'}: {name}"]
            row[0].extend(found)
            row[1].extend(targets)
    print(Table(str(benchmark), "camera", COLUMNS, {name: scores(*row) for name, row in rows.items()}).markdown())


if __name__ == "__main__":
    report(*map(Path, sys.argv[1:]))
