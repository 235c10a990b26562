"""Generate from the true coarse videos of held-out scenes, and score the results beside three yardsticks."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from c2r.console import progress
from c2r.data.shards import ShardReader, read_index
from c2r.evaluation.fidelity import fidelity
from c2r.generation.coarsen import coarsen
from c2r.generation.pipeline import C2RPipeline
from c2r.media.frames import Frames
from c2r.media.reading import read_frames
from c2r.models.bridge import Coarsener
from c2r.models.perceptual import Perceptual
from c2r.prepare.looks import LOOKS


@dataclass(frozen=True)
class Scene:
    """One held-out clip. For each look, `panels` has its real, true coarse, pseudo-coarse and generated video."""

    name: str
    caption: str
    panels: dict[str, list[Frames]]


def compare(
    shards: Path, pipeline: C2RPipeline, coarsener: Coarsener, perceptual: Perceptual
) -> tuple[list[Scene], dict[str, Any]]:
    """Return the videos, and the content of `metrics.json`, for one clip of each test scene."""
    reader = ShardReader(shards, read_index(shards, "clips"), "test")
    samples = {json.loads(sample["json"])["scene"]: sample for sample in reader}
    reals = [np.stack(list(read_frames(sample["mp4"]))) for sample in samples.values()]
    coarse = [{look: LOOKS[look].video(real) for look in coarsener.looks} for real in reals]
    scores: dict[str, dict[str, list[dict[str, float]]]] = defaultdict(lambda: defaultdict(list))
    scenes = []
    for i, (name, sample) in enumerate(progress(samples.items(), "Generating", len(samples))):
        real, caption = reals[i], sample["txt"].decode()
        prior_only = fidelity(pipeline(real, caption, control=False).frames, real, perceptual)
        panels = {}
        for look, control in coarse[i].items():
            videos = {
                "generated": pipeline(control, caption).frames,
                "coarse_input": control,
                "wrong_control": pipeline(coarse[i - 1][look], caption).frames,
            }
            for row, video in videos.items():
                scores[look][row].append(fidelity(video, real, perceptual))
            scores[look]["prior_only"].append(prior_only)
            pseudo = np.stack(list(coarsen(coarsener, real, look, pipeline.fps)))
            panels[look] = [real, control, pseudo, videos["generated"]]
        scenes.append(Scene(name, caption, panels))
    looks = {look: {row: _mean(clips) for row, clips in rows.items()} for look, rows in scores.items()}
    overall = {row: _mean([rows[row] for rows in looks.values()]) for row in looks[coarsener.looks[0]]}
    return scenes, {**overall, "looks": looks}


def _mean(scores: list[dict[str, float]]) -> dict[str, float]:
    return {measure: fmean(score[measure] for score in scores) for measure in scores[0]}
