"""Run every stage, through the same code and configs as `c2r prepare`, `c2r fit` and `c2r generate`."""

import json
import math
import time
from functools import partial
from pathlib import Path
from typing import Any

from c2r.data.shards import read_index
from c2r.demo.comparison import compare
from c2r.demo.report import ROWS, write_report
from c2r.experiments import samples
from c2r.experiments.settings import stack
from c2r.experiments.workspace import Stages, Workspace
from c2r.files import shipped, write_json
from c2r.generation.pipeline import C2RPipeline
from c2r.models.bridge import Coarsener
from c2r.models.perceptual import Perceptual
from c2r.models.precision import best_device
from c2r.prepare.recipes import load_recipe

EXPORTS = {"decoder": "decoder", "bridge": "bridge", "prior": "prior", "adapter": "model"}
"""The folder that each training stage makes."""


def run_demo(output: Path, footage: Path | None = None, quick: bool = False) -> None:
    """Go from footage to `report.html`, or pick up a run that was interrupted."""
    settings = stack(shipped("configs/demo/full.yaml"), [shipped("configs/demo/quick.yaml")] * quick)
    Demo(output, footage, settings).complete()


class Demo(Workspace):
    """One run."""

    def __init__(self, output: Path, footage: Path | None, settings: Any) -> None:
        self.deadline = time.monotonic() + settings["time_limit"]
        super().__init__(output, footage, settings, "demo")

    def complete(self) -> None:
        """Do whatever is not done, and print the scores."""
        fit = self._fit
        models: Stages = {
            "decoder": (self.output / "decoder", partial(fit, "decoder", "pairs")),
            "bridge": (self.output / "bridge", partial(fit, "bridge", "pairs", "decoder")),
            "prior": (self.output / "prior", partial(fit, "prior", "clips")),
            "cache": (self.data / "cache", self._cache),
            "adapter": (self.output / "model", partial(fit, "adapter", "cache", "prior", "bridge")),
            "report": (self.output / "report.html", self._report),
        }
        self.run({**self.cutting("pairs", "clips", "held_out"), **models})
        metrics = json.loads((self.output / "metrics.json").read_bytes())
        for row, title in ROWS.items():
            print(f"{title:<40} PSNR {metrics[row]['psnr']:5.2f} dB   LPIPS {metrics[row]['lpips']:.3f}")
        print(f"Open {self.output / 'report.html'}")

    def _cache(self) -> None:
        paths = {"input": "data/clips", "output": "data/cache", "bridge": "bridge", "prior": "prior"}
        overrides = {key: str(self.output / path) for key, path in paths.items()}
        load_recipe([shipped("data_recipes/mini/cache.yaml")], overrides).run()

    def _fit(self, name: str, shards: str, *inputs: str) -> None:
        options = {f"model.{part}": str(self.output / part) for part in inputs}
        options["trainer.max_time"] = json.dumps({"seconds": self._time_allowed(name)})
        self.fit(name, self.data / shards, self.output / EXPORTS[name], options)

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
