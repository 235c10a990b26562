"""Run every stage, through the same code and configs as `c2r prepare`, `c2r fit` and `c2r generate`."""

import json
from functools import partial
from pathlib import Path

from c2r.files import claimed, shipped
from c2r.mini.demo.report import write_report
from c2r.mini.demo.verdict import ROWS, findings
from c2r.mini.experiments.workspace import Stages, Workspace, merge_settings
from c2r.prepare.engine.config import load_recipe

EXPORTS = {"decoder": "decoder", "bridge": "bridge", "prior": "prior", "adapter": "model"}
"""The folder that each training stage makes."""
TIME_SHARES = {
    "pairs": 1,
    "clips": 3,
    "decoder": 2,
    "bridge": 10,
    "prior": 26,
    "cache": 9,
    "adapter": 31,
    "report": 18,
}
"""Each stage's approximate share of the run time, in percent."""


def run_demo(output: Path, footage: Path | None = None, quick: bool = False) -> None:
    """Go from nothing, or from footage, to `report.html`, or resume an interrupted run."""
    settings = merge_settings(shipped("configs/demo/full.yaml"), [shipped("configs/demo/quick.yaml")] * quick)
    with claimed(output / "report.html"):
        Demo(output, footage, settings).complete()


class Demo(Workspace):
    """One run of the demo."""

    kind = "demo"

    def complete(self) -> None:
        """Run the unfinished stages, and print the scores."""
        models: Stages = {
            "decoder": (self.output / "decoder", partial(self._fit, "decoder", "pairs")),
            "bridge": (self.output / "bridge", partial(self._fit, "bridge", "pairs", "decoder")),
            "prior": (self.output / "prior", partial(self.fit_prior, self.output / "bridge")),
            "cache": (self.data / "cache", self._cache),
            "adapter": (self.output / "model", partial(self._fit, "adapter", "cache", "prior", "bridge")),
            "report": (self.output / "report.html", partial(write_report, self)),
        }
        self.run(self.data_stages("pairs", "clips") | models, TIME_SHARES)
        metrics = json.loads((self.output / "metrics.json").read_bytes())
        for row, (title, _) in ROWS.items():
            print(f"{title:<20} PSNR {metrics[row]['psnr']:5.2f} dB   LPIPS {metrics[row]['lpips']:.3f}")
        for finding in findings(metrics):
            print(finding.headline, finding.evidence)
        print(f"Open {self.output / 'report.html'}")

    def _cache(self) -> None:
        paths = {"input": "data/clips", "output": "data/cache", "bridge": "bridge", "prior": "prior"}
        overrides, adapter = {key: str(self.output / path) for key, path in paths.items()}, self.init_args("adapter")[0]
        overrides |= {key: adapter[key] for key in ("text_length", "augmentation")}
        overrides["stills"] = "true" if adapter["stills"] else "false"
        load_recipe([shipped("data_recipes/mini/cache.yaml")], overrides).run()

    def _fit(self, name: str, shards: str, *inputs: str) -> None:
        options = {f"model.{part}": str(self.output / part) for part in inputs}
        self.fit(name, self.data / shards, self.output / EXPORTS[name], options)
