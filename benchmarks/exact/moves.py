"""Camera moves: four slow ones and two abrupt ones. Distances are shares of the distance to the target."""

import math
import random
from typing import NamedTuple

from mathutils import Matrix, Vector

from benchmarks.exact.props import Triple


class Offset(NamedTuple):
    """From the set's own view: degrees round the target, travel along the camera's axes, and then its turn."""

    orbit: float = 0
    right: float = 0
    up: float = 0
    ahead: float = 0
    yaw: float = 0
    pitch: float = 0
    roll: float = 0


SECONDS = 2
"""The length of a move. A longer shot plays it forwards and backwards, and so stays inside its set."""


def _step(time: float, start: float, end: float) -> float:
    """Ease from 0 to 1."""
    share = min(1, max(0, (time - start) / (end - start)))
    return share * share * (3 - 2 * share)


def _handheld(time: float, way: float) -> Offset:
    """A run towards the subject, with a jolt at each step."""
    sway, bounce = math.sin(7 * time), abs(math.sin(7 * time + 1))
    turn = {"yaw": 5 * way * math.sin(4.3 * time), "pitch": 3 * bounce - 2, "roll": 4 * way * sway}
    return Offset(right=0.015 * sway, up=0.02 * bounce, ahead=0.17 * time, **turn)


MOVES = {
    "dolly": lambda time, way: Offset(ahead=0.12 + 0.1 * way * (time - 1)),
    "truck": lambda time, way: Offset(right=0.13 * way * (time - 1)),
    "orbit": lambda time, way: Offset(orbit=12 * way * (time - 1)),
    "pan": lambda time, way: Offset(yaw=8 * way * (time - 1)),
    "whip": lambda time, way: Offset(yaw=way * (26 * _step(time, 0.6, 0.85) - 20 * _step(time, 1.55, 1.8) - 13)),
    "handheld": _handheld,
}
"""Each maps seconds, and a signed factor on its speed, to an `Offset`."""


def camera_matrix(eye: Triple, target: Triple, offset: Offset) -> Matrix:
    """Return a Blender camera's matrix, whose axes are x to the right, y up and z backwards."""
    back = Matrix.Rotation(math.radians(offset.orbit), 3, "Z") @ (Vector(eye) - Vector(target))
    aim = back.to_track_quat("Z", "Y").to_matrix()
    place = Vector(target) + back + aim @ Vector((offset.right, offset.up, -offset.ahead)) * back.length
    yaw, pitch, roll = (Matrix.Rotation(math.radians(a), 3, axis) for a, axis in zip(offset[4:], "ZXZ", strict=True))
    return Matrix.LocRotScale(place, yaw @ aim @ pitch @ roll, None)


def camera_path(rng: random.Random, move: str, eye: Triple, target: Triple, times: list[float]) -> list[Matrix]:
    """Return the camera's matrix at each time."""
    way = rng.choice([-1, 1]) * rng.uniform(0.8, 1.2)
    folded = (SECONDS - abs(time % (2 * SECONDS) - SECONDS) for time in times)
    return [camera_matrix(eye, target, MOVES[move](time, way)) for time in folded]
