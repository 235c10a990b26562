"""One coarse video under four prompts, which opens the report and the README."""

from collections.abc import Sequence

from c2r.generation.pipeline import C2RPipeline
from c2r.media.frames import Frames
from c2r.mini.experiments.material import SIZE, HeldOutClip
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
"""A coarse video, and what each prompt makes of it."""


def world_showcase(pipeline: C2RPipeline) -> Showcase:
    """Show a few seconds of that scene's clay blockout."""
    blockout = Shot(SCENE, SIZE, NUM_FRAMES, pipeline.fps).blockout("clay")
    return _under(pipeline, blockout, [appearance.prompt() for appearance in APPEARANCES])


def showcase(pipeline: C2RPipeline, clips: Sequence[HeldOutClip]) -> Showcase:
    """Of footage, show the first held-out scene under the held-out captions."""
    if clips[0].judge:
        return world_showcase(pipeline)
    captions = list(dict.fromkeys(clip.caption for clip in clips))
    return _under(pipeline, next(iter(clips[0].coarse.values())), captions[: len(APPEARANCES)])


def _under(pipeline: C2RPipeline, coarse: Frames, prompts: list[str]) -> Showcase:
    return coarse, {prompt: pipeline(coarse, prompt).frames for prompt in prompts}
