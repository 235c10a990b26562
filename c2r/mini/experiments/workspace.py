"""A folder in which shards and mini models are made, by the same code and configs as `prepare` and `fit`."""

import gc
import itertools
import json
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from c2r.console import say
from c2r.errors import UserError
from c2r.files import STAGING, clear_leftovers, shipped, write_json
from c2r.mini.experiments.footage import Footage
from c2r.mini.experiments.material import Material
from c2r.mini.experiments.world import World
from c2r.training.launch.launcher import launch, read_settings

PRODUCTS = (
    *("data", "logs", "decoder", "bridge", "bridges", "prior", "model"),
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


def take_over(output: Path, kind: str, request: dict[str, Any], inputs: Iterable[Path] = ()) -> None:
    """Make `output` the folder of the run that `request` describes. Another run there is moved aside, not lost."""
    for path, name in itertools.product(inputs, PRODUCTS):
        if path.resolve().is_relative_to((output / name).resolve()):
            raise UserError(f"{path} is inside {output / name}, which this {kind} writes; choose another --output.")
    marker, earlier = output / f"{kind}.json", None
    with suppress(OSError, ValueError):
        earlier = json.loads(marker.read_bytes())
    if not (isinstance(earlier, dict) and "settings" in earlier):
        if any(not path.name.startswith(STAGING) for path in output.glob("*")):
            raise UserError(f"{output} already exists; it is not a {kind}'s folder, so choose another --output.")
    elif earlier != request:
        aside = set_aside(output, [*PRODUCTS, marker.name])
        say(f"{output} held a run with other footage or settings, or of another release, which is now in {aside}.")
    clear_leftovers(output)
    write_json(marker, request)


class Workspace:
    """One run. `settings` are as in configs/demo/full.yaml. Without footage, it learns the procedural world."""

    def __init__(
        self, output: Path, footage: Path | None, settings: Any, kind: str = "run", pairs: str | None = None
    ) -> None:
        """The overlays in configs/world/ or configs/footage/ are stacked on the mini configs."""
        self.output, self.settings, self.data = output, settings, output / "data"
        self.learns_world = not footage and not pairs
        self.material: Material = Footage(footage, settings) if footage else World(settings)
        inputs = [Path(path) for path in (footage, pairs) if path]
        request = {"settings": settings, "material": self.material.identity, "version": version("c2r")}
        take_over(output, kind, request, inputs)

    def preparing(self, *kinds: str) -> Stages:
        """Return the stages that make any of `pairs` and `clips`."""
        return {kind: (self.data / kind, partial(self.material.prepare, kind, self.data / kind)) for kind in kinds}

    def run(self, stages: Stages, effort: Mapping[str, float] | None = None) -> None:
        """Do whatever is not done. `effort` is about how long each stage takes, in any unit, to tell the time left."""
        todo = {name: (effort or {}).get(name, 1) for name, (product, _) in stages.items() if not product.exists()}
        started, total = time.monotonic(), sum(todo.values())
        for number, (name, (product, make)) in enumerate(stages.items(), 1):
            left, remark = sum(todo.values()), ": already there" if product.exists() else ""
            if not remark and effort and left < total:
                remark = (
                    f" (about {math.ceil((time.monotonic() - started) * left / (total - left) / 60)} min left in all)"
                )
            say(f"[{number}/{len(stages)}] {name}{remark}")
            if not product.exists():
                stage_started = time.monotonic()
                make()
                gc.collect()  # a Trainer and its module refer to each other
                say(f"  took {time.monotonic() - stage_started:.0f} s")
            todo.pop(name, None)

    def configs(self, kind: str, overlays: Sequence[Path] = ()) -> list[str]:
        """Return the arguments that stack this kind's configs."""
        own = shipped("configs/world" if self.learns_world else "configs/footage").glob(f"{kind}.yaml")
        return [f"--config={path}" for path in (shipped(f"configs/{kind}/mini.yaml"), *own, *overlays)]

    def fit(
        self, kind: str, shards: str | Path, export: Path, options: Mapping[str, Any], overlays: Sequence[Path] = ()
    ) -> None:
        """Train by this kind's configs. The run's own settings for the kind win over `options`."""
        paths = {"data.path": shards, "model.export_dir": export, "trainer.default_root_dir": self.output / "logs"}
        launch(["fit", *self.configs(kind, overlays), *_arguments({**paths, **options, **self.settings[kind]})])

    def stacked(self, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the `init_args` of the model and of the data that `fit` would use."""
        config = read_settings([*self.configs(kind), *_arguments(self.settings[kind])])
        return config["model"]["init_args"], config["data"]["init_args"]

    def fit_prior(self, bridge: Path) -> None:
        """Train the prior. If its hint comes from a bridge, this is the one."""
        options = {"model.hint.bridge": bridge} if self.stacked("prior")[0]["hint"]["bridge"] else {}
        self.fit("prior", self.data / "clips", self.output / "prior", options)


def _arguments(options: Mapping[str, Any]) -> list[str]:
    return [f"--{key}={'null' if value is None else value}" for key, value in options.items()]
