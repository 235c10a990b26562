"""The geometry that a viewport would draw, recovered from a map of inverse depth (disparity).

Directions are the camera's: x to the right, y down and z ahead. Nothing here depends on the disparity's unit.
"""

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt

from c2r.prepare.editors.facets import FOCAL_LENGTH, Labels, Plane
from c2r.prepare.editors.filters import median_window

Mask = NDArray[np.bool_]
BACKGROUND = 0.01
"""Below this share of the foreground's disparity, a pixel shows the sky."""
STEP = 0.035
"""A silhouette is a jump in disparity of this share, beyond what the slope explains."""
CREASE = 0.85
"""A crease is where the cosine between nearby normals is below this."""


class Surface:
    """What one still shows. `detail` is the share of the shorter side below which bumps and noise are evened out."""

    def __init__(self, disparity: Plane, detail: float) -> None:
        self.disparity = disparity / max(float(np.percentile(disparity[::2, ::2], 95)), 1e-3 * disparity.max(), 1e-30)
        self.is_background = self.disparity < BACKGROUND
        self.side = min(disparity.shape)
        self.radius = median_window(detail * self.side + 1) // 2
        self.focal_length = FOCAL_LENGTH * max(disparity.shape)
        rows, columns = (np.arange(n, dtype=np.float32) - (n - 1) / 2 for n in disparity.shape)
        self.x, self.y = np.meshgrid(columns / self.focal_length, rows / self.focal_length)

    @cached_property
    def normals(self) -> Plane:
        """(height, width, 3). On a plane, disparity = a x + b y + c, and the normal is -(a, b, c)."""
        a, b = (self.focal_length * _slope(self.disparity, axis) for axis in (1, 0))
        normals = -_unit(np.dstack([a, b, self.disparity - a * self.x - b * self.y]))
        normals[self.is_background] = (0, 0, -1)
        levels = np.rint(127 * normals + 128).astype(np.uint8)  # OpenCV's wide medians take only 8 bits
        return _unit(cv2.medianBlur(levels, 2 * self.radius + 1).astype(np.float32) - 128)

    @cached_property
    def points(self) -> Plane:
        """(height, width, 3), in units of the foreground's distance."""
        return np.dstack([self.x, self.y, np.ones_like(self.x)]) / np.maximum(self.disparity, BACKGROUND)[..., None]

    def edges(self, reach: int, convex: bool) -> Mask:
        """Mark silhouettes and concave creases, which part one object from the next, and perhaps convex creases.

        Pixels `reach` apart are compared. A longer reach finds softer edges, and marks them more thickly.
        """
        marked = np.zeros(self.disparity.shape, bool)
        for axis in (0, 1):
            disparity, normals = (np.moveaxis(values, axis, 0) for values in (self.disparity, self.normals))
            background, out = np.moveaxis(self.is_background, axis, 0), np.moveaxis(marked, axis, 0)
            before, after = np.s_[:-reach], np.s_[reach:]
            change = np.pad(np.abs(disparity[after] - disparity[before]), [(2 * reach, 2 * reach), (0, 0)], "edge")
            jump = change[2 * reach : -2 * reach] - np.maximum(change[: -4 * reach], change[4 * reach :])
            is_step = jump > STEP * (np.maximum(disparity[before], disparity[after]) + 0.1)
            is_crease = np.einsum("...c,...c->...", normals[before], normals[after]) < CREASE
            if not convex:
                is_crease &= normals[after, :, 1 - axis] < normals[before, :, 1 - axis]
            found = is_step | is_crease | (background[before] != background[after])
            out[reach // 2 :][: len(found)] |= found
        return marked

    def objects(self) -> Labels:
        """Number the regions that silhouettes and concave creases enclose."""
        width = 2 * self.radius  # walls this thick close the gaps in the edges
        walls = cv2.dilate(self.edges(self.radius, convex=False).astype(np.uint8), np.ones((width, width), np.uint8))
        return spread_regions(cv2.connectedComponents(1 - walls, connectivity=4)[1], (0.03 * self.side) ** 2)


def spread_regions(labels: np.ndarray, min_area: float) -> Labels:
    """Give region 0, and each region of fewer pixels than `min_area`, to the nearest others. Number them from 0."""
    is_free = (labels == 0) | (np.bincount(labels.ravel())[labels] < min_area)
    nearest = distance_transform_edt(is_free, return_distances=False, return_indices=True)
    return np.unique(labels[tuple(nearest)] * ~is_free.all(), return_inverse=True)[1].astype(np.int32)


def _slope(values: Plane, axis: int) -> Plane:
    """Take the gentler of the differences to either side, so that a silhouette does not tilt the pixels beside it."""
    steps = np.pad(np.diff(np.moveaxis(values, axis, 0), axis=0), [(1, 1), (0, 0)], "edge")
    return np.moveaxis(np.where(np.abs(steps[:-1]) < np.abs(steps[1:]), steps[:-1], steps[1:]), 0, axis)


def _unit(vectors: Plane) -> Plane:
    return vectors / np.sqrt(np.einsum("...c,...c->...", vectors, vectors) + 1e-20)[..., None]
