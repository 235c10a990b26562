"""How closely a generated video follows its control. docs/reference/metrics.md has the definitions."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from c2r.metrics.base import Clip, VideoMetric
from c2r.metrics.flow import FlowMetric
from c2r.models.encoder import DinoEncoder

STRIDE = 8
"""Patches are matched in every eighth frame."""

STILL_PIXELS = 0.1
"""Flow shorter than about this counts as none, so that two still videos agree."""


class DinoDisplacement(VideoMetric):
    """Mean distance, in pixels, from each patch of the control to the video's patch that is most like it."""

    def __init__(self, encoder: DinoEncoder, **options: Any) -> None:
        super().__init__(**options)
        self.encoder = encoder

    def score(self, video: Clip, reference: Clip) -> float:
        patches, control_patches = video.cached(self._patches), reference.cached(self._patches)
        positions = torch.cartesian_prod(
            *(torch.arange(side, device=patches.device) for side in patches.shape[1:3])
        ).float()
        pairs = zip(control_patches.flatten(1, 2), patches.flatten(1, 2), strict=True)
        matches = torch.stack([(control @ generated.T).argmax(1) for control, generated in pairs])
        return (positions[matches] - positions).norm(dim=-1).mean().item() * self.encoder.spec.cell

    def _patches(self, frames: Tensor) -> Tensor:
        return F.normalize(self.encoder.control_features(frames[::STRIDE].to(self.device)), dim=-1)


class FlowAgreement(FlowMetric):
    """1 if the two videos' flows are the same, 0 if they are unrelated or one stands still, and -1 if opposed."""

    higher_is_better = True

    def score(self, video: Clip, reference: Clip) -> float:
        f, g = video.cached(self.flow), reference.cached(self.flow)
        floor = STILL_PIXELS**2
        return ((2 * (f * g).sum(-1).mean() + floor) / ((f.square() + g.square()).sum(-1).mean() + floor)).item()
