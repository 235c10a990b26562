"""`c2r experiment few-steps`: should a few-step distillation be applied while the adapters train, or afterwards?"""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from c2r.errors import UserError
from c2r.evaluation.fidelity import FIDELITY_COLUMNS
from c2r.evaluation.reports.intervals import estimate
from c2r.evaluation.reports.pages import RESULT_SUFFIXES, write_results
from c2r.evaluation.reports.tables import Table
from c2r.exports.format import read_export
from c2r.files import shipped, write_json
from c2r.generation.pipeline import C2RPipeline
from c2r.metrics.perceptual import Perceptual
from c2r.mini.distillation import distilled_loras
from c2r.mini.experiments.datasets import UNCHANGED, WORLD_COLUMNS, World, score_by_clip
from c2r.mini.experiments.workspace import take_over
from c2r.runtime.precision import best_device
from c2r.workflow.stages import Stages, run_stages, set_aside
from c2r.workflow.workspace import OUTPUTS, Workspace, merge_settings

COLUMNS = FIDELITY_COLUMNS + WORLD_COLUMNS


class Arm(NamedTuple):
    """Which fine-tune of the demo's model is run, and whether the LoRAs are added only when it is."""

    model: str
    adds_loras: bool = False


ARMS = {
    "no LoRAs": Arm("plain"),
    "no LoRAs, trained at those steps' levels": Arm("levels"),
    "LoRAs applied afterwards": Arm("plain", adds_loras=True),
    "LoRAs applied in training": Arm("distilled"),
}
"""All take the distillation's few unguided steps. The last is compared with each of the others."""
OWN_SAMPLING = "the demo's model, with its own guided steps"


class FewStepExperiment(Workspace):
    """Distils a finished demo's prior, and fine-tunes its model for the same number of steps in each way."""

    def __init__(self, output: Path, demo: Path, configs: Sequence[Path] = ()) -> None:
        settings = merge_settings(shipped("configs/experiments/few-steps.yaml"), configs)
        record = json.loads(marker.read_bytes()) if (marker := demo / "demo.json").is_file() else {}
        if record.get("material") != World.identity:
            raise UserError(f"{demo} holds no demo of the procedural world; run `c2r demo`, and give its folder.")
        adapter = [shipped("configs/adapter/mini.yaml"), shipped("configs/world/adapter.yaml")]
        stacks = {"distillation": [shipped("configs/experiments/distillation.yaml")], "adapter": adapter}
        super().__init__(output / "mini", stacks, settings)
        self.demo, self.stem, self.loras = demo, output / "few-steps", self.output / "model/loras"
        self.manifest = read_export(demo / OUTPUTS["adapter"], "model")
        take_over(self.output, "run", {"settings": settings, "model": self.manifest["crc32"]}, [demo])
        sampling = self.init_args("distillation")[0]["sampling"]
        self.few_steps = {key: sampling[key] for key in ("num_inference_steps", "guidance_scale", "sigmas", "shift")}
        self.clips = list(World(settings | {"pairs": {}}).held_out())
        self.perceptual = Perceptual(settings["vgg"]).to(best_device())

    def defaults(self, kind: str) -> dict[str, Any]:
        shared = {"data.path": self.demo / OUTPUTS["cache"], "model.prior": self.demo / OUTPUTS["prior"]}
        if kind == "distillation":
            text_length, logs = self.manifest["prior"]["text_length"], self.output / "logs"
            return shared | {"model.text_length": text_length, "trainer.default_root_dir": logs}
        origin = {"from": self.demo / OUTPUTS["adapter"], "model.bridge": self.demo / OUTPUTS["bridge"]}
        return shared | origin | {"model.tied_share": 0}

    def complete(self) -> None:
        """Run the unfinished stages, and write the tables."""
        levels: dict[str, Any] = {"model.sampling": self.few_steps}
        loras = {"model.loras": [vars(lora) for lora in distilled_loras(self.loras)]}
        stages: Stages = {"distillation": (self.loras, partial(self.fit, "distillation", export=self.loras))}
        for name, options in {"plain": {}, "levels": levels, "distilled": levels | loras}.items():
            options = options | {"trainer.default_root_dir": self.output / "logs" / name}
            export = self.output / "model" / name
            stages[f"{name} adapters"] = export, partial(self.fit, "adapter", None, export, options)
        files = {row: self.output / f"scores/{n}.json" for n, row in enumerate([*ARMS, OWN_SAMPLING, UNCHANGED])}
        run_stages(stages | {row: (file, partial(self._score, row, file)) for row, file in files.items()})
        self._report({row: json.loads(file.read_bytes()) for row, file in files.items()})

    def _score(self, row: str, file: Path) -> None:
        pipeline = C2RPipeline.from_pretrained(self.demo / OUTPUTS["adapter"]) if row == OWN_SAMPLING else None
        if arm := ARMS.get(row):
            loras = distilled_loras(self.loras) if arm.adds_loras else []
            pipeline = C2RPipeline.from_pretrained(self.output / "model" / arm.model, loras=loras)
            pipeline.model.sampling = replace(pipeline.model.sampling, **self.few_steps)
        write_json(file, score_by_clip(pipeline, self.clips, self.perceptual, COLUMNS))

    def _report(self, rows: dict[str, dict[str, list[float]]]) -> None:
        scores = {row: {key: np.array([values]) for key, values in columns.items()} for row, columns in rows.items()}
        means = {row: {key: estimate(values) for key, values in columns.items()} for row, columns in scores.items()}
        *others, trained = ARMS
        leads = {row: {key: estimate(scores[trained][key] - scores[row][key]) for key in scores[row]} for row in others}
        note = (
            f"Generated from the true blockouts of {len(self.clips)} unseen scenes, in "
            f"{self.few_steps['num_inference_steps']} unguided steps. Brackets hold 95% bootstrap intervals over the "
            "scenes, for one training seed."
        )
        tables = [
            Table("Adapters at a few steps", "prior", COLUMNS, means, [note]),
            Table("The lead of LoRAs applied in training, scene by scene", "over", COLUMNS, leads, is_signed=True),
        ]
        set_aside(self.stem.parent, [f"{self.stem.name}{suffix}" for suffix in RESULT_SUFFIXES])
        write_results(self.stem, {"scores": means, "leads": leads}, tables)
