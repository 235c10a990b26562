"""Optical flow estimators, warping along flow, and the base class of the metrics that use flow."""

import itertools
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from c2r.errors import UserError
from c2r.metrics.base import VideoMetric
from c2r.runtime.precision import best_device
from c2r.runtime.pretrained import loading
from c2r.runtime.tensors import to_frames, to_unit

type Flow = Callable[[Tensor], Tensor]
"""Maps uint8 (frames, 3, height, width) to (frames − 1, height, width, 2): for each pixel of each frame but the first,
the x and y to add to reach the place where it was in the frame before."""

MIN_SIDE = 32
"""DIS needs room for its patches on several scales."""


def dis_flow(frames: Tensor) -> Tensor:
    """OpenCV's dense inverse search: its medium preset, refined down to the full resolution."""
    if min(frames.shape[-2:]) < MIN_SIDE:
        raise UserError(f"Flow needs {MIN_SIDE} pixels on each side, not {min(frames.shape[-2:])}; use a larger size.")
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(0)
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in to_frames(frames)]
    flows = [estimator.calc(after, before, None) for before, after in itertools.pairwise(greys)]  # type: ignore[call-overload]
    return torch.from_numpy(np.stack(flows)).to(frames.device)


class RaftFlow:
    """torchvision's RAFT. Its weights come from torchvision's host."""

    MIN_SIDE, MULTIPLE, PAIRS_PER_PASS = 128, 8, 4

    def __init__(self) -> None:
        from torchvision.models.optical_flow import Raft_Large_Weights, raft_large  # takes a second to import

        self.device, self.network = best_device(), raft_large()
        with loading("torchvision's RAFT"):
            self.network.load_state_dict(Raft_Large_Weights.DEFAULT.get_state_dict(progress=False, weights_only=True))
        self.network.to(self.device).eval()

    @torch.no_grad()
    def __call__(self, frames: Tensor) -> Tensor:
        shape = frames.shape[-2:]
        input_size = [max(self.MIN_SIDE, -(-side // self.MULTIPLE) * self.MULTIPLE) for side in shape]
        images = F.interpolate(to_unit(frames.to(self.device)), input_size, mode="bilinear") * 2 - 1
        pairs = zip(images[1:].split(self.PAIRS_PER_PASS), images[:-1].split(self.PAIRS_PER_PASS), strict=True)
        flow = F.interpolate(torch.cat([self.network(*pair)[-1] for pair in pairs]), shape, mode="area")
        return (flow.movedim(1, -1) * flow.new_tensor([shape[1] / input_size[1], shape[0] / input_size[0]])).to(
            frames.device
        )


def choose_flow(name: str) -> Flow:
    """Return `dis` or `raft`."""
    return RaftFlow() if name == "raft" else dis_flow


class FlowMetric(VideoMetric):
    """A metric with an optical flow estimator."""

    def __init__(self, flow: Flow = dis_flow, **options: Any) -> None:
        super().__init__(**options)
        self.flow = flow


def warp(planes: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
    """Warp each of (frames, channels, height, width) onto the next frame, with nearest-neighbour sampling.

    Returns:
        The warped planes, and a boolean (frames, 1, height, width) of the pixels that came from inside the frame.
    """
    height, width = planes.shape[-2:]
    x = (flow[..., 0] + torch.arange(width, device=flow.device)).round().long()
    y = (flow[..., 1] + torch.arange(height, device=flow.device)[:, None]).round().long()
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    indices = ((y * width + x) * inside).flatten(1)[:, None].expand(-1, planes.shape[1], -1)
    return planes.flatten(2).gather(2, indices).view(planes.shape), inside[:, None]
