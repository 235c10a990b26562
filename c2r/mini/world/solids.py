"""The kinds of shape, each within the cube from -1 to 1, and where rays meet them.

Points and directions have x, y and z on their first axis, and z is up.
"""

import itertools
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[np.float32]

NUM_SIDES = 14
"""Of a cylinder or a cone, which have facets as a modeller's do."""


def unit(vectors: ArrayLike) -> Array:
    """Scale vectors to length 1."""
    array = np.asarray(vectors, np.float32)
    return array / np.sqrt(dot(array, array))


def dot(first: Array, second: Array) -> Array:
    """Multiply vectors, broadcasting over all but the first axis."""
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


class Solid(Protocol):
    """What a ray tracer asks of a shape."""

    half_height: float

    def distance(self, origins: Array, directions: Array) -> Array:
        """Return how many times its direction each ray travels to its first hit, or infinity."""

    def normals(self, points: Array) -> Array:
        """Return outward directions, of any length, at (3, count) points of the surface."""


class Sphere:
    """Of radius 1."""

    half_height = 1.0

    def distance(self, origins: Array, directions: Array) -> Array:
        a, b = dot(directions, directions), dot(origins, directions)
        discriminant = b * b - a * (dot(origins, origins) - 1)
        near = (-b - np.sqrt(np.maximum(discriminant, 0))) / a
        return np.where((discriminant > 0) & (near > 0), near, np.inf)

    def normals(self, points: Array) -> Array:
        return points


class Polyhedron:
    """The points p with n · p ≤ d for each face (n, d)."""

    half_height = 1.0

    def __init__(self, faces: list[tuple[float, float, float, float]]) -> None:
        table = np.array(faces, np.float32)
        table /= np.linalg.norm(table[:, :3], axis=1, keepdims=True)
        self.outward, self.offsets = table[:, :3], table[:, 3]

    def distance(self, origins: Array, directions: Array) -> Array:
        shape = np.broadcast_shapes(origins.shape, directions.shape)[1:]
        near, far = np.zeros(shape, np.float32), np.full(shape, np.inf, np.float32)
        with np.errstate(divide="ignore", invalid="ignore"):
            for normal, offset in zip(self.outward, self.offsets, strict=True):
                speed = dot(normal, directions)
                crossing = (offset - dot(normal, origins)) / speed
                side = np.copysign(np.float32(np.inf), speed)  # a ray enters where it moves against the normal
                np.fmax(near, np.minimum(crossing, -side), out=near)
                np.fmin(far, np.maximum(crossing, -side), out=far)
        return np.where((near > 0) & (near < far), near, np.inf)

    def normals(self, points: Array) -> Array:
        heights = dot(self.outward.T[..., None], points) - self.offsets[:, None]  # BLAS's own threads would cost more
        return self.outward[heights.argmax(0)].T


class Ring:
    """A torus that lies flat. Rays find it by sphere tracing."""

    RADIUS, NUM_STEPS, TOLERANCE = 0.76, 12, 0.03
    half_height = 1 - RADIUS

    def distance(self, origins: Array, directions: Array) -> Array:
        length = np.sqrt(dot(directions, directions))
        travelled = np.maximum(-dot(origins, directions) / length - 1, 0) / length
        for _ in range(self.NUM_STEPS):
            offsets = self.normals(origins + travelled * directions)
            gap = np.sqrt(dot(offsets, offsets)) - self.half_height
            travelled += gap / length
        return np.where((gap < self.TOLERANCE) & (travelled > 0), travelled, np.inf)

    def normals(self, points: Array) -> Array:
        shrink = 1 - self.RADIUS / np.sqrt(points[0] ** 2 + points[1] ** 2 + 1e-9)
        return np.stack([points[0] * shrink, points[1] * shrink, points[2]])


def _prism(num_sides: int, taper: float) -> Polyhedron:
    """A solid on a regular base, whose top is narrower by the share `taper`."""
    angles = np.arange(num_sides) * 2 * np.pi / num_sides
    sides = [(np.cos(angle), np.sin(angle), taper / 2, 1 - taper / 2) for angle in angles]
    return Polyhedron([*sides, (0, 0, 1, 1), (0, 0, -1, 1)])


def _rock() -> Polyhedron:
    """A cube with its edges and corners cut off."""
    normals = [normal for normal in itertools.product((-1, 0, 1), repeat=3) if sum(map(abs, normal)) % 2]
    return Polyhedron([(x, y, z, (x * x + y * y + z * z) ** 0.5 * (1 - 0.1 * abs(x * y * z))) for x, y, z in normals])


SOLIDS: dict[str, Solid] = {
    "sphere": Sphere(),
    "box": _prism(4, taper=0),
    "cylinder": _prism(NUM_SIDES, taper=0),
    "cone": _prism(NUM_SIDES, taper=1),
    "pyramid": _prism(4, taper=1),
    "rock": _rock(),
    "ring": Ring(),
}
