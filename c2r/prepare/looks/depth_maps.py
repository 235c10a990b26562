"""Inverse depth (disparity) for the looks: a model's, sharpened; a guess from the picture; or a file's."""

from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt, find_objects

from c2r.media.frames import Frame
from c2r.prepare.editors.facets import Labels, Plane
from c2r.prepare.editors.filters import median_window
from c2r.prepare.engine.jobs import Skip
from c2r.prepare.looks.surface import spread_regions

RAMP = 0.007
"""Half the width of a soft silhouette, as a share of the shorter side."""


def sharpened(disparity: Plane) -> Plane:
    """Turn the ramps that a depth model draws across silhouettes into steps. A ramp would be shaded as a wall."""
    window = np.ones((2 * max(1, round(RAMP * min(disparity.shape))) + 1,) * 2, np.uint8)
    near, far = cv2.dilate(disparity, window), cv2.erode(disparity, window)
    is_ramp = near - far > 0.06 * near + 0.02 * disparity.max()
    return np.where(is_ramp, np.where(near - disparity < disparity - far, near, far), disparity)


def guess_disparity(frame: Frame) -> Plane:
    """Stand each region of the picture upright on a floor, where its lowest pixel is, and round it like a cushion.

    The shapes are the picture's, but their depths are made up.
    """
    height, width = frame.shape[:2]
    labels = _regions(frame)
    floor = np.linspace(0.15, 1, height, dtype=np.float32)[:, None].repeat(width, 1)
    disparity = floor.copy()
    for number, (rows, columns) in enumerate(find_objects(labels + 1)):
        region, is_wide = labels == number, columns.stop - columns.start > width / 2
        if is_wide and rows.start == 0 and rows.stop < 0.75 * height:
            disparity[region] = 0  # the sky
        elif not (is_wide and rows.stop == height):  # which is the floor itself
            inset = cv2.distanceTransform(region.astype(np.uint8), cv2.DIST_L2, 5).clip(max=width)
            inset = cv2.GaussianBlur(inset, (0, 0), 0.015 * height)[region]
            bulge = np.sqrt(inset * (2 * inset.max() - inset)) / width
            disparity[region] = floor[rows.stop - 1, 0] * (1.05 + bulge)
    return disparity


def _regions(frame: Frame) -> Labels:
    """Grow the picture's even patches until they meet, which they do on its edges."""
    side = min(frame.shape[:2])
    even = cv2.medianBlur(frame, median_window(0.05 * side))
    lab = cv2.GaussianBlur(cv2.cvtColor(even, cv2.COLOR_RGB2Lab) * np.float32([1, 2, 2]), (0, 0), 0.012 * side)
    steepness = np.sqrt(np.square(np.gradient(lab, axis=(0, 1))).sum((0, -1)))
    is_even = steepness <= np.percentile(steepness, 55)
    seeds = cv2.connectedComponents(is_even.astype(np.uint8), connectivity=4)[1]
    return spread_regions(cv2.watershed(even, np.int32(seeds)).clip(min=0), 0.004 * steepness.size)


def read_disparity(path: Path, holds: str) -> Plane:
    """Read a map as inverse depth, filling each unknown pixel from the nearest known one."""
    try:
        is_array = path.suffix.lower() == ".npy"
        content = np.load(path) if is_array else cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        values = np.atleast_3d(np.asarray(content, np.float32).squeeze())
    except (ValueError, EOFError, cv2.error) as error:
        raise Skip("twins with unusable depth", f"{path} is damaged") from error
    if values.ndim != 3 or not np.array_equal(values[..., 0], values[..., :3].max(-1), equal_nan=True):
        raise Skip("twins with unusable depth", f"{path} is not one grey channel; save the values, not a colour map")
    with np.errstate(divide="ignore"):
        disparity = 1 / values[..., 0] if holds == "depth" else values[..., 0]
    unknown = ~(np.isfinite(disparity) & (values[..., 0] > 0))
    if unknown.all():
        raise Skip("twins with unusable depth", f"{path} has no value above 0")
    return disparity[tuple(distance_transform_edt(unknown, return_distances=False, return_indices=True))]
