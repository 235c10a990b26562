"""Recover how the camera moves from tracked corners, and compare that between two videos."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor

from c2r.metrics.base import Clip, VideoMetric
from c2r.runtime.tensors import to_frames

SEGMENT = 8
"""Frames between the two views of a pose: half a second, enough for parallax, yet most corners stay in sight."""
FIELD_OF_VIEW = 60
"""Degrees across the longer side. Where it is not known, it is taken to be the same in both videos."""
MIN_TRACKS, TOLERANCE, MAX_RESIDUAL = 20, 0.5, 4.0
"""The fewest tracks for a pose, their noise in pixels, and the largest median residual of a pure rotation."""
PARALLAX = 4.0
"""A translation must shrink the residual of a pure rotation by this factor. On noise alone it gains about 2."""
NUM_DIRECTIONS, NUM_ROUNDS, DAMPING = 500, 8, 1e-4
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
Points = NDArray[Any]


@dataclass(frozen=True)
class RelativePose:
    """The relative pose of two views: x′ = rotation · x + direction, up to scale. Without parallax that is zero."""

    rotation: Rotation
    direction: NDArray[Any]


type Poses = Sequence[RelativePose | None]


def segments(num_frames: int) -> list[tuple[int, int]]:
    """Return the first and last frame of each segment. Each begins where the one before ends."""
    ends = np.linspace(0, num_frames - 1, max(1, round((num_frames - 1) / SEGMENT)) + 1).round().astype(int)
    return list(itertools.pairwise(ends.tolist()))


def camera_poses(frames: Tensor, field_of_view: float = FIELD_OF_VIEW) -> list[RelativePose | None]:
    """Return the relative pose over each segment, or None where it cannot be recovered."""
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in to_frames(frames)]
    size = greys[0].shape[::-1]
    return [recover_pose(*_tracks(greys[a : b + 1]), size, field_of_view) for a, b in segments(len(greys))]


def _tracks(greys: list[NDArray[Any]]) -> tuple[Points, Points]:
    """Follow corners from the first frame to the last, keeping those that can be followed back at each step."""
    first = points = cv2.goodFeaturesToTrack(greys[0], 600, 0.01, 5)
    for before, after in itertools.pairwise(greys):
        if first is None or len(first) < MIN_TRACKS:
            return np.zeros((0, 2), np.float32), np.zeros((0, 2), np.float32)
        moved, is_found, _ = cv2.calcOpticalFlowPyrLK(before, after, points, None, winSize=(15, 15))
        back, is_back, _ = cv2.calcOpticalFlowPyrLK(after, before, moved, None, winSize=(15, 15))
        kept = np.logical_and(is_found, is_back).ravel() & (np.linalg.norm(back - points, axis=-1).ravel() < TOLERANCE)
        first, points = first[kept], moved[kept]
    return first.reshape(-1, 2), points.reshape(-1, 2)


def recover_pose(before: Points, after: Points, size: tuple[int, ...], field_of_view: float) -> RelativePose | None:
    """Fit a pure rotation to matched pixels or, if there is parallax, a rotation and a direction of translation."""
    if len(before) < MIN_TRACKS:
        return None
    focal = max(size) / 2 / math.tan(math.radians(field_of_view / 2))
    rays = (np.column_stack([p - (np.array(size) - 1) / 2, np.full(len(p), focal)]) for p in (before, after))
    old, new = (ray / np.linalg.norm(ray, axis=1, keepdims=True) for ray in rays)
    noise, errors = TOLERANCE / focal, np.ones(len(old))
    for _ in range(NUM_ROUNDS):  # iteratively reweighted least squares, so that moving objects count for little
        rotation = Rotation.align_vectors(new, old, 1 / (errors**2 + noise**2))[0]
        errors = np.linalg.norm(rotation.apply(old) - new, axis=1)
    if np.median(errors) < noise:
        return RelativePose(rotation, np.zeros(3))
    correction, direction, residuals = _fit_translation(rotation.apply(old), new, noise)
    if np.median(errors) > PARALLAX * np.median(residuals):
        return RelativePose(correction * rotation, direction)
    return RelativePose(rotation, np.zeros(3)) if np.median(errors) < MAX_RESIDUAL / focal else None


def _fit_translation(old: Points, new: Points, noise: float) -> tuple[Rotation, Points, Points]:
    """Try every direction t, and return the best with its small rotation ω and each ray's residual.

    A ray can only slide within its plane with t. With n that plane's normal, n · (new − old) = ω · (old × n), which is
    linear in ω. Over so short a baseline, a five-point RANSAC gives a different answer for every change in the tracks.
    """
    heights, angles = (np.arange(NUM_DIRECTIONS) + 0.5) / NUM_DIRECTIONS, np.arange(NUM_DIRECTIONS) * _GOLDEN_ANGLE
    directions = np.stack([np.cos(angles), np.sin(angles), heights / np.sqrt(1 - heights**2)], 1)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    normals = np.cross(directions[:, None], new)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-9
    levers, targets = np.cross(old, normals), (normals * (new - old)).sum(-1, keepdims=True)
    residuals = targets
    for _ in range(NUM_ROUNDS):
        weighted = (levers / (1 + (residuals / noise) ** 2)).mT
        rotations = np.linalg.solve(weighted @ levers + DAMPING * len(old) * np.eye(3), weighted @ targets)
        residuals = targets - levers @ rotations
    best = np.log1p((residuals / noise) ** 2).sum((1, 2)).argmin()
    correction = Rotation.from_rotvec(rotations[best, :, 0])
    is_forward = (
        np.median((new - correction.apply(old)) @ directions[best]) > 0
    )  # or the scene would be behind the camera
    return correction, directions[best] * (1 if is_forward else -1), np.abs(residuals[best, :, 0])


def _common(poses: Poses, targets: Poses) -> list[tuple[RelativePose, RelativePose]]:
    return [(pose, target) for pose, target in zip(poses, targets, strict=True) if pose and target]


def rotation_error(poses: Poses, targets: Poses) -> float:
    """Mean angle between the two cameras' rotations over a segment, in degrees. NaN if none is known in both."""
    angles = [(pose.rotation * target.rotation.inv()).magnitude() for pose, target in _common(poses, targets)]
    return math.degrees(fmean(angles)) if angles else math.nan


def translation_error(poses: Poses, targets: Poses) -> float:
    """Mean distance between unit directions of translation: 1 if the video stays put, and 2 if it goes the other way.

    NaN if the target never shows parallax, since a direction would then be noise.
    """
    pairs = [pair for pair in _common(poses, targets) if pair[1].direction.any()]
    return fmean(np.linalg.norm(pose.direction - target.direction) for pose, target in pairs) if pairs else math.nan


class CameraRotationError(VideoMetric):
    """`rotation_error` between the cameras that are recovered from two videos."""

    def score(self, video: Clip, reference: Clip) -> float:
        return rotation_error(video.cached(camera_poses), reference.cached(camera_poses))


class CameraTranslationError(VideoMetric):
    """`translation_error` between the cameras that are recovered from two videos."""

    def score(self, video: Clip, reference: Clip) -> float:
        return translation_error(video.cached(camera_poses), reference.cached(camera_poses))
