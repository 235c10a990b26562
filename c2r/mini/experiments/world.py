"""The procedural world as the material of a mini run."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from c2r.errors import UserError
from c2r.files import shipped
from c2r.media.frames import Frames, size_of
from c2r.mini.experiments.material import SIZE, HeldOutClip
from c2r.mini.world.appearance import APPEARANCES
from c2r.mini.world.blockouts import BLOCKOUTS
from c2r.mini.world.measures import Judge
from c2r.mini.world.scene import HELD_OUT_EVERY, Scene, Shot
from c2r.prepare.engine.config import load_recipe


class World:
    """A `Material`. Of the settings for pairs and clips, only `count` applies."""

    identity = "world"

    def __init__(self, settings: Any) -> None:
        self.settings = settings
        if recipe := settings["pairs"].get("recipe"):
            raise UserError(f"The recipe {recipe} makes pairs from footage; add --footage.")

    def prepare(self, kind: str, output: Path) -> None:
        overrides = {"output": str(output), "train": self.settings[kind]["count"]}
        load_recipe([shipped(f"data_recipes/world/{kind}.yaml")], overrides).run()

    def scenes(self) -> list[Scene]:
        """List the scenes that are scored."""
        settings = self.settings["world"]
        return [Scene.numbered(settings["split"], number) for number in range(settings["num_scenes"])]

    def held_out(self) -> Iterator[HeldOutClip]:
        """Each scene has one look. Seen and unseen combinations of appearance have each look equally often."""
        shape, looks = self.settings["held_out"], list(BLOCKOUTS)
        for number, scene in enumerate(self.scenes()):
            shot = Shot(scene, SIZE, shape["num_frames"], shape["fps"])
            look = looks[number // HELD_OUT_EVERY % len(looks)]
            unlike = [other for other in APPEARANCES if not set(other) & set(scene.appearance)]
            prompts = scene.appearance.prompt(), random.Random(number).choice(unlike).prompt()
            judge = Judge(shot)
            yield HeldOutClip(scene.name, *prompts, judge.true, {look: shot.blockout(look)}, judge)

    def caption(self, origin: dict[str, Any]) -> str:
        return _scene_of(origin).caption

    def true_coarse(self, real: Frames, origin: dict[str, Any], look: str) -> Frames:
        return Shot(_scene_of(origin), size_of(real[0]), len(real)).blockout(look)


def _scene_of(origin: dict[str, Any]) -> Scene:
    return Scene.numbered("train", origin["number"], origin["seed"])
