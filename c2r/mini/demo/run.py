"""Run every stage, through the same code and configs as `c2r prepare`, `c2r fit` and `c2r generate`."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from c2r.data.shards import read_index
from c2r.exports.bridge import load_bridge
from c2r.files import claimed, shipped, write_json
from c2r.generation.pipeline import C2RPipeline
from c2r.metrics.perceptual import Perceptual
from c2r.mini.demo.comparison import compare
from c2r.mini.demo.report import write_report
from c2r.mini.demo.seeds import try_seeds
from c2r.mini.demo.showcase import showcase
from c2r.mini.demo.verdict import ROWS, findings
from c2r.mini.experiments.settings import stack
from c2r.mini.experiments.workspace import Stages, Workspace
from c2r.mini.experiments.world import World
from c2r.prepare.engine.config import load_recipe
from c2r.runtime.precision import best_device

EXPORTS = {"decoder": "decoder", "bridge": "bridge", "prior": "prior", "adapter": "model"}
"""The folder that each training stage makes."""
EFFORT = {"pairs": 2, "clips": 4, "decoder": 2, "bridge": 10, "prior": 32, "cache": 11, "adapter": 27, "report": 12}
"""About each stage's share of the time."""


def run_demo(output: Path, footage: Path | None = None, quick: bool = False) -> None:
    """Go from nothing, or from footage, to `report.html`, or pick up a run that was interrupted."""
    settings = stack(shipped("configs/demo/full.yaml"), [shipped("configs/demo/quick.yaml")] * quick)
    with claimed(output / "report.html"):
        Demo(output, footage, settings).complete()


class Demo(Workspace):
    """One run."""

    def __init__(self, output: Path, footage: Path | None, settings: Any) -> None:
        super().__init__(output, footage, settings, "demo")

    def complete(self) -> None:
        """Do whatever is not done, and print the scores."""
        fit = self._fit
        models: Stages = {
            "decoder": (self.output / "decoder", partial(fit, "decoder", "pairs")),
            "bridge": (self.output / "bridge", partial(fit, "bridge", "pairs", "decoder")),
            "prior": (self.output / "prior", partial(self.fit_prior, self.output / "bridge")),
            "cache": (self.data / "cache", self._cache),
            "adapter": (self.output / "model", partial(fit, "adapter", "cache", "prior", "bridge")),
            "report": (self.output / "report.html", self._report),
        }
        self.run(self.preparing("pairs", "clips") | models, EFFORT)
        metrics = json.loads((self.output / "metrics.json").read_bytes())
        for row, (title, _) in ROWS.items():
            print(f"{title:<20} PSNR {metrics[row]['psnr']:5.2f} dB   LPIPS {metrics[row]['lpips']:.3f}")
        for finding in findings(metrics):
            print(finding.headline, finding.evidence)
        print(f"Open {self.output / 'report.html'}")

    def _cache(self) -> None:
        paths = {"input": "data/clips", "output": "data/cache", "bridge": "bridge", "prior": "prior"}
        overrides, adapter = {key: str(self.output / path) for key, path in paths.items()}, self.stacked("adapter")[0]
        overrides |= {key: adapter[key] for key in ("text_length", "augmentation")}
        load_recipe([shipped("data_recipes/mini/cache.yaml")], overrides).run()

    def _fit(self, name: str, shards: str, *inputs: str) -> None:
        options = {f"model.{part}": str(self.output / part) for part in inputs}
        self.fit(name, self.data / shards, self.output / EXPORTS[name], options)

    def _report(self) -> None:
        device, clips = best_device(), list(self.material.held_out())
        pipeline = C2RPipeline.from_pretrained(self.output / "model")
        generated, metrics = compare(clips, pipeline, Perceptual().to(device))
        if isinstance(self.material, World):
            seeds = self.settings["seeds"]
            scenes = self.material.scenes()[: seeds["num_scenes"]]
            metrics["no_colour"] = try_seeds(pipeline, scenes, seeds["num_seeds"], seeds["num_frames"])
        write_json(self.output / "metrics.json", metrics)
        write_report(
            self.output / "report.html",
            showcase(pipeline, clips),
            clips,
            generated,
            load_bridge(self.output / "bridge").to(device),
            {name: self.output / "logs" / name for name in EXPORTS},
            metrics=metrics,
            splits=read_index(self.data / "clips", "clips")["scenes"],
            fps=pipeline.fps,
        )
