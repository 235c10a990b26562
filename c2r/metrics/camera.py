"""Recover how the camera moves from tracked corners, and compare that between two videos."""

import itertools
import math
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
"""Degrees across the longer side. It is not known, and is taken to be the same in both videos."""
MIN_TRACKS, TOLERANCE, MAX_MISS = 20, 0.5, 4.0
"""A pose needs so many tracks. They are good to about so many pixels, and a turn that misses by more is no fit."""
PARALLAX = 4.0
"""Travel must explain the tracks this many times better than a turn alone. On noise it does about twice as well."""
NUM_DIRECTIONS, NUM_ROUNDS, DAMPING = 500, 8, 1e-4
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
Points = NDArray[Any]


@dataclass(frozen=True)
class Move:
    """From one view to a later one: x′ = rotation · x + direction, up to scale. Without parallax that is zero."""

    rotation: Rotation
    direction: NDArray[Any]


def camera_moves(frames: Tensor) -> list[Move | None]:
    """Return the move over each segment, or None where it cannot be recovered."""
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in to_frames(frames)]
    ends = np.linspace(0, len(greys) - 1, max(1, round((len(greys) - 1) / SEGMENT)) + 1).round().astype(int)
    return [recover(*_tracks(greys[a : b + 1]), greys[0].shape[::-1]) for a, b in itertools.pairwise(ends)]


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


def recover(before: Points, after: Points, size: tuple[int, ...]) -> Move | None:
    """Explain matched pixels by a turn alone if that will do, and otherwise by a turn and a direction of travel."""
    if len(before) < MIN_TRACKS:
        return None
    focal = max(size) / 2 / math.tan(math.radians(FIELD_OF_VIEW / 2))
    rays = (np.column_stack([p - (np.array(size) - 1) / 2, np.full(len(p), focal)]) for p in (before, after))
    old, new = (ray / np.linalg.norm(ray, axis=1, keepdims=True) for ray in rays)
    noise, errors = TOLERANCE / focal, np.ones(len(old))
    for _ in range(NUM_ROUNDS):  # reweighting, so that things which move on their own count for little
        turn = Rotation.align_vectors(new, old, 1 / (errors**2 + noise**2))[0]
        errors = np.linalg.norm(turn.apply(old) - new, axis=1)
    if np.median(errors) < noise:
        return Move(turn, np.zeros(3))
    rest, direction, misses = _travel(turn.apply(old), new, noise)
    if np.median(errors) > PARALLAX * np.median(misses):
        return Move(rest * turn, direction)
    return Move(turn, np.zeros(3)) if np.median(errors) < MAX_MISS / focal else None


def _travel(old: Points, new: Points, noise: float) -> tuple[Rotation, Points, Points]:
    """Try every direction t, and return the best with its small turn ω and each ray's miss.

    A ray can only slide within its plane with t. With n that plane's normal, n · (new − old) = ω · (old × n), which is
    linear in ω. Over so short a way, a five-point RANSAC gives a different answer for every change in the tracks.
    """
    heights, angles = (np.arange(NUM_DIRECTIONS) + 0.5) / NUM_DIRECTIONS, np.arange(NUM_DIRECTIONS) * _GOLDEN_ANGLE
    directions = np.stack([np.cos(angles), np.sin(angles), heights / np.sqrt(1 - heights**2)], 1)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    normals = np.cross(directions[:, None], new)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-9
    levers, targets = np.cross(old, normals), (normals * (new - old)).sum(-1, keepdims=True)
    misses = targets
    for _ in range(NUM_ROUNDS):
        weighted = (levers / (1 + (misses / noise) ** 2)).mT
        turns = np.linalg.solve(weighted @ levers + DAMPING * len(old) * np.eye(3), weighted @ targets)
        misses = targets - levers @ turns
    best = np.log1p((misses / noise) ** 2).sum((1, 2)).argmin()
    rest = Rotation.from_rotvec(turns[best, :, 0])
    is_forward = np.median((new - rest.apply(old)) @ directions[best]) > 0  # or the scene would be behind the camera
    return rest, directions[best] * (1 if is_forward else -1), np.abs(misses[best, :, 0])


def _recovered(video: Clip, reference: Clip) -> list[tuple[Move, Move]]:
    pairs = zip(video.once(camera_moves), reference.once(camera_moves), strict=True)
    return [(ours, theirs) for ours, theirs in pairs if ours and theirs]


class CameraRotationError(VideoMetric):
    """Mean angle between the two cameras' turns over a segment, in degrees. NaN if none is recovered in both."""

    higher_is_better = False

    def score(self, video: Clip, reference: Clip) -> float:
        angles = [(ours.rotation * theirs.rotation.inv()).magnitude() for ours, theirs in _recovered(video, reference)]
        return math.degrees(fmean(angles)) if angles else math.nan


class CameraTranslationError(VideoMetric):
    """Mean distance between unit directions of travel: 1 if the video stays put, and 2 if it goes the other way.

    NaN if the control never shows parallax, since a direction would then be noise.
    """

    higher_is_better = False

    def score(self, video: Clip, reference: Clip) -> float:
        pairs = [pair for pair in _recovered(video, reference) if pair[1].direction.any()]
        return fmean(np.linalg.norm(ours.direction - theirs.direction) for ours, theirs in pairs) if pairs else math.nan
