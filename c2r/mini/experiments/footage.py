"""The user's footage as the material of a mini run. Image filters make its coarse videos."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from c2r.console import say, say_once
from c2r.errors import UserError
from c2r.evaluation.videos import Cut
from c2r.files import shipped
from c2r.media.decoding.containers import VIDEO_SUFFIXES
from c2r.media.frames import Frames
from c2r.media.reader import probe
from c2r.mini.experiments.material import SIZE, HeldOutClip
from c2r.prepare.editors.filters import LOOKS
from c2r.prepare.engine.config import load_recipe
from c2r.prepare.engine.stamps import content_hash
from c2r.prepare.footage.sources import Source, find_sources
from c2r.prepare.footage.splits import scene_rank

MAX_SCENES = 120


class Footage:
    """A `Material`, of which whole scenes are held out."""

    def __init__(self, folder: Path, settings: Any) -> None:
        self.folder, self.settings, shown = folder, settings, settings["held_out"]
        self.cut = Cut(SIZE, shown["num_frames"], shown["fps"])
        self.splits = choose_scenes(folder, self.cut.num_frames / self.cut.fps, settings["max_test_scenes"])
        self.sources = find_sources(folder, VIDEO_SUFFIXES)
        files = [[source.name, content_hash(source.path), source.caption] for source in self.sources]
        self.identity = {"splits": self.splits, "files": files}

    def prepare(self, kind: str, output: Path) -> None:
        settings = dict(self.settings[kind])
        if count := settings.pop("count", None):
            settings["per_source"] = math.ceil(count / sum(one.scene in self.splits["train"] for one in self.sources))
        recipes = ("pairs-filters", "mini/pairs") if kind == "pairs" else ("folder", "mini/clips")
        paths = {"input": str(self.folder), "output": str(output)}
        configs = [shipped(f"data_recipes/{recipe}.yaml") for recipe in recipes]
        load_recipe(configs, {**settings, **paths, **self.splits, "splits": ["train", "val"]}).run()

    def held_out(self) -> Iterator[HeldOutClip]:
        """Each is the start of its scene's longest video, in every look."""
        sources = [self._longest(scene) for scene in self.splits["test"]]
        for number, source in enumerate(sources):
            real, other = self.cut.of(source.path), sources[number - 1]
            coarse = {name: look.video(real) for name, look in LOOKS.items()}
            yield HeldOutClip(source.scene, source.caption, other.caption, real, coarse)

    def caption(self, origin: dict[str, Any]) -> str:
        return next(source.caption for source in self.sources if source.scene == origin["scene"])

    def true_coarse(self, real: Frames, origin: dict[str, Any], look: str) -> Frames:
        return LOOKS[look].video(real)

    def _longest(self, scene: str) -> Source:
        return max((one for one in self.sources if one.scene == scene), key=_seconds)


def _seconds(source: Source) -> float:
    """An unreadable video has none."""
    try:
        return float(probe(source.path).duration)
    except UserError as error:
        say_once(f"Skipped: {error}")
        return 0


def choose_scenes(footage: Path, seconds: float, max_test: int) -> dict[str, list[str]]:
    """Return the `train`, `val` and `test` scenes. Held-out ones have a video of at least `seconds`."""
    longest: dict[str, float] = {}
    for source in sorted(find_sources(footage, VIDEO_SUFFIXES), key=lambda source: scene_rank(source.scene)):
        if len(longest) == MAX_SCENES and source.scene not in longest:
            say(f"Using {MAX_SCENES} of the scenes in {footage}, which is as many as a mini model can learn from.")
            break
        if duration := _seconds(source):
            longest[source.scene] = max(longest.get(source.scene, 0), duration)
    eligible = [scene for scene, duration in longest.items() if duration >= seconds]
    if len(longest) < 3 or len(eligible) < 2:
        raise UserError(
            f"{footage} has {len(longest)} scenes, {len(eligible)} of them {seconds:.2f} s or longer; "
            "a mini run needs at least 3, with 2 that long to hold out."
        )
    test = eligible[: min(max_test, max(2, len(longest) // 6))]
    val = [scene for scene in reversed(eligible) if scene not in test][: min(8, len(longest) // 9)]
    return {"train": sorted(set(longest) - {*val, *test}), "val": sorted(val), "test": sorted(test)}
