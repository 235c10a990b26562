"""Inverse depth (disparity) without a model: read from a file, or guessed from the picture."""

from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt, find_objects

from c2r.media.frames import Frame
from c2r.prepare.editors.facets import Plane
from c2r.prepare.editors.filters import FilterLook
from c2r.prepare.engine.jobs import Skip
from c2r.prepare.looks.surface import spread_regions

_REGIONS = FilterLook(detail=0.05, num_shades=4, chroma_step=32, saturation=1.2)


def guess_disparity(frame: Frame) -> Plane:
    """Stand each region of one colour upright on a floor, where its lowest pixel is, and round it like a cushion.

    The shapes are the picture's, but their depths are made up.
    """
    height, width = frame.shape[:2]
    colours = _REGIONS(frame).astype(np.float32) @ np.float32([65536, 256, 1])
    is_inner = cv2.erode(colours, np.ones((2, 2))) == cv2.dilate(colours, np.ones((2, 2)))
    labels = spread_regions(cv2.connectedComponents(is_inner.astype(np.uint8), connectivity=4)[1], 0.004 * colours.size)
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
