"""The recipes that render the procedural world, which needs no footage."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from jsonargparse.typing import NonNegativeInt, PositiveFloat, PositiveInt

from c2r.data.samples import pack_clip, pack_pair
from c2r.data.shards import SPLITS, Sample, Split
from c2r.media.frames import encode_png
from c2r.mini.world.blockouts import BLOCKOUTS, Viewport
from c2r.mini.world.scene import Scene, Shot
from c2r.prepare.engine.jobs import Event, Packed, Plan, ShardJob, shard_size
from c2r.prepare.engine.recipe import Recipe
from c2r.prepare.pairs import describe_pairs
from c2r.prepare.recipes.clips import describe_clips


@dataclass(kw_only=True)
class WorldRecipe(Recipe):
    """One sample from each scene.

    Args:
        size: Width and height.
        train: Scenes to train on.
        val: Scenes for validation.
        test: Scenes for testing.
        seed: Decides the scenes.
    """

    size: tuple[PositiveInt, PositiveInt] = (96, 64)
    train: NonNegativeInt = 1000
    val: NonNegativeInt = 32
    test: NonNegativeInt = 0
    seed: int = 0

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Check the settings, and return those that go into the index."""

    @abstractmethod
    def pack(self, scene: Scene, origin: dict[str, Any]) -> Sample:
        """Render one sample."""

    def plan(self) -> Plan:
        size, jobs = shard_size(self.train + self.val + self.test), []
        for split in SPLITS:
            for numbers in itertools.batched(range(getattr(self, split)), size):
                jobs.append(ShardJob(split, len(numbers), partial(self._render, split, numbers)))
        return Plan(self.describe() | {"size": self.size}, jobs, inputs=None)

    def _render(self, split: Split, numbers: tuple[int, ...]) -> Iterator[Event]:
        for number in numbers:
            scene = Scene.numbered(split, number, self.seed)
            origin = {"source": scene.name, "scene": scene.name, "start": 0, "seed": self.seed, "number": number}
            yield Packed(scene.name, self.pack(scene, origin))


@dataclass(kw_only=True)
class WorldPairRecipe(WorldRecipe):
    """Stills: a finished frame and its blockouts, in one viewport style, since a bridge learns one style per look.

    Args:
        looks: Which blockouts to make.
    """

    looks: list[str] = field(default_factory=lambda: list(BLOCKOUTS))

    def describe(self) -> dict[str, Any]:
        return describe_pairs(self.looks, list(BLOCKOUTS))

    def pack(self, scene: Scene, origin: dict[str, Any]) -> Sample:
        shot = Shot(scene, self.size, num_frames=1)
        blockouts = {look: shot.blockout(look, Viewport())[0] for look in self.looks}
        return pack_pair(shot.finished()[0], blockouts, **origin)


@dataclass(kw_only=True)
class WorldClipRecipe(WorldRecipe):
    """Finished videos with their captions and, as a reference, another camera's view. They have no blockout.

    Args:
        num_frames: Frames in a clip.
        fps: Their rate.
        crf: H.264 quality; lower is better and larger.
    """

    num_frames: PositiveInt = 5
    fps: PositiveFloat = 16
    crf: int = 10

    def describe(self) -> dict[str, Any]:
        return describe_clips(self.size, self.fps, self.num_frames)

    def pack(self, scene: Scene, origin: dict[str, Any]) -> Sample:
        frames = Shot(scene, self.size, self.num_frames, self.fps).finished()
        [reference] = Shot(scene.from_another_camera(), self.size, 1).finished()
        return pack_clip(frames, self.fps, scene.caption, self.crf, **origin) | {"reference.png": encode_png(reference)}
