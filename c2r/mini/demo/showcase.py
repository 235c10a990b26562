"""One coarse video under four prompts, which opens the report and the README, and under stills."""

from collections.abc import Sequence

import numpy as np

from c2r.generation.pipeline import C2RPipeline
from c2r.media.frames import Frames
from c2r.mini.demo.stills import BARE_PROMPT, reference_for
from c2r.mini.experiments.datasets import SIZE, HeldOutClip
from c2r.mini.world.appearance import Appearance
from c2r.mini.world.scene import Scene, Shot

APPEARANCES = [
    Appearance("red", "grass", "noon"),
    Appearance("blue", "sand", "sunset"),
    Appearance("yellow", "asphalt", "night"),
    Appearance("purple", "snow", "fog"),
]
NUM_FRAMES = 49
SCENE = Scene.numbered("test", 15)
"""A held-out scene whose blockout is easy to read, with a horizon and whole shapes."""

type Showcase = tuple[Frames, dict[str, Frames]]
"""A coarse video, and the video generated from it for each prompt."""


def world_showcase(pipeline: C2RPipeline) -> Showcase:
    """Generate from a few seconds of `SCENE`'s clay blockout."""
    blockout = Shot(SCENE, SIZE, NUM_FRAMES, pipeline.fps).blockout("clay")
    return blockout, {one.prompt(): pipeline(blockout, one.prompt()).frames for one in APPEARANCES}


def still_showcase(pipeline: C2RPipeline) -> dict[str, tuple[Frames, Frames]]:
    """Generate from the same blockout with no look in the prompt. Return each still, as a video, and its result."""
    shot = Shot(SCENE, SIZE, NUM_FRAMES, pipeline.fps)
    blockout, middle, shown = shot.blockout("clay"), NUM_FRAMES // 2, {}
    for number, appearance in enumerate(APPEARANCES[:-1], 1):
        still = reference_for(appearance, Scene.numbered("test", number))
        shown[f"Reference {number}"] = still, pipeline(blockout, BARE_PROMPT, reference=still)
    still = shot.finished(APPEARANCES[-1])[middle]
    shown[f"Keyframe at frame {middle}"] = still, pipeline(blockout, BARE_PROMPT, keyframes={middle: still})
    return {name: (np.stack([still] * NUM_FRAMES), video.frames) for name, (still, video) in shown.items()}


def showcase(pipeline: C2RPipeline, clips: Sequence[HeldOutClip]) -> Showcase:
    """With footage, generate from the first held-out scene with the held-out captions."""
    if clips[0].judge:
        return world_showcase(pipeline)
    coarse, captions = next(iter(clips[0].coarse.values())), list(dict.fromkeys(clip.caption for clip in clips))
    return coarse, {caption: pipeline(coarse, caption).frames for caption in captions[: len(APPEARANCES)]}
