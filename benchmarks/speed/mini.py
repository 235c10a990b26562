"""The rows that run the demo's trained models."""

import itertools
import shutil
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.speed.race import Race, psnr, require
from c2r import C2RPipeline
from c2r.data.shards import ShardReader, read_index
from c2r.evaluation.flicker import FlickerTable
from c2r.evaluation.reports.curves import read_curves
from c2r.files import shipped
from c2r.media.frames import Frames
from c2r.metrics.base import Clip
from c2r.metrics.flicker import CANNY_THRESHOLDS
from c2r.mini.world.scene import Scene, Shot
from c2r.prepare.editors.filters import LOOKS
from c2r.prepare.engine.config import load_recipe
from c2r.runtime.tensors import to_frames, to_tensor, to_unit
from c2r.training.launch.launcher import launch
from tests import tiny

NUM_CLIPS, NUM_STEPS = 75, 110
"""Twelve epochs, as configs/adapter/mini.yaml takes over 3,000 clips."""

CPU = torch.device("cpu")


def eval_flicker(_scratch: Path, demo: Path) -> Race:
    """Six pseudo-coarse videos of one real one, at the paper's 256×256."""
    table = FlickerTable({"demo": demo / "bridge"})
    bridge, stock = table.bridges["demo"], table.perceptual.lpips
    real = tiny.filmed("astronaut", 9, (256, 256))
    videos = [to_frames(bridge(to_tensor(real, table.device), look)) for look in bridge.looks]
    videos = (videos + [look.video(real) for look in LOOKS.values()])[:6]

    def ours() -> list:
        reference, clips = Clip(to_tensor(real, CPU)), (Clip(to_tensor(video, CPU)) for video in videos)
        return [[metric.score(clip, reference) for metric in table.metrics.values()] for clip in clips]

    @torch.no_grad()
    def changes(video: Frames) -> tuple[float, float, np.ndarray]:
        finder, images = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM), to_tensor(video, table.device)
        finder.setFinestScale(0)
        distances = [stock(*pair, normalize=True).item() for pair in itertools.pairwise(to_unit(images).split(1))]
        blurred = np.stack([cv2.GaussianBlur(frame.astype(np.float32), (0, 0), 2) for frame in video])
        greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in video]
        flows = [finder.calc(after, before, None) for before, after in itertools.pairwise(greys)]
        return np.mean(distances), np.abs(np.diff(blurred, axis=0)).mean(), np.stack(flows)

    def baseline() -> list:
        scores = []
        for video in videos:
            (distance, step, flow), (own_lpips, own_step, own_flow) = changes(video), changes(real)
            error = np.linalg.norm(flow - own_flow, axis=-1).mean()
            scores.append([distance / own_lpips, step / own_step, error, _dice(video, own_flow)])
        return scores

    def agree(own: list, expected: list) -> str:
        worst = np.abs(np.divide(own, expected) - 1).max()
        return require(worst < 0.03, f"24 scores, alike to {worst:.2%}")  # where bf16 is fast, our VGG runs in it

    return Race(ours, baseline, agree)


def _dice(video: Frames, flows: np.ndarray) -> float:
    edges = [cv2.Canny(cv2.GaussianBlur(frame, (0, 0), 1), *CANNY_THRESHOLDS, L2gradient=True) for frame in video]
    grid, matched, count = np.indices(edges[0].shape, np.float32)[::-1].transpose(1, 2, 0), 0, 0
    for (before, after), flow in zip(itertools.pairwise(edges), flows, strict=True):
        first, inside = (cv2.remap(x, grid + flow, None, cv2.INTER_NEAREST) for x in (before, before | 255))
        for one, other in itertools.permutations([first, after & inside]):
            matched += np.count_nonzero(one & cv2.dilate(other, None))
            count += np.count_nonzero(one)
    return matched / count


def adapter_step(scratch: Path, demo: Path) -> Race:
    """Whole runs of `fit`, with their loading. c2r first builds its cache."""
    work, index = scratch / "work/adapter", read_index(demo / "data/clips", "clips")
    reader = ShardReader(demo / "data/clips", index, "train")
    samples = {"train": [reader[n * len(reader) // NUM_CLIPS] for n in range(NUM_CLIPS)]}
    shape = {key: index[key] for key in ("kind", "size", "fps", "num_frames")}
    clips = tiny.write_shards(work / "clips", samples, **shape)
    models = {name: str(demo / name) for name in ("bridge", "prior")}

    def fit(shards: Path, *more: str) -> float:
        shutil.rmtree(work / "logs", ignore_errors=True)
        options = {f"model.{name}": path for name, path in models.items()} | {"model.export_dir": "null"}
        options |= {"data.path": shards, "trainer.max_steps": NUM_STEPS, "trainer.log_every_n_steps": 9}
        options |= {"trainer.default_root_dir": work / "logs", "trainer.enable_progress_bar": False}
        config = f"--config={shipped('configs/adapter/mini.yaml')}"
        launch(["fit", config, *(f"--{key}={value}" for key, value in options.items()), *more])
        return read_curves(work / "logs/adapter")["train/loss"][9]

    def ours() -> float:
        shutil.rmtree(work / "cache", ignore_errors=True)
        paths = {"input": str(clips), "output": str(work / "cache")}
        load_recipe([shipped("data_recipes/mini/cache.yaml")], paths | models).run()
        return fit(work / "cache")

    def agree(own: float, expected: float) -> str:
        apart = abs(own / expected - 1)
        return require(apart < 0.01, f"{NUM_STEPS} steps; the first epoch's loss is alike to {apart:.2%}")

    return Race(ours, lambda: fit(clips, "--model.runtime.activation_checkpointing=true"), agree)


def generate(_scratch: Path, demo: Path) -> Race:
    """The clay blockouts of twelve held-out scenes, with the model's own guidance."""
    scenes = [Scene.numbered("test", number) for number in range(12)]
    cases = [(Shot(scene, (96, 64), 17).blockout("clay"), scene.appearance.prompt()) for scene in scenes]

    def with_preset(name: str) -> Callable[[], list[Frames]]:
        pipeline = C2RPipeline.from_pretrained(demo / "model", preset=name)
        return lambda: [pipeline(video, prompt).frames for video, prompt in cases]

    def agree(ours: list[Frames], expected: list[Frames]) -> str:
        scores = list(map(psnr, ours, expected))
        return require(
            min(scores) >= 25, f"{len(scores)} videos, {np.mean(scores):.1f} dB, the worst {min(scores):.1f}"
        )

    return Race(with_preset("fast"), with_preset("paper"), agree)
