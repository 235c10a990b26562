"""Score a video against what a renderer knows: the true pictures and the true camera."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor

from c2r.errors import UserError
from c2r.evaluation.reports.tables import Column
from c2r.evaluation.videos import Cut
from c2r.media.frames import crop_box
from c2r.media.search import stem_of
from c2r.media.tables import read_text
from c2r.metrics.camera import RelativePose, camera_poses, rotation_error, segments, translation_error

CAMERA_COLUMNS = [
    Column("true_rotation_error", "rotation against the true camera ↓", 2),
    Column("true_translation_error", "translation against the true camera ↓", 2),
    Column("camera_recovered", "camera recovered ↑", 2),
]
MIN_TRAVEL = 1e-4
"""In the scene's units. A camera that moves less in a segment has no direction of translation."""


@dataclass(frozen=True)
class TrueCamera:
    """A camera's path. Its axes are OpenCV's: x to the right, y down and z ahead.

    Args:
        path: The file that it was read from.
        camera_to_world: (frames, 4, 4).
        field_of_view: Degrees across the longer side of the cut.
    """

    path: Path
    camera_to_world: NDArray[np.float64]
    field_of_view: float

    @classmethod
    def beside(cls, video: Path, cut: Cut) -> Self | None:
        """Read a video's `NAME.camera.json`, if it has one."""
        path = video.with_name(f"{stem_of(video, video.parent)}.camera.json")
        if not path.exists():
            return None
        try:
            content = json.loads(read_text(path))
            fps, focal, (width, height) = float(content["fps"]), float(content["focal_length"]), content["size"]
            rows, columns = crop_box((width, height), cut.size)
            longer = max(rows.stop - rows.start, columns.stop - columns.start)
            matrices = np.array(content["camera_to_world"], np.float64)
            turns = matrices[:, :3, :3]
            if not (focal > 0 and np.isfinite(matrices[:, :3, 3]).all() and np.allclose(np.linalg.det(turns), 1, 1e-3)):
                raise ValueError("the focal length must be positive, and each matrix a rotation and a translation")
        except (ValueError, TypeError, LookupError) as error:
            fix = "give fps, size, focal_length in pixels, and a 4x4 camera_to_world for each frame"
            raise UserError(f"{path} is not a camera ({error}); {fix}.") from error
        if fps != cut.fps:
            raise UserError(f"{path} has {fps:g} poses a second; give {cut.fps:g}, at which videos are scored.")
        return cls(path, matrices, math.degrees(2 * math.atan(longer / 2 / focal)))

    def poses(self, num_frames: int) -> list[RelativePose]:
        """Return what `camera_poses` should find in the first frames."""
        if len(self.camera_to_world) < num_frames:
            raise UserError(f"{self.path} has {len(self.camera_to_world)} poses; give one for each of {num_frames}.")
        turns, places = Rotation.from_matrix(self.camera_to_world[:, :3, :3]), self.camera_to_world[:, :3, 3]
        poses = []
        for first, last in segments(num_frames):
            travel = turns[last].inv().apply(places[first] - places[last])
            length = np.linalg.norm(travel)
            direction = travel / length if length > MIN_TRAVEL else np.zeros(3)
            poses.append(RelativePose(turns[last].inv() * turns[first], direction))
        return poses

    def scores(self, frames: Tensor) -> dict[str, float]:
        """Recover a video's camera with the true lens, and return `CAMERA_COLUMNS`."""
        found, true = camera_poses(frames, self.field_of_view), self.poses(len(frames))
        values = rotation_error(found, true), translation_error(found, true), fmean(pose is not None for pose in found)
        return {column.key: value for column, value in zip(CAMERA_COLUMNS, values, strict=True)}
