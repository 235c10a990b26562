"""Run every stage, through the same code and configs as `c2r prepare`, `c2r fit` and `c2r generate`."""

import gc
import json
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from c2r.console import say
from c2r.data.shards import read_index
from c2r.demo import samples
from c2r.demo.comparison import compare
from c2r.demo.report import ROWS, write_report
from c2r.demo.scenes import choose_scenes
from c2r.demo.workspace import claim
from c2r.files import shipped, write_json
from c2r.generation.pipeline import C2RPipeline
from c2r.media.reading import VIDEO_SUFFIXES
from c2r.models.bridge import Coarsener
from c2r.models.perceptual import Perceptual
from c2r.models.precision import best_device
from c2r.prepare.recipes import load_recipe
from c2r.prepare.sources import find_sources
from c2r.training.launch import launch

EXPORTS = {"decoder": "decoder", "bridge": "bridge", "prior": "prior", "adapter": "model"}
"""The folder that each training stage makes."""


def run_demo(output: Path, footage: Path | None = None, quick: bool = False) -> None:
    """Go from footage to `report.html`, or pick up a run that was interrupted."""
    layers = [OmegaConf.load(shipped(f"configs/demo/{name}.yaml")) for name in ["full", "quick"][: 1 + quick]]
    Demo(output, footage, OmegaConf.to_container(OmegaConf.merge(*layers))).run()


class Demo:
    """One run. Each stage's product appears whole, so a stage is done exactly when its product exists."""

    def __init__(self, output: Path, footage: Path | None, settings: Any) -> None:
        self.output, self.settings, self.is_built_in = output, settings, footage is None
        self.footage = footage or output / "footage"
        self.deadline = time.monotonic() + settings["time_limit"]
        if footage is None:
            train = sorted({Path(name).stem for name in [*samples.PHOTOGRAPHS, *samples.SHOTS]} - {*samples.HELD_OUT})
            self.splits, files = {"train": train, "val": [], "test": samples.HELD_OUT}, None
        else:
            shown = settings["held_out"]
            self.splits = choose_scenes(footage, shown["num_frames"] / shown["fps"], settings["max_test_scenes"])
            files = [[s.name, s.path.stat().st_size, s.caption] for s in find_sources(footage, VIDEO_SUFFIXES)]
        claim(output, {"settings": settings, "splits": self.splits, "footage": files})

    def run(self) -> None:
        """Do whatever is not done."""
        data, fit = self.output / "data", self._fit
        stages: dict[str, tuple[Path, Callable[[], None]]] = {
            "footage": (self.footage, partial(samples.write_samples, self.footage)),
            "pairs": (
                data / "pairs",
                partial(self._cut, "pairs", "pairs-filters", "pairs", ["train", "val"]),
            ),
            "clips": (data / "clips", partial(self._cut, "clips", "folder", "clips", ["train", "val"])),
            "held_out": (data / "held_out", partial(self._cut, "held_out", "folder", "clips", ["test"])),
            "decoder": (self.output / "decoder", partial(fit, "decoder", "pairs")),
            "bridge": (self.output / "bridge", partial(fit, "bridge", "pairs", "decoder")),
            "prior": (self.output / "prior", partial(fit, "prior", "clips")),
            "cache": (data / "cache", self._cache),
            "adapter": (self.output / "model", partial(fit, "adapter", "cache", "prior", "bridge")),
            "report": (self.output / "report.html", self._report),
        }
        for number, (name, (product, make)) in enumerate(stages.items(), 1):
            say(f"[{number}/{len(stages)}] {name}{': already there' if product.exists() else ''}")
            if not product.exists():
                started = time.monotonic()
                make()
                gc.collect()  # a Trainer and its module refer to each other
                say(f"  took {time.monotonic() - started:.0f} s")
        metrics = json.loads((self.output / "metrics.json").read_bytes())
        for row, title in ROWS.items():
            print(f"{title:<40} PSNR {metrics[row]['psnr']:5.2f} dB   LPIPS {metrics[row]['lpips']:.3f}")
        print(f"Open {self.output / 'report.html'}")

    def _cut(self, name: str, recipe: str, overlay: str, splits: list[str]) -> None:
        settings = dict(self.settings[name])
        if count := settings.pop("count", None):
            scenes = [source.scene for source in find_sources(self.footage, VIDEO_SUFFIXES)]
            settings["per_source"] = math.ceil(count / sum(scene in self.splits["train"] for scene in scenes))
        paths = {"input": str(self.footage), "output": str(self.output / "data" / name)}
        configs = [shipped(f"data_recipes/{recipe}.yaml"), shipped(f"data_recipes/mini/{overlay}.yaml")]
        load_recipe(configs, {**settings, **paths, **self.splits, "splits": splits}).run()

    def _cache(self) -> None:
        paths = {"input": "data/clips", "output": "data/cache", "bridge": "bridge", "prior": "prior"}
        overrides = {key: str(self.output / path) for key, path in paths.items()}
        load_recipe([shipped("data_recipes/mini/cache.yaml")], overrides).run()

    def _fit(self, name: str, shards: str, *inputs: str) -> None:
        options = {
            "config": shipped(f"configs/{name}/mini.yaml"),
            "data.path": self.output / "data" / shards,
            "model.export_dir": self.output / EXPORTS[name],
            **{f"model.{part}": self.output / part for part in inputs},
            "trainer.default_root_dir": self.output / "logs",
            "trainer.max_time": json.dumps({"seconds": self._time_allowed(name)}),
            **self.settings[name],
        }
        launch(["fit", *(f"--{key}={value}" for key, value in options.items())])

    def _time_allowed(self, name: str) -> int:
        """Give a stage its share of the time left, so that a slow machine trains less and still ends on time."""
        shares = self.settings["time_shares"]
        ahead = list(shares.values())[list(shares).index(name) :]
        return math.ceil(max(shares[name] / 3, (self.deadline - time.monotonic()) * shares[name] / sum(ahead)))

    def _report(self) -> None:
        device = best_device()
        pipeline = C2RPipeline.from_pretrained(self.output / "model")
        coarsener = Coarsener.load(self.output / "bridge").to(device)
        scenes, metrics = compare(self.output / "data/held_out", pipeline, coarsener, Perceptual().to(device))
        write_json(self.output / "metrics.json", metrics)
        trained = read_index(self.output / "data/clips", "clips")["scenes"]
        write_report(
            self.output / "report.html",
            scenes,
            pipeline.fps,
            {name: self.output / "logs" / name for name in EXPORTS},
            metrics=metrics,
            splits=trained | {"test": self.splits["test"]},
            provenance=samples.CREDIT
            if self.is_built_in
            else "Each video file is taken to be a scene of its own, unless metadata.csv has a scene column.",
        )
