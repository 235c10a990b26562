"""What a blockout shows of a scene: its shapes, its ground and its camera, and how they move."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from c2r.mini.world.solids import SOLIDS, Array, Solid

KIND_SHARES = {"sphere": 0.18, "box": 0.24, "cylinder": 0.14, "cone": 0.13, "pyramid": 0.07, "rock": 0.14, "ring": 0.1}
ENDLESS = 1000.0


@dataclass(frozen=True)
class Oscillation:
    """Values that oscillate about their centres, so that a scene of any length stays in view."""

    centre: np.ndarray
    amplitude: np.ndarray
    radians_per_second: np.ndarray
    phase: np.ndarray

    @classmethod
    def random(cls, rng: np.random.Generator, centre: list[float], max_amplitude: list[float]) -> Self:
        """Sample a motion. One in five is static."""
        count, moves = len(centre), rng.random() > 0.2
        amplitude = moves * rng.random(count) * max_amplitude
        return cls(np.array(centre), amplitude, rng.uniform(0.5, 1.6, count), rng.uniform(0, 2 * np.pi, count))

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return (values, frames)."""
        return (self.centre + self.amplitude * np.sin(times[:, None] * self.radians_per_second + self.phase)).T


@dataclass(frozen=True)
class Shape:
    """A solid that slides, turns and perhaps hops. `path` has its x, y, hop and turn."""

    solid: Solid
    scale: np.ndarray
    lean: float
    path: Oscillation

    @classmethod
    def random(cls, rng: np.random.Generator, x: float, y: float, radius: float) -> Self:
        """Sample a shape near (x, y)."""
        kind = rng.choice(list(KIND_SHARES), p=list(KIND_SHARES.values()))
        scale = radius * np.exp(rng.normal(0, 0.15, 3)) * {"box": 0.85, "ring": 1.3}.get(kind, 1)
        lean = rng.uniform(0.3, 1.5) if rng.random() < 0.15 else 0.0
        hop = 0.9 * (rng.random() < 0.2)
        return cls(
            SOLIDS[kind], scale, lean, Oscillation.random(rng, [x, y, 0, rng.uniform(0, 7)], [0.9, 0.9, hop, 0.9])
        )

    def pose(self, times: np.ndarray) -> tuple[Array, Array]:
        """Return the (frames, 3, 3) matrices and (frames, 3) offsets that take the solid's points into the world."""
        x, y, hop, turn = self.path.at(times)
        angles = np.stack([np.full_like(turn, self.lean), turn], 1)
        matrices = Rotation.from_euler("xz", angles).as_matrix() * self.scale
        height = np.linalg.norm(matrices[:, 2] * (1, 1, self.solid.half_height), axis=1) + np.abs(hop)
        return matrices.astype(np.float32), np.stack([x, y, height], 1).astype(np.float32)


@dataclass(frozen=True)
class Camera:
    """Faces roughly along y, so the sun is always on one side. `path` has its heading, pitch, distance and aim."""

    path: Oscillation
    focal_length: float
    """In half heights of the picture."""

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        """Sample a camera. The longer its lens, the further back it stands."""
        focal_length, pitch = rng.uniform(2.8, 5.0), np.radians(6 + 28 * rng.random() ** 1.6)
        centre = [rng.uniform(-0.2, 0.2), pitch, focal_length * rng.uniform(2.0, 3.1), rng.uniform(-0.5, 0.5)]
        return cls(
            Oscillation.random(rng, [*centre, rng.uniform(0.5, 1.4)], [0.25, 0.04, 1.0, 0.6, 0.15]), focal_length
        )

    def pose(self, times: np.ndarray) -> tuple[Array, Array]:
        """Return (frames, 3, 3) whose columns point right, forward and up, and the (frames, 3) position."""
        heading, pitch, distance, aim_x, aim_z = self.path.at(times)
        axes = Rotation.from_euler("xz", np.stack([-pitch, heading], 1)).as_matrix()
        position = np.stack([aim_x, np.zeros_like(aim_x), aim_z], 1) - distance[:, None] * axes[..., 1]
        return axes.astype(np.float32), position.astype(np.float32)


@dataclass(frozen=True)
class Layout:
    """Shapes on a square of ground, which reaches `ground_radius` from the middle and is turned by `ground_turn`."""

    shapes: list[Shape]
    camera: Camera
    ground_radius: float
    ground_turn: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        """Spread two to five shapes across the view."""
        count = int(rng.integers(2, 6))
        across = (np.arange(count) + rng.uniform(0.1, 0.9, count)) / count * 6.4 - 3.2
        radii = rng.permutation([rng.uniform(0.9, 1.5), *rng.uniform(0.45, 1.3, count - 1)])
        shapes = [Shape.random(rng, x, rng.uniform(-1.8, 2.6), radius) for x, radius in zip(across, radii, strict=True)]
        ground_radius = rng.uniform(5, 12) if rng.random() < 0.5 else ENDLESS
        return cls(shapes, Camera.random(rng), ground_radius, rng.uniform(0, np.pi / 2))
