"""Looks that draw a still's depth as a 3D viewport would. None of them reads the still's colours."""

from dataclasses import dataclass

import cv2
import numpy as np
from jsonargparse.typing import ClosedUnitInterval

from c2r.media.frames import Frame
from c2r.prepare.editors.facets import Plane
from c2r.prepare.looks.surface import Surface

LIGHTS = {(-0.42, -0.68, -0.6): 0.7, (0.85, -0.1, -0.5): 0.08, (0.2, -0.85, 0.5): 0.1}
"""Towards the key, fill and rim lights, which move with the camera, and the strength of each."""
AMBIENT = 0.26
INK = 0.06
ANTIALIASING = 0.5
"""The deviation of the final blur, in pixels."""


@dataclass(frozen=True)
class ViewportLook:
    """Untextured surfaces under a studio light, with no shadows. Lengths are shares of the shorter side.

    Args:
        detail: Bumps smaller than this are evened out.
        grey: The clay's lightness.
        background: The sky's lightness.
        saturation: Above 0, each object has a colour of its own, this saturated.
        outline: The width of the ink on silhouettes and creases; 0 draws none.
        wire_spacing: The distance between the wires of a wireframe, in the foreground; 0 draws none.
    """

    detail: ClosedUnitInterval = 0.015
    grey: ClosedUnitInterval = 0.8
    background: ClosedUnitInterval = 0.22
    saturation: ClosedUnitInterval = 0.0
    outline: ClosedUnitInterval = 0.0
    wire_spacing: ClosedUnitInterval = 0.0

    def __call__(self, frame: Frame, disparity: Plane) -> Frame:
        surface = Surface(disparity, self.detail)
        light = AMBIENT + sum(
            strength * np.maximum(surface.normals @ np.float32(towards), 0) for towards, strength in LIGHTS.items()
        )
        paint = _object_colours(surface, self.saturation) if self.saturation else np.ones(3, np.float32)
        picture = self.grey * paint * np.asarray(light)[..., None]
        if self.wire_spacing:
            picture += (INK - picture) * _wires(surface, self.wire_spacing)[..., None]
        picture[surface.is_background] = self.background
        if self.outline:
            picture += (INK - picture) * _outlines(surface, self.outline * surface.side)[..., None]
        return np.rint(255 * cv2.GaussianBlur(picture, (3, 3), ANTIALIASING).clip(0, 1)).astype(np.uint8)


def _object_colours(surface: Surface, saturation: float) -> Plane:
    """Give each object a hue that follows from where it stands and which way it faces.

    Random hues would hide the real colours as well, but a bridge cannot predict them, and would learn their mean: grey.
    """
    labels = surface.objects()
    hues = 0.95 + 0.7 * surface.x + 0.55 * surface.normals[..., 1] + 0.6 * surface.disparity
    hue = np.bincount(labels.ravel(), hues.ravel()) / np.bincount(labels.ravel())
    hsv = np.dstack(np.broadcast_arrays(360 * (hue % 1), saturation, 1.15)).astype(np.float32)
    return np.asarray(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB), np.float32)[0][labels]


def _outlines(surface: Surface, width: float) -> Plane:
    """Return the ink's cover of each pixel, for lines of `width` pixels."""
    edges = surface.edges(max(1, round(surface.side / 300)), convex=True)
    distance = cv2.distanceTransform((~edges).astype(np.uint8), cv2.DIST_L2, 3)
    return np.clip((max(width, 1) + 1) / 2 - distance, 0, 1).astype(np.float32)


def _wires(surface: Surface, spacing: float) -> Plane:
    """Return the ink's cover of each pixel, where a 3D grid cuts the surface into quads."""
    cells = surface.points / (spacing * surface.side / surface.focal_length)
    per_pixel = np.hypot(*np.gradient(cells, axis=(0, 1))) + 1e-6
    distance = np.abs(cells - np.rint(cells)) / per_pixel
    cover = np.clip(0.85 + surface.side / 1500 - distance, 0, 1)
    fade = np.clip(1.5 - 5 * per_pixel, 0, 1)  # wires a few pixels apart would alias
    facing = np.abs(surface.normals)
    crosses = facing < facing.max(-1, keepdims=True)  # the planes that lie along the surface would smear over it
    return np.asarray(0.75 * (cover * fade * crosses).max(-1), np.float32)
