"""What a mini run learns from and is tested on: the procedural world, or the user's footage."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol

from c2r.evaluation.fidelity import fidelity
from c2r.media.frames import Frames
from c2r.metrics.perceptual import Perceptual
from c2r.mini.world.measures import Judge

SIZE = (96, 64)
"""Of the mini configs."""


@dataclass(frozen=True)
class HeldOutClip:
    """A real clip that nothing was trained on, and its true coarse videos by look."""

    name: str
    caption: str
    wrong_caption: str
    real: Frames
    coarse: dict[str, Frames]
    judge: Judge | None = None
    """Only the world has the true renders that its measures need."""

    def scores(self, video: Frames, perceptual: Perceptual) -> dict[str, float]:
        """Compare a video with the real one, by every measure that this material has."""
        return fidelity(video, self.real, perceptual) | (self.judge.scores(video) if self.judge else {})


def mean_scores(scores: Iterable[dict[str, float]]) -> dict[str, float]:
    """Average each measure over the clips that have it."""
    values = defaultdict(list)
    for clip in scores:
        for measure, value in clip.items():
            values[measure].append(value)
    return {measure: fmean(column) for measure, column in values.items()}


class Material(Protocol):
    """The settings that it is built with are as in configs/demo/full.yaml."""

    identity: Any
    """What decides its content, so that a run on other material is not taken for this one."""

    def prepare(self, kind: str, output: Path) -> None:
        """Write the shards of `pairs` or of `clips`."""

    def held_out(self) -> Iterator[HeldOutClip]:
        """Yield one clip of each test scene."""

    def caption(self, origin: dict[str, Any]) -> str:
        """Describe the scene of a training pair, given its sample's `json`."""

    def true_coarse(self, real: Frames, origin: dict[str, Any], look: str) -> Frames:
        """Return the true coarse video of a training clip, given its sample's `json`. Only the oracle may see one."""
