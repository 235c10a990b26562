"""How closely a generated video follows its control. docs/evaluation.md has the definitions."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from c2r.metrics.base import Clip, VideoMetric
from c2r.metrics.flow import Flow, dis_flow
from c2r.models.encoder import DinoEncoder

STRIDE = 8
"""Patches are matched in one frame of so many."""

STILL_PIXELS = 0.1
"""Flow shorter than about this counts as none, so that two still videos agree."""


class DinoDisplacement(VideoMetric):
    """Mean distance, in pixels, from each patch of the control to the video's patch that is most like it."""

    higher_is_better = False

    def __init__(self, encoder: DinoEncoder, **options: Any) -> None:
        super().__init__(**options)
        self.encoder = encoder

    def score(self, video: Clip, reference: Clip) -> float:
        ours, theirs = video.once(self._patches), reference.once(self._patches)
        places = torch.cartesian_prod(*(torch.arange(side, device=ours.device) for side in ours.shape[1:3])).float()
        pairs = zip(theirs.flatten(1, 2), ours.flatten(1, 2), strict=True)
        matches = torch.stack([(control @ made.T).argmax(1) for control, made in pairs])
        return (places[matches] - places).norm(dim=-1).mean().item() * self.encoder.spec.cell

    def _patches(self, frames: Tensor) -> Tensor:
        return F.normalize(self.encoder.control_features(frames[::STRIDE].to(self.device)), dim=-1)


class FlowAgreement(VideoMetric):
    """1 if the two videos' flows are the same, 0 if they are unrelated or one stands still, and -1 if opposed."""

    higher_is_better = True

    def __init__(self, flow: Flow = dis_flow, **options: Any) -> None:
        super().__init__(**options)
        self.flow = flow

    def score(self, video: Clip, reference: Clip) -> float:
        f, g = video.once(self.flow), reference.once(self.flow)
        floor = STILL_PIXELS**2
        return ((2 * (f * g).sum(-1).mean() + floor) / ((f.square() + g.square()).sum(-1).mean() + floor)).item()
