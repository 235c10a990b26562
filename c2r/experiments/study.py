"""`c2r experiment study`: which control should adapters be trained on?"""

import itertools
import json
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from c2r.data.clips import ClipDataModule
from c2r.data.pairs import PairDataModule
from c2r.data.shards import ShardReader, read_index
from c2r.evaluation.fidelity import FIDELITY_COLUMNS, fidelity
from c2r.evaluation.intervals import estimate
from c2r.evaluation.reports import result_files, write_results
from c2r.evaluation.tables import Table
from c2r.experiments.controls import CONTROLS, NEED_PAIRS, from_clips, from_pairs, write_cache
from c2r.experiments.settings import stack
from c2r.experiments.workspace import Workspace, set_aside
from c2r.files import shipped, write_json
from c2r.generation.pipeline import C2RPipeline
from c2r.media.reading import read_frames
from c2r.models.conditioning import Conditioner
from c2r.models.perceptual import Perceptual
from c2r.models.placement import Placement
from c2r.models.precision import best_device, frozen_dtype
from c2r.prepare.looks import LOOKS
from c2r.training.launch import read_settings

UNCHANGED = "the coarse input, unchanged"


class Study(Workspace):
    """Trains adapters on each kind of control, and tests all on the true coarse videos of unseen scenes."""

    def __init__(self, output: Path, footage: Path | None = None, configs: Sequence[Path] = ()) -> None:
        super().__init__(output / "mini", footage, stack(shipped("configs/experiments/study.yaml"), configs))
        self.stem, self.counts = output / "study", sorted(self.settings["num_images"])
        self.arms = {
            f"{title}, {count} images" if kind in NEED_PAIRS else title: (kind, count)
            for kind, title in CONTROLS.items()
            for count in (self.counts if kind in NEED_PAIRS else self.counts[-1:])
        }
        self.perceptual = Perceptual(self.settings["vgg"]).to(best_device())

    def complete(self) -> None:
        """Do whatever is not done, and write the tables."""
        stages, decoder, prior = (
            self.cutting("pairs", "clips", "held_out"),
            self.output / "decoder",
            self.output / "prior",
        )
        stages["decoder"] = (decoder, partial(self.fit, "decoder", self.data / "pairs", decoder, {}))
        stages["prior"] = (prior, partial(self.fit, "prior", self.data / "clips", prior, {}))
        for seed in self.settings["seeds"]:
            for count in self.counts:
                stages[f"bridge, {count} images, seed {seed}"] = (
                    self._bridge(count, seed),
                    partial(self._fit_bridge, count, seed),
                )
            for title, arm in self.arms.items():
                stages[f"{title}, seed {seed}"] = (self._scores(*arm, seed), partial(self._try, *arm, seed))
        self.run(stages)
        self._report()

    def _bridge(self, count: int, seed: int) -> Path:
        return self.output / f"bridges/{count}-{seed}"

    def _scores(self, kind: str, count: int, seed: int) -> Path:
        return self.output / f"scores/{kind}-{count}-{seed}.json"

    def _seeded(self, name: str, seed: int) -> dict[str, Any]:
        return {"seed_everything": seed, "data.seed": seed, "trainer.default_root_dir": self.output / "logs" / name}

    def _fit_bridge(self, count: int, seed: int) -> None:
        options = {"model.decoder": self.output / "decoder", "data.max_images": count}
        self.fit(
            "bridge", self.data / "pairs", self._bridge(count, seed), options | self._seeded(f"{count}-{seed}", seed)
        )

    def _try(self, kind: str, count: int, seed: int) -> None:
        """Cache, train and score one arm. Its cache, which takes up to 2 GB, goes once the adapters are there."""
        name, bridge, prior = f"{kind}-{count}-{seed}", self._bridge(count, seed), self.output / "prior"
        cache, model = self.data / name, self.output / "model" / name
        if not model.exists():
            if not cache.exists():
                self._cache(cache, kind, count, seed)
            options = {"model.bridge": bridge, "model.prior": prior, "model.bundle_prior": False}
            self.fit("adapter", cache, model, options | self._seeded(name, seed))
        shutil.rmtree(cache, ignore_errors=True)
        write_json(self._scores(kind, count, seed), self._test(C2RPipeline.from_pretrained(model, str(prior))))

    def _cache(self, folder: Path, kind: str, count: int, seed: int) -> None:
        config = read_settings(["--config", str(shipped("configs/adapter/mini.yaml"))])
        text_length, shape = config["model"]["init_args"]["text_length"], config["data"]["init_args"]
        conditioner = Conditioner(self._bridge(count, seed), str(self.output / "prior"), text_length)
        conditioner.place(Placement(best_device(), frozen_dtype(best_device())), experts=[])
        clips = ClipDataModule(**shape | {"path": self.data / "clips", "seed": seed})
        if kind == "pairs_only":
            pairs = PairDataModule(self.data / "pairs", clips.size, 1, seed=seed, max_images=count)
            examples = from_pairs(conditioner, pairs, clips)
        else:
            examples = from_clips(kind, conditioner, clips, self.settings["num_clips"])
        write_cache(folder, examples, conditioner, clips)

    def _test(self, pipeline: C2RPipeline | None) -> dict[str, list[float]]:
        """Return each measure for each held-out clip, as its mean over the looks."""
        shards, scores = self.data / "held_out", []
        for sample in ShardReader(shards, read_index(shards, "clips"), "test"):
            real = np.stack(list(read_frames(sample["mp4"])))
            videos = (look.video(real) for look in LOOKS.values())
            made = (pipeline(video, sample["txt"].decode()).frames if pipeline else video for video in videos)
            scores.append([fidelity(video, real, self.perceptual) for video in made])
        return {c.key: [fmean(look[c.key] for look in clip) for clip in scores] for c in FIDELITY_COLUMNS}

    def _report(self) -> None:
        seeds, keys = self.settings["seeds"], [column.key for column in FIDELITY_COLUMNS]
        runs = {
            title: [json.loads(self._scores(*arm, seed).read_bytes()) for seed in seeds]
            for title, arm in self.arms.items()
        } | {UNCHANGED: [self._test(None)]}
        scores = {title: {key: np.array([run[key] for run in row]) for key in keys} for title, row in runs.items()}
        means = {title: {key: estimate(values) for key, values in row.items()} for title, row in scores.items()}
        leads = {
            f"{count} images: over {CONTROLS[kind]}": {
                key: estimate(scores[ours][key] - scores[theirs][key]) for key in keys
            }
            for (ours, (our_kind, count)), (theirs, (kind, other)) in itertools.permutations(self.arms.items(), 2)
            if our_kind == "decoded" and kind != our_kind and (other == count or kind not in NEED_PAIRS)
        }
        notes = [
            f"Generated from the true coarse videos of {len(runs[UNCHANGED][0]['psnr'])} unseen clips in "
            f"{len(LOOKS)} looks, against the real videos. Each image has a pair in every look.",
            f"Brackets hold 95% bootstrap intervals over the clips and {len(seeds)} seeds. A seed decides the images, "
            "the clips, the bridge and the adapters; all share one decoder and one prior.",
        ]
        tables = [
            Table("Adapters by their training control", "trained on", FIDELITY_COLUMNS, means, notes),
            Table("The lead of decoded controls, clip by clip", "lead", FIDELITY_COLUMNS, leads, is_signed=True),
        ]
        set_aside(self.stem.parent, [path.name for path in result_files(self.stem)])
        write_results(self.stem, {"scores": means, "leads": leads}, tables)
