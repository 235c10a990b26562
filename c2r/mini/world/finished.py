"""Shade traced geometry as a finished video: coloured shapes, textured ground, sun, shadows, sky and haze."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from c2r.media.frames import Frames
from c2r.mini.world.appearance import Appearance
from c2r.mini.world.solids import Array, dot, unit
from c2r.mini.world.tracing import GROUND, SKY, Geometry

type Colour = tuple[float, float, float]

SHAPE_COLOURS: dict[str, Colour] = {
    "red": (0.92, 0.14, 0.12),
    "blue": (0.12, 0.3, 0.95),
    "yellow": (1.0, 0.86, 0.1),
    "green": (0.08, 0.82, 0.4),
    "white": (1.0, 0.98, 0.94),
    "purple": (0.66, 0.2, 0.86),
}
GROUND_COLOURS: dict[str, Colour] = {
    "grass": (0.3, 0.5, 0.16),
    "sand": (0.8, 0.67, 0.45),
    "snow": (0.78, 0.86, 0.96),
    "brick": (0.58, 0.32, 0.24),
    "asphalt": (0.3, 0.3, 0.33),
}
TILE_PIXELS, TILE_UNITS = 256, 8.0
TEXTURE_RANGE = 22.0
"""Texture fades out towards this depth, where it would alias."""
MAX_HAZE = 0.65
"""The horizon shows even in fog."""


@dataclass(frozen=True)
class Light:
    """`haze` is the share of a surface's colour lost per unit of depth, and `direction` points to the sun or moon."""

    sun: Colour
    ambient: Colour
    horizon: Colour
    zenith: Colour
    haze: float
    direction: tuple[float, float, float] = (-0.62, -0.2, 0.76)


LOW_SUN = (-0.76, -0.2, 0.62)
LIGHTS = {
    "noon": Light((0.62, 0.58, 0.48), (0.53, 0.56, 0.62), (0.66, 0.82, 0.97), (0.3, 0.55, 0.95), 0.005),
    "sunset": Light((0.95, 0.58, 0.26), (0.5, 0.43, 0.52), (1.0, 0.62, 0.36), (0.62, 0.36, 0.5), 0.007, LOW_SUN),
    "night": Light((0.26, 0.3, 0.4), (0.22, 0.25, 0.36), (0.07, 0.1, 0.22), (0.01, 0.02, 0.08), 0.008),
    "fog": Light((0.32, 0.32, 0.32), (0.6, 0.61, 0.62), (0.72, 0.74, 0.75), (0.64, 0.67, 0.7), 0.026),
}


def finish(geometry: Geometry, appearance: Appearance, shadow: NDArray[np.bool_]) -> Frames:
    """`shadow` tells which rays the light does not reach."""
    light, surfaces = LIGHTS[appearance.light], geometry.surfaces
    is_sky, is_ground = surfaces == SKY, surfaces == GROUND
    direct = np.maximum(dot(unit(light.direction), geometry.normals), 0) * ~shadow
    ambient = 0.9 + 0.1 * geometry.normals[2]
    haze = np.maximum(np.minimum(light.haze * geometry.depth, MAX_HAZE), is_sky)
    kept = (1 - haze) * (1 + is_ground * _texture(geometry, appearance.ground))
    height = np.clip(4 * geometry.rays[2] + 0.2, 0, 1) * is_sky
    planes = []
    for channel in range(3):
        ground, shape = GROUND_COLOURS[appearance.ground][channel], SHAPE_COLOURS[appearance.colour][channel]
        albedo = np.float32(shape) + np.float32(ground - shape) * is_ground
        lit = light.sun[channel] * direct + light.ambient[channel] * ambient
        horizon = light.horizon[channel]
        planes.append(kept * albedo * lit + horizon * haze + (light.zenith[channel] - horizon) * height)
    return geometry.frames(np.stack(planes))


def _texture(geometry: Geometry, ground: str) -> Array:
    """Return how much lighter or darker the ground is under each ray."""
    fade = np.maximum(1 - geometry.depth / TEXTURE_RANGE, 0)
    x, y = (geometry.points[:2] * (fade > 0) * (TILE_PIXELS / TILE_UNITS)).reshape(2, -1, geometry.columns)
    return fade * np.reshape(cv2.remap(_tile(ground), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP), fade.shape)


@cache
def _tile(ground: str) -> Array:
    """Return a zero-mean texture that tiles seamlessly."""
    y, x = np.indices((TILE_PIXELS, TILE_PIXELS))
    row = y // 32
    patterns = {
        "grass": 0.14 * _noise(2) + 0.1 * _noise(12),
        "sand": 0.13 * np.sin(2 * np.pi * (2 * x + 10 * y) / TILE_PIXELS + 1.5 * _noise(16)),
        "snow": 0.05 * _noise(10),
        "brick": 0.6 * ((y % 32 < 6) | ((x + 16 * row) % 32 < 3)) + 0.05 * _noise(6),
        "asphalt": 0.14 * _noise(1) + 0.06 * _noise(20),
    }
    return (patterns[ground] - patterns[ground].mean()).astype(np.float32)


@cache
def _noise(width: int) -> np.ndarray:
    """Return smooth noise of deviation 1, whose blots are about this many pixels wide."""
    noise = gaussian_filter(np.random.default_rng(width).normal(size=(TILE_PIXELS, TILE_PIXELS)), width, mode="wrap")
    return noise / noise.std()
