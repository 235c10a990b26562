"""`c2r experiment study`: which control should adapters be trained on?"""

import itertools
import json
import shutil
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from c2r.data.augmentation import ControlAugmentation
from c2r.data.clips import ClipDataModule
from c2r.data.pairs import PairDataModule
from c2r.evaluation.fidelity import FIDELITY_COLUMNS
from c2r.evaluation.reports.intervals import estimate
from c2r.evaluation.reports.pages import RESULT_SUFFIXES, write_results
from c2r.evaluation.reports.tables import Table
from c2r.files import shipped, write_json
from c2r.generation.pipeline import C2RPipeline
from c2r.metrics.perceptual import Perceptual
from c2r.mini.experiments.controls import AUGMENTED, BY_NUMBER_OF_PAIRS, CONTROLS, Controls
from c2r.mini.experiments.datasets import UNCHANGED, WORLD_COLUMNS, HeldOutClip, score_by_clip
from c2r.mini.experiments.workspace import MiniWorkspace
from c2r.runtime.placement import Placement
from c2r.runtime.precision import best_device, frozen_dtype
from c2r.training.conditioning import Conditioner
from c2r.workflow.stages import run_stages, set_aside
from c2r.workflow.workspace import merge_settings


class Study(MiniWorkspace):
    """Trains one arm for each kind of control, and tests all on the true coarse videos of unseen scenes."""

    def __init__(self, output: Path, footage: Path | None = None, configs: Sequence[Path] = ()) -> None:
        super().__init__(output / "mini", footage, merge_settings(shipped("configs/experiments/study.yaml"), configs))
        self.stem, self.counts = output / "study", sorted(self.settings["num_images"])
        self.adapter, self.clip_shape = self.init_args("adapter")
        self.arms = {
            f"{title}, {count} images" if kind in BY_NUMBER_OF_PAIRS else title: (kind, count)
            for kind, title in CONTROLS.items()
            for count in (self.counts if kind in BY_NUMBER_OF_PAIRS else self.counts[-1:])
            if kind != "unaugmented" or self.adapter["augmentation"]
        }
        self.columns = FIDELITY_COLUMNS + WORLD_COLUMNS * self.uses_world
        self.perceptual = Perceptual(self.settings["vgg"]).to(best_device())

    @cached_property
    def held_out(self) -> list[HeldOutClip]:
        """The clips that every arm is tested on."""
        return list(self.dataset.held_out())

    def complete(self) -> None:
        """Run the unfinished stages, and write the tables."""
        stages, seeds = self.data_stages("pairs", "clips"), self.settings["seeds"]
        stages["decoder"] = self.stage("decoder")
        for seed, count in itertools.product(seeds, self.counts):
            bridge = self._bridge(count, seed)
            stages[f"bridge, {count} images, seed {seed}"] = (bridge, partial(self._fit_bridge, count, seed))
        stages["prior"] = (self.output / "prior", partial(self.fit_prior, self._bridge(self.counts[-1], seeds[0])))
        for seed, (title, (kind, count)) in itertools.product(seeds, self.arms.items()):
            stages[f"{title}, seed {seed}"] = (
                self._scores(kind, count, seed),
                partial(self._run_arm, kind, count, seed),
            )
        run_stages(stages)
        self._report()

    def _bridge(self, count: int, seed: int) -> Path:
        return self.output / f"bridges/{count}-{seed}"

    def _scores(self, kind: str, count: int, seed: int) -> Path:
        return self.output / f"scores/{kind}-{count}-{seed}.json"

    def _seeded(self, name: str, seed: int) -> dict[str, Any]:
        return {"seed_everything": seed, "data.seed": seed, "trainer.default_root_dir": self.output / "logs" / name}

    def _fit_bridge(self, count: int, seed: int) -> None:
        options = {"model.decoder": self.output / "decoder", "data.max_images": count}
        options |= self._seeded(f"{count}-{seed}", seed)
        self.fit("bridge", self.data / "pairs", self._bridge(count, seed), options)

    def _run_arm(self, kind: str, count: int, seed: int) -> None:
        """Cache, train and score one arm. Its cache, of up to 2 GB, is deleted after training."""
        name, bridge, prior = f"{kind}-{count}-{seed}", self._bridge(count, seed), self.output / "prior"
        cache, model = self.data / name, self.output / "model" / name
        if not model.exists():
            if not cache.exists():
                self._cache(cache, kind, count, seed)
            options = {"model.bridge": bridge, "model.prior": prior, "model.bundle_prior": False}
            options |= {} if kind in AUGMENTED else {"model.augmentation": None}
            self.fit("adapter", cache, model, options | self._seeded(name, seed))
        shutil.rmtree(cache, ignore_errors=True)
        write_json(self._scores(kind, count, seed), self._test(C2RPipeline.from_pretrained(model, str(prior))))

    def _cache(self, folder: Path, kind: str, count: int, seed: int) -> None:
        conditioner = Conditioner(self._bridge(count, seed), str(self.output / "prior"), self.adapter["text_length"])
        conditioner.place(Placement(best_device(), frozen_dtype(best_device())), experts=[])
        options: dict[str, Any] = self.clip_shape | {"path": self.data / "clips", "seed": seed}
        clips = ClipDataModule(**options)
        controls, num_clips = Controls(conditioner, clips, self.dataset), self.settings["clips"]["count"]
        if kind in AUGMENTED and self.adapter["augmentation"]:
            controls.augmentation = ControlAugmentation(**self.adapter["augmentation"])
        if kind == "pairs_only":
            pairs = PairDataModule(self.data / "pairs", clips.size, 1, seed=seed, max_images=count)
            controls.write_cache(folder, controls.from_pairs(pairs, num_clips))
        else:
            controls.write_cache(folder, controls.from_clips(kind, num_clips))

    def _test(self, pipeline: C2RPipeline | None) -> dict[str, list[float]]:
        return score_by_clip(pipeline, self.held_out, self.perceptual, self.columns)

    def _report(self) -> None:
        seeds, keys = self.settings["seeds"], [column.key for column in self.columns]
        runs = {
            title: [json.loads(self._scores(*arm, seed).read_bytes()) for seed in seeds]
            for title, arm in self.arms.items()
        } | {UNCHANGED: [self._test(None)]}
        scores = {title: {key: np.array([run[key] for run in row]) for key in keys} for title, row in runs.items()}
        means = {title: {key: estimate(values) for key, values in row.items()} for title, row in scores.items()}
        leads = {
            f"{count} images: over {CONTROLS[kind]}": {
                key: estimate(scores[decoded][key] - scores[baseline][key]) for key in keys
            }
            for (decoded, (decoded_kind, count)), (baseline, (kind, other)) in itertools.permutations(
                self.arms.items(), 2
            )
            if decoded_kind == "decoded" and kind != decoded_kind and (other == count or kind in ("own", "oracle"))
        }
        notes = [
            f"Generated from the true coarse videos of {len(self.held_out)} unseen scenes, against the real videos. "
            "Each image has a pair in every look.",
            f"Brackets hold 95% bootstrap intervals over the scenes and {len(seeds)} seed{'s' * (len(seeds) > 1)}. A "
            "seed decides the images, the bridge and the adapters; all share one decoder and one prior.",
        ]
        if self.init_args("prior")[0]["hint"]["bridge"]:
            notes.append(f"That prior took its hints from a bridge of {self.counts[-1]} images, which helps every row.")
        tables = [
            Table("Adapters by their training control", "trained on", self.columns, means, notes),
            Table("The lead of decoded controls, scene by scene", "lead", self.columns, leads, is_signed=True),
        ]
        set_aside(self.stem.parent, [f"study{suffix}" for suffix in RESULT_SUFFIXES])
        write_results(self.stem, {"scores": means, "leads": leads}, tables)
