"""The base class of the video metrics, and `Clip`, which caches the features that they compute from a video."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric


class Clip:
    """uint8 `frames` of shape (frames, 3, height, width), with a cache of results such as optical flow.

    Pass the same `Clip` to several metrics, or as the reference of several videos, and they share that cache.
    """

    def __init__(self, frames: Tensor) -> None:
        if frames.dtype != torch.uint8 or frames.ndim != 4 or frames.shape[1] != 3 or len(frames) < 2:
            raise ValueError(
                f"A video is {frames.dtype} {list(frames.shape)}; give uint8 (2 or more, 3, height, width)"
            )
        self.frames = frames
        self._cache: dict[Callable[[Tensor], Any], Any] = {}

    def cached[T](self, function: Callable[[Tensor], T]) -> T:
        """Return `function(frames)`, which is computed only once."""
        if function not in self._cache:
            self._cache[function] = function(self.frames)
        return self._cache[function]


class VideoMetric(Metric):
    """The mean over videos of a score for each. Videos on which it is NaN are left out."""

    is_differentiable = full_state_update = higher_is_better = False
    needs_reference = True
    total: Tensor
    count: Tensor

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.add_state("total", torch.tensor(0.0, dtype=torch.float64), dist_reduce_fx="sum")
        self.add_state("count", torch.tensor(0), dist_reduce_fx="sum")

    @abstractmethod
    def score(self, video: Clip, reference: Clip) -> float:
        """Score one video."""

    def update(self, video: Tensor | Clip, reference: Tensor | Clip | None = None) -> None:
        """Add one video and, if the metric needs one, its reference of the same shape."""
        if reference is None and self.needs_reference:
            raise ValueError(f"{type(self).__name__} compares two videos; give the reference too")
        pair = (video, video if reference is None else reference)
        first, second = (clip if isinstance(clip, Clip) else Clip(clip) for clip in pair)
        if first.frames.shape != second.frames.shape:
            raise ValueError(f"A video is {list(first.frames.shape)} but its reference is {list(second.frames.shape)}")
        if not math.isnan(score := self.score(first, second)):
            self.total += score
            self.count += 1

    def compute(self) -> Tensor:
        return self.total / self.count
