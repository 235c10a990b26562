"""Cast a camera's rays into a layout: what each pixel sees, how far away, and whether the sun reaches it."""

import itertools
from types import EllipsisType

import cv2
import numpy as np
from numpy.typing import NDArray

from c2r.media.frames import Frames, Size
from c2r.mini.world.layout import ENDLESS, Layout
from c2r.mini.world.solids import Array, unit

SUPERSAMPLING = 2
SKY, GROUND, FIRST_SHAPE = 0, 1, 2
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)), np.float32).T
_SHADOW_BIAS = 0.04


def transform(matrices: Array, vectors: Array) -> Array:
    """Multiply (3, frames, rows, columns) by each frame's own of (frames, 3, 3)."""
    columns = matrices.T[..., None, None]
    return columns[0] * vectors[0] + columns[1] * vectors[1] + columns[2] * vectors[2]


def per_frame(vectors: Array) -> Array:
    """Map (frames, 3) to (3, frames, 1, 1)."""
    return vectors.T[..., None, None]


class Geometry:
    """The surfaces in some frames. Arrays are ([3,] frames, rows, columns), with several rays to a pixel."""

    def __init__(self, layout: Layout, times: np.ndarray, size: Size) -> None:
        self.layout, self.size = layout, size
        self.axes, self.eye = layout.camera.pose(times)
        self.poses = [shape.pose(times) for shape in layout.shapes]
        self.columns, self.rows = (side * SUPERSAMPLING for side in size)
        self.pixels_per_unit = layout.camera.focal_length * self.rows / 2
        x, y = (
            (np.arange(n, dtype=np.float32) + 0.5 - n / 2) / self.pixels_per_unit for n in (self.columns, self.rows)
        )
        right, forward, up = (per_frame(self.axes[..., axis]) for axis in range(3))
        self.rays = (forward - up * y[:, None]) + right * x
        """Each ray is one unit long along the camera's axis, so a distance along it is a depth."""
        self._intersect_ground()
        self.normals = np.zeros_like(self.rays)
        self.normals[2] = 1
        for number in range(len(layout.shapes)):
            self._intersect_shape(number)
        self.points = per_frame(self.eye) + self.depth * self.rays

    def _intersect_ground(self) -> None:
        eye, turn = per_frame(self.eye), self.layout.ground_turn
        depth = eye[2] / np.maximum(-self.rays[2], 1e-6)
        x, y = eye[:2] + depth * self.rays[:2]
        cos, sin = np.float32(np.cos(turn)), np.float32(np.sin(turn))
        is_ground = np.maximum(np.abs(cos * x + sin * y), np.abs(cos * y - sin * x)) < self.layout.ground_radius
        self.depth = np.where(is_ground, depth, np.float32(2 * ENDLESS))
        self.surfaces = is_ground.astype(np.uint8)
        """`SKY`, `GROUND`, or `FIRST_SHAPE` plus a shape's number."""

    def _intersect_shape(self, number: int) -> None:
        solid, (matrices, offsets) = self.layout.shapes[number].solid, self.poses[number]
        box, inverse = self._box_around(self._corners(number)), np.linalg.inv(matrices)
        origins, rays = transform(inverse, per_frame(self.eye - offsets)), transform(inverse, self.rays[box])
        distance = solid.distance(origins, rays)
        is_hit = distance < self.depth[box]
        np.copyto(self.depth[box], distance, where=is_hit)
        self.surfaces[box][is_hit] = FIRST_SHAPE + number
        normals = np.ones_like(rays)
        normals[:, is_hit] = solid.normals((origins + self.depth[box] * rays)[:, is_hit])
        np.copyto(self.normals[box], unit(transform(inverse.mT, normals)), where=is_hit)

    def in_shadow(self, sun: Array) -> NDArray[np.bool_]:
        """Tell which points a shape hides from a light in this direction."""
        shadow, towards = np.zeros(self.depth.shape, bool), sun.reshape(3, 1, 1, 1)
        for number, (matrices, offsets) in enumerate(self.poses):
            corners, inverse = self._corners(number), np.linalg.inv(matrices)
            box = self._box_around(np.concatenate([corners, corners - corners[:, 2:] * (sun / sun[2])[:, None]], 2))
            starts = transform(inverse, self.points[box] + _SHADOW_BIAS * self.normals[box] - per_frame(offsets))
            shadow[box] |= np.isfinite(self.layout.shapes[number].solid.distance(starts, transform(inverse, towards)))
        return shadow

    def _corners(self, number: int) -> Array:
        """Return (frames, 3, 8) points that enclose a shape."""
        (matrices, offsets), half_height = self.poses[number], self.layout.shapes[number].solid.half_height
        return matrices @ (_CORNERS * np.float32([[1.05], [1.05], [half_height]])) + offsets[..., None]

    def _box_around(self, points: Array) -> tuple[EllipsisType, slice, slice]:
        """Index the only rays that can pass among these points, which saves most of the work."""
        right, forward, up = (self.axes.mT @ (points - self.eye[..., None])).transpose(1, 0, 2)
        scale = self.pixels_per_unit / np.maximum(forward, 1e-3)
        spans = (self.rows / 2 - up * scale, self.columns / 2 + right * scale)
        rows, columns = (slice(max(0, int(span.min())), max(0, int(span.max()) + 1)) for span in spans)
        return ..., rows, columns

    def average(self, samples: np.ndarray) -> Array:
        """Map (frames, rows, columns) to one value for each pixel."""
        stacked = samples.astype(np.float32, copy=False).reshape(-1, self.columns)
        pixels = cv2.resize(stacked, (self.size[0], len(samples) * self.size[1]), interpolation=cv2.INTER_AREA)
        return np.asarray(pixels, np.float32).reshape(len(samples), *self.size[::-1])

    def frames(self, colours: Array) -> Frames:
        """Map (3, frames, rows, columns) in [0, 1] to a clip."""
        return np.stack([np.rint(255 * self.average(plane).clip(0, 1)) for plane in colours], -1).astype(np.uint8)

    def matte(self) -> Array:
        """Return the share of each pixel that the shapes cover."""
        return self.average(self.surfaces >= FIRST_SHAPE)

    def depth_map(self) -> Array:
        """Return each pixel's distance along the camera's axis, as a Z pass has it. The sky's is infinite."""
        one_ray = np.s_[:, ::SUPERSAMPLING, ::SUPERSAMPLING]
        return np.where(self.surfaces[one_ray] == SKY, np.inf, self.depth[one_ray])
