"""A resumable run: a folder in which shards and mini models are made, by the same code as `prepare` and `fit`."""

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

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from c2r.console import say
from c2r.errors import UserError, one_line
from c2r.files import STAGING, clear_leftovers, shipped, write_json
from c2r.mini.experiments.datasets import Dataset, Footage, World
from c2r.training.launch.launcher import launch, read_settings

OUTPUTS = (
    *("data", "logs", "decoder", "bridge", "bridges", "prior", "model"),
    *("scores", "metrics.json", "report.html"),
)
type Stages = dict[str, tuple[Path, Callable[[], None]]]
"""Each stage's output, and the function that writes it. Outputs are atomic: a stage is done if its output exists."""


def merge_settings(base: Path, overlays: Sequence[Path]) -> Any:
    """Merge the user's YAML files onto a shipped one. An overlay may only have top-level keys that `base` has."""
    settings: Any = OmegaConf.load(base)
    for path in overlays:
        try:
            layer: Any = OmegaConf.load(path)
            if unknown := [key for key in layer if key not in settings]:
                raise UserError(f"{path} sets `{unknown[0]}`; choose from {', '.join(settings)}.")
            settings = OmegaConf.merge(settings, layer)
        except (OmegaConfBaseException, yaml.YAMLError, TypeError, UnicodeDecodeError) as error:
            raise UserError(f"{path} does not fit {base.name}: {one_line(error)}") from error
    return OmegaConf.to_container(settings)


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
    for path, name in itertools.product(inputs, OUTPUTS):
        if path.resolve().is_relative_to((output / name).resolve()):
            raise UserError(f"{path} is inside {output / name}, which this {kind} writes; choose another --output.")
    marker, earlier = output / f"{kind}.json", None
    with suppress(OSError, ValueError):
        earlier = json.loads(marker.read_bytes())
    if not (isinstance(earlier, dict) and "settings" in earlier):
        if any(not path.name.startswith(STAGING) for path in output.glob("*")):
            raise UserError(f"{output} already exists; it is not a {kind}'s folder, so choose another --output.")
    elif earlier != request:
        aside = set_aside(output, [*OUTPUTS, marker.name])
        say(f"{output} held a run with other footage or settings, or of another release, which is now in {aside}.")
    clear_leftovers(output)
    write_json(marker, request)


class Workspace:
    """One run. `settings` are as in configs/demo/full.yaml. Without footage, it learns the procedural world."""

    kind = "run"

    def __init__(self, output: Path, footage: Path | None, settings: Any, pairs: str | None = None) -> None:
        """The overlays in configs/world/ or configs/footage/ are merged onto the mini configs."""
        self.output, self.settings, self.data = output, settings, output / "data"
        self.uses_world = not footage and not pairs
        self.dataset: Dataset = Footage(footage, settings) if footage else World(settings)
        inputs = [Path(path) for path in (footage, pairs) if path]
        request = {"settings": settings, "material": self.dataset.identity, "version": version("c2r")}
        take_over(output, self.kind, request, inputs)

    def data_stages(self, *kinds: str) -> Stages:
        """Return the stages that make any of `pairs` and `clips`."""
        return {kind: (self.data / kind, partial(self.dataset.prepare, kind, self.data / kind)) for kind in kinds}

    def run(self, stages: Stages, effort: Mapping[str, float] | None = None) -> None:
        """Run the unfinished stages. `effort` has their relative durations, from which the time left is estimated."""
        todo = {name: (effort or {}).get(name, 1) for name, (output, _) in stages.items() if not output.exists()}
        started, total = time.monotonic(), sum(todo.values())
        for number, (name, (output, make)) in enumerate(stages.items(), 1):
            left, remark = sum(todo.values()), ": already there" if output.exists() else ""
            if not remark and effort and left < total:
                seconds_left = (time.monotonic() - started) * left / (total - left)
                remark = f" (about {math.ceil(seconds_left / 60)} min left in all)"
            say(f"[{number}/{len(stages)}] {name}{remark}")
            if not output.exists():
                stage_started = time.monotonic()
                make()
                gc.collect()  # a Trainer and its module refer to each other
                say(f"  took {time.monotonic() - stage_started:.0f} s")
            todo.pop(name, None)

    def configs(self, kind: str, overlays: Sequence[Path] = ()) -> list[str]:
        """Return the arguments that select this kind's configs."""
        own = shipped("configs/world" if self.uses_world else "configs/footage").glob(f"{kind}.yaml")
        return [f"--config={path}" for path in (shipped(f"configs/{kind}/mini.yaml"), *own, *overlays)]

    def fit(
        self, kind: str, shards: str | Path, export: Path, options: Mapping[str, Any], overlays: Sequence[Path] = ()
    ) -> None:
        """Train a decoder, bridge, prior or adapter. The run's own settings for the kind win over `options`."""
        paths = {"data.path": shards, "model.export_dir": export, "trainer.default_root_dir": self.output / "logs"}
        launch(["fit", *self.configs(kind, overlays), *_arguments({**paths, **options, **self.settings[kind]})])

    def init_args(self, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the `init_args` of the model and of the data that `fit` would use."""
        config = read_settings([*self.configs(kind), *_arguments(self.settings[kind])])
        return config["model"]["init_args"], config["data"]["init_args"]

    def fit_prior(self, bridge: Path) -> None:
        """Train the prior. `bridge` is used if the config takes its layout hints from one."""
        options = {"model.hint.bridge": bridge} if self.init_args("prior")[0]["hint"]["bridge"] else {}
        self.fit("prior", self.data / "clips", self.output / "prior", options)


def _arguments(options: Mapping[str, Any]) -> list[str]:
    return [f"--{key}={'null' if value is None else value}" for key, value in options.items()]
