"""Survey the footage without decoding it: which scenes to hold out, and how many samples the rest will give."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from c2r.prepare.engine.config import load_recipe
from c2r.prepare.engine.jobs import Plan
from c2r.prepare.engine.stamps import short_hash
from c2r.prepare.footage.splits import scene_rank
from c2r.workflow.scales import HeldOut


def hold_out(num_clips: Mapping[str, int], settings: HeldOut) -> dict[str, list[str]]:
    """Choose the `test` and `val` scenes, given each scene's number of clips. With few scenes there may be none."""
    splits: dict[str, list[str]] = {"test": [], "val": []}
    total, held = sum(num_clips.values()), Counter[str]()
    for scene in sorted(num_clips, key=scene_rank):
        split = next((split for split in splits if held[split] < settings.share * total), None)
        if split and held.total() + num_clips[scene] <= settings.max_share * total:
            splits[split].append(scene)
            held[split] += num_clips[scene]
    return splits


@dataclass
class DataRecipe:
    """A recipe for pairs or clips, as the run will give it to `prepare`."""

    configs: Sequence[Path]
    overrides: dict[str, Any]

    def load(self, **defaults: Any) -> Any:
        """Build the recipe. A fresh one is built for each use, since one that has run holds its models."""
        return load_recipe(self.configs, defaults | self.overrides)


@dataclass
class Survey:
    """What one recipe will make of the footage."""

    splits: dict[str, list[str]]
    plan: Plan
    request: dict[str, Any]
    """All that decides the shards."""

    @classmethod
    def of(cls, recipe: DataRecipe, held_out: Mapping[str, list[str]]) -> Self:
        """Hold out these scenes. To a recipe for pairs, each image in a held-out folder of frames is a scene too."""
        scenes = sorted({source.scene for source in recipe.load().find().sources})
        splits = {}
        for split, held in held_out.items():
            folders = tuple(f"{scene}/" for scene in held)
            splits[split] = [scene for scene in scenes if f"{scene}/".startswith(folders)]
        loaded = recipe.load(**splits)
        plan = loaded.plan()
        settings = {key: value for key, value in loaded.settings().items() if key not in splits}
        return cls(splits, plan, {"footage": short_hash(plan.inputs), **settings, "held_out": splits})

    def count(self, split: str | None = None) -> int:
        """Count the samples of a split or of all, before black, frozen and duplicate ones are dropped."""
        return sum(job.expected for job in self.plan.jobs if split in (None, job.split))


def clips_by_scene(clips: DataRecipe) -> Counter[str]:
    """Count the clips that each scene gives."""
    recipe, counts = clips.load(val=0, test=0), Counter[str]()
    recipe.plan()
    for selection in recipe.selections:
        counts[selection.source.scene] += len(selection.starts)
    return counts
