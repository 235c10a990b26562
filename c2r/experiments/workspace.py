"""A folder in which footage becomes shards and mini models, by the same code and configs as `prepare` and `fit`."""

import gc
import itertools
import json
import math
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from c2r.console import say
from c2r.experiments import samples
from c2r.experiments.scenes import choose_scenes
from c2r.files import STAGING, require_vacant, shipped, write_json
from c2r.media.reading import VIDEO_SUFFIXES
from c2r.prepare.recipes import load_recipe
from c2r.prepare.sources import find_sources
from c2r.training.launch import launch

PRODUCTS = (
    *("footage", "data", "logs", "decoder", "bridge", "bridges", "prior", "model"),
    *("scores", "metrics.json", "report.html"),
)
Stages = dict[str, tuple[Path, Callable[[], None]]]
"""Each stage's product, and what makes it. A product appears whole, so a stage is done exactly when it exists."""


def set_aside(folder: Path, names: Iterable[str]) -> Path | None:
    """Move those of these files that exist into a new subfolder, and return it."""
    if not (present := [name for name in names if (folder / name).exists()]):
        return None
    aside = next(path for n in itertools.count(1) if not (path := folder / f"earlier-{n}").exists())
    aside.mkdir()
    for name in present:
        (folder / name).rename(aside / name)
    return aside


def claim(output: Path, kind: str, request: dict[str, Any]) -> None:
    """Make `output` the folder of the run that `request` describes. Another run there is moved aside, not lost."""
    marker = output / f"{kind}.json"
    if not marker.is_file():
        require_vacant(output, f"it is not a {kind}'s folder, so choose another --output")
    elif json.loads(marker.read_bytes()) != request:
        aside = set_aside(output, [*PRODUCTS, marker.name])
        say(f"{output} held a run with other footage or settings, which is now in {aside}.")
    for leftover in [*output.glob(f"{STAGING}*"), *output.glob(f"*/{STAGING}*")]:  # of a killed run
        shutil.rmtree(leftover)
    write_json(marker, request)


class Workspace:
    """One run. `settings` are as in configs/demo/full.yaml."""

    def __init__(self, output: Path, footage: Path | None, settings: Any, kind: str = "run") -> None:
        self.output, self.settings, self.is_built_in = output, settings, footage is None
        self.footage, self.data = footage or output / "footage", output / "data"
        if footage is None:
            train = sorted({Path(name).stem for name in [*samples.PHOTOGRAPHS, *samples.SHOTS]} - {*samples.HELD_OUT})
            self.splits, files = {"train": train, "val": [], "test": samples.HELD_OUT}, None
        else:
            shown = settings["held_out"]
            self.splits = choose_scenes(footage, shown["num_frames"] / shown["fps"], settings["max_test_scenes"])
            files = [[s.name, s.path.stat().st_size, s.caption] for s in find_sources(footage, VIDEO_SUFFIXES)]
        claim(output, kind, {"settings": settings, "splits": self.splits, "footage": files})

    def cutting(self, *names: str) -> Stages:
        """Return the stages that make the footage, and then any of `pairs`, `clips` and `held_out`."""
        cuts = {name: (self.data / name, lambda name=name: self._cut(name)) for name in names}
        return {"footage": (self.footage, lambda: samples.write_samples(self.footage)), **cuts}

    def run(self, stages: Stages) -> None:
        """Do whatever is not done."""
        for number, (name, (product, make)) in enumerate(stages.items(), 1):
            say(f"[{number}/{len(stages)}] {name}{': already there' if product.exists() else ''}")
            if not product.exists():
                started = time.monotonic()
                make()
                gc.collect()  # a Trainer and its module refer to each other
                say(f"  took {time.monotonic() - started:.0f} s")

    def fit(
        self, kind: str, shards: str | Path, export: Path, options: Mapping[str, Any], overlays: Sequence[Path] = ()
    ) -> None:
        """Train by this kind's mini config. The run's own settings for the kind win over `options`."""
        paths = {"data.path": shards, "model.export_dir": export, "trainer.default_root_dir": self.output / "logs"}
        configs = [f"--config={path}" for path in (shipped(f"configs/{kind}/mini.yaml"), *overlays)]
        given = {**paths, **options, **self.settings[kind]}
        launch(["fit", *configs, *(f"--{key}={'null' if value is None else value}" for key, value in given.items())])

    def _cut(self, name: str) -> None:
        settings = dict(self.settings[name])
        if count := settings.pop("count", None):
            scenes = [source.scene for source in find_sources(self.footage, VIDEO_SUFFIXES)]
            settings["per_source"] = math.ceil(count / sum(scene in self.splits["train"] for scene in scenes))
        recipes = ("pairs-filters", "mini/pairs") if name == "pairs" else ("folder", "mini/clips")
        paths = {"input": str(self.footage), "output": str(self.data / name)}
        splits = ["test"] if name == "held_out" else ["train", "val"]
        configs = [shipped(f"data_recipes/{recipe}.yaml") for recipe in recipes]
        load_recipe(configs, {**settings, **paths, **self.splits, "splits": splits}).run()
