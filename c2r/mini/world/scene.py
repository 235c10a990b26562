"""One numbered scene of the world, and a clip of it in each of its renderings."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from c2r.data.seeds import derive_seed
from c2r.data.shards import Split
from c2r.media.frames import Frames, Size
from c2r.mini.world.appearance import APPEARANCES, Appearance
from c2r.mini.world.blockouts import BLOCKOUTS, Viewport
from c2r.mini.world.finished import LIGHTS, finish
from c2r.mini.world.layout import Camera, Layout
from c2r.mini.world.solids import unit
from c2r.mini.world.tracing import Geometry

HELD_OUT_EVERY = 3
"""Outside the training split, every third scene has a combination that training never has."""


@dataclass(frozen=True)
class Scene:
    """Its layout, appearance and viewport are sampled independently, so none predicts another."""

    name: str
    layout: Layout
    appearance: Appearance
    caption: str
    viewport: Viewport

    @classmethod
    def numbered(cls, split: Split, number: int, seed: int = 0) -> Self:
        """The same arguments always give the same scene. Successive numbers go through the appearances in turn."""
        rng = np.random.default_rng(derive_seed("world", seed, split, number))
        turn, place = divmod(number, HELD_OUT_EVERY)
        is_held_out = split != "train" and place == 0
        choices = _shuffled(is_held_out, split)
        appearance = choices[(turn if is_held_out else number) % len(choices)]
        layout, viewport = Layout.random(rng), Viewport.random(rng)
        return cls(f"{split}-{seed}-{number}", layout, appearance, appearance.caption(rng), viewport)

    def from_another_camera(self) -> Self:
        """A reference from the scene's own camera would share its horizon, and teach a model to copy that."""
        camera = Camera.random(np.random.default_rng(derive_seed(self.name, "camera")))
        return replace(self, layout=replace(self.layout, camera=camera))


@cache
def _shuffled(is_held_out: bool, split: Split) -> list[Appearance]:
    chosen = (appearance for appearance in APPEARANCES if appearance.is_held_out == is_held_out)
    return sorted(chosen, key=lambda appearance: derive_seed(split, *appearance))


class Shot:
    """The frames of a scene from `start` seconds on. They are traced once, and can then be shaded in any way."""

    def __init__(self, scene: Scene, size: Size, num_frames: int, fps: float = 16, start: float = 0) -> None:
        self.scene, self.geometry = scene, Geometry(scene.layout, start + np.arange(num_frames) / fps, size)
        self._shadows: dict[tuple[float, ...], NDArray[np.bool_]] = {}
        self.size, self.num_frames, self.fps, self.start = size, num_frames, fps, start

    def shadows(self, light: str) -> NDArray[np.bool_]:
        """Tell which rays end in shadow."""
        if (direction := LIGHTS[light].direction) not in self._shadows:
            self._shadows[direction] = self.geometry.in_shadow(unit(direction))
        return self._shadows[direction]

    def without_shapes(self) -> "Shot":
        """Return the same view of the sky and the ground alone."""
        scene = replace(self.scene, layout=replace(self.scene.layout, shapes=[]))
        return Shot(scene, self.size, self.num_frames, self.fps, self.start)

    def finished(self, appearance: Appearance | None = None) -> Frames:
        """Render the finished video, by default in the scene's own appearance."""
        appearance = appearance or self.scene.appearance
        return finish(self.geometry, appearance, self.shadows(appearance.light))

    def blockout(self, look: str, viewport: Viewport | None = None) -> Frames:
        """Render a true blockout, by default as the scene's own viewport shows it."""
        return BLOCKOUTS[look](self.geometry, viewport or self.scene.viewport)
