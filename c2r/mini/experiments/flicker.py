"""`c2r experiment flicker`: train whichever recipes of Table 1 are missing, and score them."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from c2r.console import progress
from c2r.data.shards import INDEX, read_index
from c2r.errors import UserError
from c2r.evaluation.flicker import FlickerTable, VideoPair, held_out_pairs, name_bridges
from c2r.evaluation.reports.pages import RESULT_SUFFIXES
from c2r.evaluation.videos import Cut, VideoSet
from c2r.exports.format import MANIFEST
from c2r.files import shipped
from c2r.media.decoding.containers import VIDEO_SUFFIXES
from c2r.mini.experiments.datasets import Footage, World
from c2r.mini.experiments.workspace import MiniWorkspace
from c2r.mini.world.blockouts import BLOCKOUTS, Viewport
from c2r.mini.world.scene import Shot
from c2r.prepare.editors.filters import LOOKS
from c2r.prepare.footage.sources import find_sources
from c2r.workflow.stages import run_stages, set_aside
from c2r.workflow.workspace import merge_settings

PAPER_RECIPES = ("none", "none-lpips", "0.5x-lpips", "1x", "1x-lpips", "2x-lpips")
"""The overlays in configs/ablation/ that are the rows of Table 1."""
PAPER_GPU_HOURS = 97.19
"""For one bridge on B200s, as the paper reports."""
PAPER_CUT, MAX_VIDEOS = Cut((256, 256), 81), 1000


@dataclass
class FlickerExperiment:
    """The options are those of the command."""

    output: Path
    footage: Path | None = None
    pairs: str | None = None
    look: str | None = None
    bridges: Sequence[Path] = ()
    configs: Sequence[Path] = ()

    def __post_init__(self) -> None:
        self.settings = merge_settings(shipped("configs/experiments/flicker.yaml"), self.configs)
        are_exports = len(self.bridges) > 1 or any((folder / MANIFEST).is_file() for folder in self.bridges)
        self.exports = name_bridges(self.bridges) if are_exports else {}
        self.index = read_index(self.pairs, "pairs") if self.pairs else None

    def mini(self) -> None:
        """Train on this machine, in minutes."""
        held_out = self.settings["held_out"]
        cut = Cut(tuple(self.settings["size"]), held_out["num_frames"], held_out["fps"])
        bridges = self.exports or self._folders(self.output / "mini/bridges", self.settings["recipes"])
        videos, footage = None, self.footage
        if footage and (self.exports or self.index):  # none of it is cut into pairs
            videos, footage = self._unseen(footage), None
        if not self.exports:
            dataset = self._train(bridges, footage, cut).dataset
            if isinstance(dataset, Footage):
                unseen = _files_of(dataset.folder, dataset.splits["test"])
                videos = VideoSet(dataset.folder, MAX_VIDEOS, unseen.__contains__)
        self._score(bridges, videos, cut)

    def _train(self, bridges: dict[str, Path], footage: Path | None, cut: Cut) -> MiniWorkspace:
        """Train the missing bridges: on the user's pairs, on pairs cut from footage, or else on the world's."""
        looks = self.index["looks"] if self.index else list(LOOKS if footage else BLOCKOUTS)
        if self.look and self.look not in looks:
            raise UserError(f"There are no pairs in the look '{self.look}'; choose from {', '.join(looks)}.")
        if self.pairs:
            next(
                held_out_pairs(self.pairs, self.look or looks[0], cut.size)
            )  # fails before training if no pair is held out
        only_scoring = ("recipes", "size", "world", "vgg")
        training_settings = {key: value for key, value in self.settings.items() if key not in only_scoring}
        training_settings["on"] = [shard["sha256"] for shard in self.index["shards"]] if self.index else None
        run = MiniWorkspace(self.output / "mini", footage, training_settings, pairs=self.pairs)
        pairs, decoder = self.pairs or run.data / "pairs", run.output / "decoder"
        stages = {} if self.pairs else run.data_stages("pairs")
        stages["decoder"] = (decoder, partial(run.fit, "decoder", pairs, decoder, {}))
        for name, export in bridges.items():
            logs = run.output / "logs" / name
            options = {"model.decoder": decoder, "model.looks": json.dumps(looks), "trainer.default_root_dir": logs}
            if name in PAPER_RECIPES:
                options["data.batch_size"] = self.settings["paper_batch_size"]
            stages[name] = (export, partial(run.fit, "bridge", pairs, export, options, [_overlay(name)]))
        if not all(export.exists() for export in bridges.values()):
            run_stages(stages)
        return run

    def paper(self) -> None:
        """Score the bridges that exist, and say how to train the rest."""
        bridges = self.exports or self._folders(self.output / "paper", PAPER_RECIPES)
        missing = [name for name, folder in bridges.items() if not self.exports and not (folder / MANIFEST).is_file()]
        if missing:
            print(self._how_to_train(missing, bridges[missing[0]].parent))
        if present := {name: folder for name, folder in bridges.items() if name not in missing}:
            videos = self._unseen(self.footage or Path("data/clips"))
            self._score(present, videos, PAPER_CUT)

    def _folders(self, default: Path, recipes: Sequence[str]) -> dict[str, Path]:
        if unknown := [name for name in recipes if not _overlay(name).is_file()]:
            raise UserError(f"`recipes` names '{unknown[0]}', but there is no {_overlay(unknown[0])}.")
        return {name: (self.bridges[0] if self.bridges else default) / name for name in recipes}

    def _unseen(self, footage: Path) -> VideoSet:
        """Leave out the scenes that the user's pairs train on."""
        is_folder = not (footage / INDEX).exists()
        seen = _files_of(footage, self.index["scenes"]["train"]) if self.index and is_folder else set()
        return VideoSet(footage, MAX_VIDEOS, lambda video: video not in seen)

    def _score(self, bridges: dict[str, Path], videos: VideoSet | None, cut: Cut) -> None:
        """Without videos, the world's held-out scenes are scored."""
        table = FlickerTable(bridges, self.look, vgg=self.settings["vgg"])
        set_aside(self.output, [f"flicker{suffix}" for suffix in RESULT_SUFFIXES])
        table.write(table.read(videos, cut) if videos else self._world(table, cut), cut, self.pairs, self.output)

    def _world(self, table: FlickerTable, cut: Cut) -> Iterator[VideoPair]:
        """Yield the world's test scenes. Blockouts use the default viewport, as the bridge's training pairs do."""
        scenes = World(self.settings).scenes()
        for scene in progress(scenes, "Scoring", len(scenes)):
            shot = Shot(scene, cut.size, cut.num_frames, cut.fps)
            if table.look in BLOCKOUTS:
                yield scene.name, shot.finished(), shot.blockout(table.look, Viewport())
            else:
                yield table.with_true_coarse(scene.name, shot.finished())

    def _how_to_train(self, missing: list[str], folder: Path) -> str:
        options: list[Any] = [
            *(
                "--config",
                _display_path("configs/bridge/paper.yaml"),
                "--config",
                _display_path("configs/cluster/ddp.yaml"),
            ),
            *("--config", _display_path("configs/ablation/{}.yaml"), "--model.export_dir", folder / "{}"),
            *("--trainer.default_root_dir", folder / "logs/{}"),
        ]
        if self.index:
            options += ["--data.path", self.pairs, "--model.looks", json.dumps(self.index["looks"])]
        command = ["sbatch", f"--array=0-{len(missing) - 1}", _display_path("configs/cluster/train.sbatch"), *options]
        return (
            f"{folder} lacks {len(missing)} of the {len(PAPER_RECIPES)} bridges. The paper reports "
            f"{PAPER_GPU_HOURS:.0f} B200 GPU-hours for one, so these cost about {PAPER_GPU_HOURS * len(missing):.0f}. "
            f"Nothing was started. To train them:\n\n"
            f"c2r check --config {shlex.quote(str(_display_path('configs/bridge/paper.yaml')))} --fetch-only\n"
            f"C2R_TASKS={shlex.quote(' '.join(missing))} {shlex.join(map(str, command))}\n"
        )


def _files_of(footage: Path, scenes: Sequence[str]) -> set[Path]:
    wanted = set(scenes)
    return {source.path for source in find_sources(footage, VIDEO_SUFFIXES) if source.scene in wanted}


def _overlay(recipe: str) -> Path:
    return shipped(f"configs/ablation/{recipe}.yaml")


def _display_path(relative: str) -> Path:
    """Return a shipped file's path, which is relative if the working directory is the checkout."""
    return Path(relative) if shipped(".").samefile(".") else shipped(relative)
