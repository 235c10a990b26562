"""Temporal stability of a pseudo-coarse video, relative to the real video that it was made from.

docs/reference/metrics.md has the equations. The paper names these four metrics and does not define them.
"""

from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from c2r.metrics.base import Clip, VideoMetric
from c2r.metrics.flow import FlowMetric, warp
from c2r.metrics.perceptual import Perceptual
from c2r.runtime.tensors import to_frames, to_unit

STILL_LPIPS, STILL_LEVELS = 1e-3, 0.1
"""Floors on the change between frames, in LPIPS and in 8-bit levels, so that two static videos have a ratio of 1."""
BLUR, TOLERANCE = 2.0, 1
"""In pixels: the smoothing Gaussian's deviation, and how far across and down an edge may lie from its match."""

CANNY_THRESHOLDS = (50, 100)
"""On Sobel's scale, after a blur of one pixel: an edge starts at a step of about 40 levels, and runs on down to 20."""


class PerceptualFlicker(VideoMetric):
    """Mean LPIPS between consecutive frames, over the same for the real video."""

    def __init__(self, perceptual: Perceptual | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.perceptual = perceptual or Perceptual()

    def score(self, video: Clip, reference: Clip) -> float:
        return video.cached(self._change) / reference.cached(self._change)

    def _change(self, frames: Tensor) -> float:
        return max(STILL_LPIPS, self.perceptual.consecutive(to_unit(frames.to(self.device))).mean().item())


class SmoothedFlicker(VideoMetric):
    """Mean absolute change between consecutive blurred frames, over the same for the real video."""

    def score(self, video: Clip, reference: Clip) -> float:
        return video.cached(self._change) / reference.cached(self._change)

    def _change(self, frames: Tensor) -> float:
        steps = np.diff(
            to_frames(frames).astype(np.float32), axis=0
        )  # a blur is linear, so it can follow the difference
        changes = [np.abs(cv2.GaussianBlur(step, (0, 0), BLUR)).mean() for step in steps]
        return max(STILL_LEVELS, float(np.mean(changes)))


class MotionError(FlowMetric):
    """Mean end-point error between the two videos' optical flow, in pixels."""

    def score(self, video: Clip, reference: Clip) -> float:
        return torch.hypot(*(video.cached(self.flow) - reference.cached(self.flow)).unbind(-1)).mean().item()


class BoundaryDice(FlowMetric):
    """Overlap of each frame's edges, warped along the real video's flow, with the next frame's. No edges score 1."""

    higher_is_better = True

    def score(self, video: Clip, reference: Clip) -> float:
        edges = video.cached(find_edges)
        warped, inside = warp(edges[:-1], reference.cached(self.flow))
        first, second = warped & inside, edges[1:] & inside
        matched = (first & self._dilate(second)).sum() + (second & self._dilate(first)).sum()
        count = first.sum() + second.sum()
        return (matched / count).item() if count else 1.0

    def _dilate(self, edges: Tensor) -> Tensor:
        return F.max_pool2d(edges.float(), 2 * TOLERANCE + 1, 1, TOLERANCE) > 0


def find_edges(frames: Tensor) -> Tensor:
    """Return boolean (frames, 1, height, width): Canny's edges, by the colour channel that changes most."""
    blurred = (cv2.GaussianBlur(frame, (0, 0), 1) for frame in to_frames(frames))
    edges = np.stack([cv2.Canny(frame, *CANNY_THRESHOLDS, L2gradient=True) for frame in blurred])
    return torch.from_numpy(edges > 0)[:, None].to(frames.device)
