"""When a prompt names no colour, the seed should choose one, and the video should keep it."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from c2r.generation.pipeline import C2RPipeline
from c2r.mini.experiments.material import SIZE
from c2r.mini.world.measures import colours_in
from c2r.mini.world.scene import Scene, Shot


def try_seeds(pipeline: C2RPipeline, scenes: Sequence[Scene], num_seeds: int, num_frames: int) -> dict[str, Any]:
    """Generate each scene's clay blockout with several seeds, and one long video. Return what `metrics.json` has."""
    chosen, held = {}, []
    for number, scene in enumerate(scenes):
        prompt = scene.appearance.prompt().removeprefix(f"{scene.appearance.colour} ")
        still, long = (Shot(scene, SIZE, count, pipeline.fps) for count in (1, num_frames))
        frames = (pipeline(still.blockout("clay"), prompt, seed=seed).frames for seed in range(num_seeds))
        chosen[scene.name] = [colours_in(frame, still)[0] for frame in frames]
        colours = colours_in(pipeline(long.blockout("clay"), prompt, seed=number).frames, long)
        held.append(Counter(colours).most_common(1)[0][1] / num_frames)
    return {
        "colours": chosen,
        "num_seeds": num_seeds,
        "distinct_colours": fmean(len(set(colours)) for colours in chosen.values()),
        "seconds": num_frames / pipeline.fps,
        "frames_in_one_colour": fmean(held),
    }
