"""Shade traced geometry as a modeller's viewport would. None of the finished video's colours or shadows are in it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from c2r.media.frames import Frames
from c2r.mini.world.solids import Array, dot, unit
from c2r.mini.world.tracing import FIRST_SHAPE, SKY, Geometry, per_frame

MAX_SURFACES = 8
CREASE = 0.8
"""Ink is drawn where the cosine between neighbouring normals is below this."""


@dataclass(frozen=True)
class Viewport:
    """How a viewport is set up. The defaults are the one style in which image pairs are rendered.

    Args:
        key: Where the key light is, to the right of, ahead of and above the camera, which it moves with.
        ambient: The share of the light that comes from all around.
        greys: Of the background, the ground and the shapes, in clay.
        colours: Of the background, the ground and each shape, in flat colours.
    """

    key: tuple[float, ...] = (-0.3, -0.7, 0.65)
    ambient: float = 0.3
    greys: tuple[float, ...] = (0.2, 0.8, 0.8)
    colours: tuple[tuple[float, ...], ...] = ((0.15, 0.25, 0.7), (0.3, 0.75, 0.3), *[(0.95, 0.35, 0.4)] * 6)

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        """Sample settings, to imitate the variety of users' viewports."""
        key = (rng.uniform(-0.6, 0.2), -0.7, rng.uniform(0.45, 0.85))
        clay = rng.uniform(0.6, 0.95)
        background = rng.uniform(0.1, 0.3) if rng.random() < 0.75 else rng.uniform(0.85, 1)
        colours = rng.uniform(0.1, 1, (MAX_SURFACES, 3))
        greys = (background, clay * rng.uniform(0.75, 1), clay)
        return cls(key, rng.uniform(0.2, 0.45), greys, tuple(map(tuple, colours.tolist())))

    def shading(self, geometry: Geometry) -> Array:
        """Return how brightly each ray's surface is lit, from 0 to 1. The background is not shaded."""
        key = per_frame(geometry.axes @ unit(self.key))
        lit = self.ambient + (1 - self.ambient) * np.maximum(0.2 + 0.8 * dot(key, geometry.normals), 0)
        return np.maximum(lit, geometry.surfaces == SKY)


def clay(geometry: Geometry, viewport: Viewport) -> Frames:
    """Grey shapes on grey ground."""
    grey = np.float32(viewport.greys)[np.minimum(geometry.surfaces, FIRST_SHAPE)] * viewport.shading(geometry)
    return geometry.frames(np.stack([grey] * 3))


def flat_colours(geometry: Geometry, viewport: Viewport) -> Frames:
    """An arbitrary colour for each object, faintly shaded."""
    colours = np.array(viewport.colours, np.float32).T[:, geometry.surfaces]
    return geometry.frames(colours * (0.4 + 0.6 * viewport.shading(geometry)))


def outlines(geometry: Geometry, viewport: Viewport) -> Frames:
    """Ink along silhouettes and creases, on pale shading."""
    surfaces, normals, is_inked = geometry.surfaces, geometry.normals, np.zeros(geometry.depth.shape, bool)
    for one, next_one in ((np.s_[..., :-1], np.s_[..., 1:]), (np.s_[..., :-1, :], np.s_[..., 1:, :])):
        is_edge = (surfaces[one] != surfaces[next_one]) | (dot(normals[one], normals[next_one]) < CREASE)
        is_inked[one] |= is_edge
        is_inked[next_one] |= is_edge
    paper = (0.5 + 0.5 * viewport.greys[FIRST_SHAPE]) * (0.55 + 0.45 * viewport.shading(geometry))
    return geometry.frames(np.stack([paper * (1 - 0.8 * is_inked.astype(np.float32))] * 3))


BLOCKOUTS: dict[str, Callable[[Geometry, Viewport], Frames]] = {
    "clay": clay,
    "flat": flat_colours,
    "outlines": outlines,
}
