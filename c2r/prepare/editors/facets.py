"""Draw an image's geometry as a few flat-shaded triangles."""

from dataclasses import dataclass

import cv2
import numpy as np
from jsonargparse.typing import NonNegativeFloat, PositiveInt
from numpy.typing import NDArray
from scipy.spatial import Delaunay

from c2r.media.frames import Frame, fit_size, size_of

Plane = NDArray[np.float32]
Doubles = NDArray[np.float64]
Labels = NDArray[np.int32]
WORKING_PIXELS = 400 * 225
PIXELS_PER_VERTEX = 60
"""A denser mesh would look like noise."""
FOCAL_LENGTH = 0.9
"""As a share of the longer side: an ordinary lens. It decides only how steep facets look."""
LIGHT = np.array([-0.45, -0.8, -0.4]) / np.linalg.norm([-0.45, -0.8, -0.4])
"""Towards the light, which is up, left and behind the camera."""


def facets(disparity: Plane, num_vertices: int) -> tuple[Labels, Doubles]:
    """Approximate inverse depth, in which a flat surface is linear, by a mesh.

    It starts with points on the border. In each round, the triangles that fit worst are split at their worst point.

    Returns:
        The number of each pixel's triangle, and for each triangle the (a, b, c) of disparity = a x + b y + c, with
        x and y measured from the centre in focal lengths.
    """
    size = fit_size(size_of(disparity), min(WORKING_PIXELS, disparity.size), 1)
    small = cv2.medianBlur(cv2.resize(disparity, size, interpolation=cv2.INTER_NEAREST_EXACT), 3).astype(np.float64)
    corner = np.array(size) - 1
    grid = np.mgrid[0:1:9j, 0:1:6j].reshape(2, -1).T
    points = np.rint(grid[(grid % 1 == 0).any(1)] * corner).astype(int)
    while True:
        triangles = points[Delaunay(points).simplices]
        labels = _paint(triangles, size)
        planes, fitted = _fit(small, labels, len(triangles))
        # Errors count relative to the disparity, or all the detail would go to what is nearest.
        errors = np.abs(small - fitted) / (small + 0.25 * small.mean() + 1e-12)
        if len(points) >= num_vertices:
            break
        worst_first = np.argsort(-np.bincount(labels.ravel(), errors.ravel(), len(triangles)), kind="stable")
        chosen = worst_first[: min(num_vertices - len(points), max(1, len(points) // 4))]
        places = _split_points(small, errors, labels, len(triangles))[chosen]
        before, points = len(points), np.unique(np.vstack([points, places]), axis=0)
        if len(points) == before:
            break
    full = np.array(disparity.shape[::-1])
    return _paint(triangles / corner * (full - 1), tuple(full)), planes


@dataclass(frozen=True)
class FacetedLook:
    """Paint each triangle in its mean colour, lit by its slope.

    Args:
        num_vertices: Of the mesh. A small image gets fewer.
        saturation: How much of the image's colour is kept.
    """

    num_vertices: PositiveInt
    saturation: NonNegativeFloat

    def __call__(self, frame: Frame, disparity: Plane) -> Frame:
        labels, planes = facets(disparity, min(self.num_vertices, disparity.size // PIXELS_PER_VERTEX))
        counts = np.bincount(labels.ravel(), minlength=len(planes)).clip(min=1)
        sums = [np.bincount(labels.ravel(), frame[..., channel].ravel(), len(planes)) for channel in range(3)]
        colours = np.stack(sums, 1) / counts[:, None]
        greys = colours.mean(1, keepdims=True)
        normals = -planes / np.linalg.norm(planes, axis=1, keepdims=True).clip(min=1e-9)
        light = 0.75 + 0.4 * (normals @ LIGHT)
        painted = (0.65 * greys + 70 + self.saturation * (colours - greys)) * light[:, None]
        return painted.clip(0, 255).astype(np.uint8)[labels]


def _paint(triangles: NDArray[np.floating], size: tuple[int, ...]) -> Labels:
    labels = np.zeros(size[::-1], np.int32)
    for number, triangle in enumerate(np.rint(triangles).astype(np.int32)):
        cv2.fillConvexPoly(labels, triangle, (number,))
    return labels


def _fit(values: Doubles, labels: Labels, count: int) -> tuple[Doubles, Doubles]:
    """Fit a plane to each triangle's pixels by least squares. Return the planes, and what they give at each pixel."""
    centre = (np.array(values.shape)[:, None, None] - 1) / 2
    y, x = (np.indices(values.shape) - centre) / (FOCAL_LENGTH * max(values.shape))
    terms, flat = (x, y, np.ones_like(x)), labels.ravel().astype(np.intp)  # or each `bincount` would convert it
    gram = np.empty((count, 3, 3))
    for row, column in zip(*np.triu_indices(3), strict=True):
        gram[:, row, column] = gram[:, column, row] = np.bincount(flat, (terms[row] * terms[column]).ravel(), count)
    moments = np.array([np.bincount(flat, (p * values).ravel(), count) for p in terms]).T
    planes = np.linalg.solve(gram + np.diag([1e-5, 1e-5, 1e-9]), moments[..., None])[..., 0]  # slivers face the camera
    a, b, c = planes.T.take(flat, axis=1).reshape(3, *values.shape)
    return planes, a * x + b * y + c


def _split_points(values: Doubles, errors: Doubles, labels: Labels, count: int) -> NDArray[np.int64]:
    """Find each triangle's worst (x, y). It lies on a step in depth if there is one, and away from the sides."""
    regions, kernel = labels.astype(np.float32), np.ones((3, 3))
    is_inner = cv2.erode(regions, kernel) == cv2.dilate(regions, kernel)
    room = np.sqrt(cv2.distanceTransform(is_inner.astype(np.uint8), cv2.DIST_L2, 3).clip(max=64) + 1)
    scores = (cv2.blur(errors, (3, 3)) * room * (np.hypot(*np.gradient(values)) + 1e-3 * values.mean())).ravel()
    flat, highest, best = labels.ravel(), np.full(count, -np.inf), np.zeros(count, np.int64)
    np.maximum.at(highest, flat, scores)
    peaks = np.flatnonzero(scores == highest[flat])
    best[flat[peaks]] = peaks
    return np.column_stack(np.unravel_index(best, values.shape)[::-1])
