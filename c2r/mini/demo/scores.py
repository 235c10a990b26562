"""Generate from the true coarse videos of held-out scenes, and score the results against baselines."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import cv2
import numpy as np

from c2r.console import progress
from c2r.generation.pipeline import C2RPipeline
from c2r.media.frames import Frames
from c2r.metrics.perceptual import Perceptual
from c2r.mini.experiments.datasets import SIZE, HeldOutClip, mean_scores
from c2r.mini.world.measures import colours_in
from c2r.mini.world.scene import Scene, Shot

BLUR_PIXELS, BLUR_SATURATION = 1.0, 0.6
"""The blur with the best PSNR on training scenes of real footage."""

type Generated = dict[tuple[str, str], Frames]
"""Videos by scene and look."""


def blurred(video: Frames, pixels: float = BLUR_PIXELS, saturation: float = BLUR_SATURATION) -> Frames:
    """Return the baseline that learns nothing: a Gaussian blur, with some colour taken out."""
    smooth = np.stack([cv2.GaussianBlur(frame.astype(np.float32), (0, 0), pixels) for frame in video])
    grey = smooth.mean(-1, keepdims=True)
    return np.rint(grey + saturation * (smooth - grey)).astype(np.uint8)


def compare(
    clips: Sequence[HeldOutClip], pipeline: C2RPipeline, perceptual: Perceptual
) -> tuple[Generated, dict[str, Any]]:
    """Return the generated videos, and their scores for `metrics.json`."""
    generated: Generated = {}
    by_look: dict[str, list[dict[str, dict[str, float]]]] = defaultdict(list)
    unseen = []
    for number, clip in enumerate(progress(clips, "Generating", len(clips))):
        prior_only = clip.scores(pipeline(clip.real, clip.caption, control=False).frames, perceptual)
        for (look, control), other in zip(clip.coarse.items(), clips[number - 1].coarse.values(), strict=True):
            videos = {
                "generated": pipeline(control, clip.caption, seed=number).frames,
                "coarse_input": control,
                "blur": blurred(control),
                "wrong_control": pipeline(other, clip.caption, seed=number).frames,
                "wrong_prompt": pipeline(control, clip.wrong_caption, seed=number).frames,
            }
            rows = {row: clip.scores(video, perceptual) for row, video in videos.items()} | {"prior_only": prior_only}
            generated[clip.name, look] = videos["generated"]
            by_look[look].append(rows)
            if clip.judge and clip.judge.scene.appearance.is_held_out:
                unseen.append(rows)
    metrics: dict[str, Any] = _by_row([rows for scored in by_look.values() for rows in scored])
    metrics |= {"num_scenes": len(clips), "looks": {look: _by_row(scored) for look, scored in by_look.items()}}
    if unseen:
        metrics["unseen_combinations"] = _by_row(unseen) | {"num_scenes": len(unseen)}
    return generated, metrics


def _by_row(scored: list[dict[str, dict[str, float]]]) -> dict[str, Any]:
    return {row: mean_scores([rows[row] for rows in scored]) for row in scored[0]}


def try_seeds(pipeline: C2RPipeline, scenes: Sequence[Scene], num_seeds: int, num_frames: int) -> dict[str, Any]:
    """Prompt with no colour. Measure whether the colour varies between seeds, and stays fixed in a long video."""
    seed_colours, steady_shares = {}, []
    for number, scene in enumerate(scenes):
        prompt = scene.appearance.prompt().removeprefix(f"{scene.appearance.colour} ")
        still, long = (Shot(scene, SIZE, count, pipeline.fps) for count in (1, num_frames))
        frames = (pipeline(still.blockout("clay"), prompt, seed=seed).frames for seed in range(num_seeds))
        seed_colours[scene.name] = [colours_in(frame, still)[0] for frame in frames]
        colours = colours_in(pipeline(long.blockout("clay"), prompt, seed=number).frames, long)
        steady_shares.append(Counter(colours).most_common(1)[0][1] / num_frames)
    return {
        "colours": seed_colours,
        "num_seeds": num_seeds,
        "distinct_colours": fmean(len(set(colours)) for colours in seed_colours.values()),
        "seconds": num_frames / pipeline.fps,
        "frames_in_one_colour": fmean(steady_shares),
    }
