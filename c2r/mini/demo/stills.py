"""Measure how a model of the world follows references and keyframes, under a prompt that says nothing of the look."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, cast

import numpy as np
import torch

from c2r.console import progress
from c2r.evaluation.fidelity import psnr
from c2r.generation.pipeline import C2RPipeline
from c2r.generation.windowing.joins import Overlap
from c2r.media.frames import Frame, Frames
from c2r.mini.experiments.datasets import SIZE, blockout_look, mean_scores
from c2r.mini.world.appearance import Appearance
from c2r.mini.world.measures import Judge
from c2r.mini.world.scene import Scene, Shot
from c2r.models.controlled import ControlledModel
from c2r.runtime.tensors import to_frames, to_tensor

BARE_PROMPT = "shapes"
NUM_NEIGHBOURS = 4
"""On each side of a keyframe, the frames that are checked for its look."""


def reference_for(appearance: Appearance, other: Scene) -> Frame:
    """Render another scene's first frame in this appearance."""
    [frame] = Shot(replace(other, appearance=appearance), SIZE, 1).finished()
    return frame


def _judged(video: Frames, scene: Scene, frames: range, fps: float) -> dict[str, float]:
    return Judge(Shot(scene, SIZE, len(frames), fps, frames.start / fps)).scores(video[frames.start : frames.stop])


def _last_window(pipeline: C2RPipeline, num_windows: int) -> range:
    length = cast(ControlledModel, pipeline.model).clip.num_frames
    start = (num_windows - 1) * Overlap.of(length, pipeline.model.prior.shape.frames_per_latent).stride(length)
    return range(start, start + length)


def try_references(pipeline: C2RPipeline, scenes: Sequence[Scene], num_windows: int) -> dict[str, Any]:
    """Score a long video's first and last window, and as baselines one without the reference, and the reference."""
    first, last, rows = _last_window(pipeline, 1), _last_window(pipeline, num_windows), defaultdict(list)
    for number, scene in enumerate(progress(scenes, "References", len(scenes))):
        coarse = Shot(scene, SIZE, last.stop, pipeline.fps).blockout(blockout_look(number))
        reference = reference_for(scene.appearance, scenes[number - 1])
        video = pipeline(coarse, BARE_PROMPT, seed=number, reference=reference).frames
        judge = Judge(Shot(scene, SIZE, first.stop, pipeline.fps))
        rows["first_window"].append(judge.scores(video[: first.stop]))
        rows["last_window"].append(_judged(video, scene, last, pipeline.fps))
        rows["no_reference"].append(judge.scores(pipeline(coarse[: first.stop], BARE_PROMPT, seed=number).frames))
        rows["reference_alone"].append(judge.scores(np.stack([reference] * first.stop)))
    return {row: mean_scores(scores) for row, scores in rows.items()} | {
        "num_scenes": len(scenes),
        "num_windows": num_windows,
    }


def try_keyframes(pipeline: C2RPipeline, scenes: Sequence[Scene], num_frames: int) -> dict[str, Any]:
    """Give a true frame at the start, the middle or the end. The baseline pastes it into a video made without it."""
    places, rows = {"start": 0, "middle": num_frames // 2, "end": num_frames - 1}, defaultdict(list)
    for number, scene in enumerate(progress(scenes, "Keyframes", len(scenes))):
        shot = Shot(scene, SIZE, num_frames, pipeline.fps)
        coarse, true = shot.blockout(blockout_look(number)), shot.finished()
        plain = pipeline(coarse, BARE_PROMPT, seed=number).frames
        for place, frame in places.items():
            pasted = np.concatenate([plain[:frame], true[frame : frame + 1], plain[frame + 1 :]])
            video = pipeline(coarse, BARE_PROMPT, seed=number, keyframes={frame: true[frame]}).frames
            codec = {"codec_psnr": psnr(_round_trip(pipeline, true[frame]), true[frame : frame + 1])}
            for row, scored in ((place, video), ("pasted", pasted)):
                rows[row].append(_around_keyframe(scored, frame, true, scene, pipeline.fps) | codec)
    return {row: mean_scores(rows[row]) for row in (*places, "pasted")} | {"num_scenes": len(scenes)}


def _around_keyframe(video: Frames, frame: int, true: Frames, scene: Scene, fps: float) -> dict[str, float]:
    """Return the keyframe's `psnr`, its neighbours' scores, and `jump`: the change at it over the change elsewhere."""
    changes = np.abs(np.diff(video.astype(np.float32), axis=0)).mean((1, 2, 3))
    is_beside = np.isin(np.arange(len(changes)), (frame - 1, frame))
    before = range(max(0, frame - NUM_NEIGHBOURS), frame)
    after = range(frame + 1, min(len(video), frame + 1 + NUM_NEIGHBOURS))
    return mean_scores(_judged(video, scene, side, fps) for side in (before, after) if side) | {
        "psnr": psnr(video[frame : frame + 1], true[frame : frame + 1]),
        "jump": fmean(changes[is_beside]) / max(fmean(changes[~is_beside]), 1e-6),
    }


@torch.no_grad()
def _round_trip(pipeline: C2RPipeline, frame: Frame) -> Frames:
    prior = pipeline.model.prior
    return to_frames(prior.decode_video(prior.encode_video(to_tensor(frame[None, None], prior.device)))[0])
