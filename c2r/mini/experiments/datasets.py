"""What a mini run trains and tests on: the user's footage, or the procedural world."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from c2r.console import say, say_once
from c2r.errors import UserError
from c2r.evaluation.fidelity import fidelity
from c2r.evaluation.reports.intervals import by_metric
from c2r.evaluation.reports.tables import Column
from c2r.evaluation.videos import Cut
from c2r.files import shipped
from c2r.generation.pipeline import C2RPipeline
from c2r.media.decoding.containers import VIDEO_SUFFIXES
from c2r.media.frames import Frames, size_of
from c2r.media.reader import probe
from c2r.metrics.perceptual import Perceptual
from c2r.mini.world.appearance import APPEARANCES
from c2r.mini.world.blockouts import BLOCKOUTS
from c2r.mini.world.measures import Judge
from c2r.mini.world.scene import HELD_OUT_EVERY, Scene, Shot
from c2r.prepare.editors.filters import LOOKS
from c2r.prepare.engine.config import load_recipe
from c2r.prepare.engine.stamps import content_hash
from c2r.prepare.footage.sources import Source, find_sources
from c2r.prepare.footage.splits import scene_rank

MAX_SCENES = 120
SIZE = (96, 64)
"""The width and height that the mini configs train at."""
UNCHANGED = "the coarse input, unchanged"
WORLD_COLUMNS = [Column("iou", "IoU ↑", 2), Column("colour", "colour obeyed ↑", 2)]


@dataclass(frozen=True)
class HeldOutClip:
    """A real clip that nothing was trained on, and its true coarse videos by look."""

    name: str
    caption: str
    wrong_caption: str
    real: Frames
    coarse: dict[str, Frames]
    judge: Judge | None = None
    """Metrics against ground-truth renders, which only the procedural world has."""

    def scores(self, video: Frames, perceptual: Perceptual) -> dict[str, float]:
        """Compare a video with the real one, by every metric that the dataset supports."""
        return fidelity(video, self.real, perceptual) | (self.judge.scores(video) if self.judge else {})


def mean_scores(scores: Iterable[dict[str, float]]) -> dict[str, float]:
    """Average each metric over the clips that have it."""
    return {metric: fmean(values) for metric, values in by_metric(scores).items()}


def score_by_clip(
    pipeline: C2RPipeline | None, clips: Sequence[HeldOutClip], perceptual: Perceptual, columns: Sequence[Column]
) -> dict[str, list[float]]:
    """Return each metric for each clip, as its mean over the clip's looks. With no pipeline, score the input."""
    scores = []
    for seed, clip in enumerate(clips):
        videos = (pipeline(one, clip.caption, seed=seed).frames if pipeline else one for one in clip.coarse.values())
        scores.append(mean_scores(clip.scores(video, perceptual) for video in videos))
    return {column.key: [clip[column.key] for clip in scores] for column in columns}


class Footage:
    """Videos whose coarse versions come from image filters. `identity` changes if their content does."""

    def __init__(self, folder: Path, settings: Any) -> None:
        self.folder, self.settings, held_out = folder, settings, settings["held_out"]
        self.cut = Cut(SIZE, held_out["num_frames"], held_out["fps"])
        self.splits = choose_scenes(folder, self.cut.num_frames / self.cut.fps, settings["max_test_scenes"])
        self.sources = find_sources(folder, VIDEO_SUFFIXES)
        files = [[source.name, content_hash(source.path), source.caption] for source in self.sources]
        self.identity = {"splits": self.splits, "files": files}

    def prepare(self, kind: str, output: Path) -> None:
        """Write the shards of `pairs` or of `clips`."""
        settings = dict(self.settings[kind])
        if count := settings.pop("count", None):
            settings["per_source"] = math.ceil(count / sum(one.scene in self.splits["train"] for one in self.sources))
        recipes = ("pairs-filters", "mini/pairs") if kind == "pairs" else ("folder", "mini/clips")
        paths = {"input": str(self.folder), "output": str(output)}
        configs = [shipped(f"data_recipes/{recipe}.yaml") for recipe in recipes]
        load_recipe(configs, {**settings, **paths, **self.splits, "splits": ["train", "val"]}).run()

    def held_out(self) -> Iterator[HeldOutClip]:
        """Yield the start of each test scene's longest video, in every look."""
        groups = ([source for source in self.sources if source.scene == scene] for scene in self.splits["test"])
        sources = [max(group, key=_seconds) for group in groups]
        for number, source in enumerate(sources):
            real, other = self.cut.read(source.path), sources[number - 1]
            coarse = {name: look.video(real) for name, look in LOOKS.items()}
            yield HeldOutClip(source.scene, source.caption, other.caption, real, coarse)

    def caption(self, origin: dict[str, Any]) -> str:
        """Return the caption of a training pair, given its sample's `json`."""
        return next(source.caption for source in self.sources if source.scene == origin["scene"])

    def true_coarse(self, real: Frames, origin: dict[str, Any], look: str) -> Frames:
        """Return the true coarse video of a training clip, which only the study's oracle may train on."""
        return LOOKS[look].video(real)


def _seconds(source: Source) -> float:
    """Return the duration, or 0 for an unreadable video."""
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


class World:
    """The procedural world, with the methods of `Footage`. Of the data settings, only `count` applies."""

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
        """Each scene has one look."""
        shape = self.settings["held_out"]
        for number, scene in enumerate(self.scenes()):
            shot = Shot(scene, SIZE, shape["num_frames"], shape["fps"])
            look = blockout_look(number)
            opposites = [other for other in APPEARANCES if not set(other) & set(scene.appearance)]
            prompts = scene.appearance.prompt(), random.Random(number).choice(opposites).prompt()
            judge = Judge(shot)
            yield HeldOutClip(scene.name, *prompts, judge.true, {look: shot.blockout(look)}, judge)

    def caption(self, origin: dict[str, Any]) -> str:
        return _scene_of(origin).caption

    def true_coarse(self, real: Frames, origin: dict[str, Any], look: str) -> Frames:
        return Shot(_scene_of(origin), size_of(real[0]), len(real)).blockout(look)


def blockout_look(number: int) -> str:
    """Choose a held-out scene's look. Looks are balanced within the seen and the unseen appearances."""
    return list(BLOCKOUTS)[number // HELD_OUT_EVERY % len(BLOCKOUTS)]


def _scene_of(origin: dict[str, Any]) -> Scene:
    return Scene.numbered("train", origin["number"], origin["seed"])


type Dataset = Footage | World
