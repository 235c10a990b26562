"""One coarse video under four prompts, which opens the report and the README."""

from collections.abc import Sequence

from c2r.experiments.material import SIZE, HeldOutClip
from c2r.generation.pipeline import C2RPipeline
from c2r.media.frames import Frames
from c2r.world.appearance import Appearance
from c2r.world.scene import Scene, Shot

APPEARANCES = [
    Appearance("red", "grass", "noon"),
    Appearance("blue", "sand", "sunset"),
    Appearance("yellow", "asphalt", "night"),
    Appearance("purple", "snow", "fog"),
]
NUM_FRAMES = 49

type Showcase = tuple[Frames, dict[str, Frames]]
"""A coarse video, and what each prompt makes of it."""


def world_showcase(pipeline: C2RPipeline, scene: Scene) -> Showcase:
    """Show a few seconds of a scene's clay blockout."""
    blockout = Shot(scene, SIZE, NUM_FRAMES, pipeline.fps).blockout("clay")
    return _under(pipeline, blockout, [appearance.prompt() for appearance in APPEARANCES])


def showcase(pipeline: C2RPipeline, clips: Sequence[HeldOutClip]) -> Showcase:
    """Show the first held-out scene, however well it comes out. Footage takes its prompts from the captions."""
    if clips[0].judge:
        return world_showcase(pipeline, clips[0].judge.scene)
    captions = list(dict.fromkeys(clip.caption for clip in clips))
    return _under(pipeline, next(iter(clips[0].coarse.values())), captions[: len(APPEARANCES)])


def _under(pipeline: C2RPipeline, coarse: Frames, prompts: list[str]) -> Showcase:
    return coarse, {prompt: pipeline(coarse, prompt).frames for prompt in prompts}
