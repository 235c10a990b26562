"""Run every stage, through the same code and configs as `c2r prepare`, `c2r fit` and `c2r generate`."""

import json
from functools import partial
from pathlib import Path

from c2r.files import claimed, shipped
from c2r.mini.demo.report import write_report
from c2r.mini.demo.verdict import ROWS, findings
from c2r.mini.experiments.workspace import MiniWorkspace
from c2r.workflow.stages import run_stages
from c2r.workflow.workspace import merge_settings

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


class Demo(MiniWorkspace):
    """One run of the demo."""

    kind = "demo"

    def complete(self) -> None:
        """Run the unfinished stages, and print the scores."""
        stages = self.data_stages("pairs", "clips")
        stages |= {kind: self.stage(kind) for kind in ("decoder", "bridge", "prior", "cache", "adapter")}
        stages["report"] = self.output / "report.html", partial(write_report, self)
        run_stages(stages, TIME_SHARES)
        metrics = json.loads((self.output / "metrics.json").read_bytes())
        for row, (title, _) in ROWS.items():
            print(f"{title:<20} PSNR {metrics[row]['psnr']:5.2f} dB   LPIPS {metrics[row]['lpips']:.3f}")
        for finding in findings(metrics):
            print(finding.headline, finding.evidence)
        print(f"Open {self.output / 'report.html'}")
