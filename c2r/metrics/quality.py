"""No-reference metrics: consistency by VBench's formula, and realism as a model judges it."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from c2r.media.frames import Frame
from c2r.metrics.base import Clip, VideoMetric
from c2r.metrics.frame_encoder import FrameEncoder
from c2r.runtime.tensors import to_frames

REALISM_QUESTION = (
    "These are frames of one video. How realistic is it, from 0 (plainly computer graphics or a drawing) "
    "to 100 (footage from a real camera)? Answer with one whole number and nothing else."
)


def consistency(features: Tensor) -> float:
    """Average each frame's cosine similarity to the previous and the first frame. `features` is (frames, dim)."""
    units = F.normalize(features.float(), dim=-1)
    similarity = (units[1:] * units[:-1]).sum(-1).clamp(min=0) + (units[1:] @ units[0]).clamp(min=0)
    return similarity.mean().item() / 2


class SubjectConsistency(VideoMetric):
    """VBench's formula on an encoder's class token. A frozen video scores 1."""

    higher_is_better, needs_reference = True, False

    def __init__(self, encoder: FrameEncoder, **options: Any) -> None:
        super().__init__(**options)
        self.encoder = encoder

    def score(self, video: Clip, reference: Clip) -> float:
        return consistency(video.cached(self.encoder).subject)


class BackgroundConsistency(SubjectConsistency):
    """The same on CLIP's image embedding or, for another encoder, on the mean of its patch tokens."""

    def score(self, video: Clip, reference: Clip) -> float:
        return consistency(video.cached(self.encoder).scene)


class Realism(VideoMetric):
    """A vision-language model's answer to `REALISM_QUESTION`. NaN if that is not one number from 0 to 100."""

    higher_is_better, needs_reference = True, False

    def __init__(self, judge: Callable[[Sequence[Frame]], str], **options: Any) -> None:
        super().__init__(**options)
        self.judge = judge

    def score(self, video: Clip, reference: Clip) -> float:
        answer = re.sub(r"(/|out of)\s*100\b", "", self.judge(list(to_frames(video.frames))))
        numbers = re.findall(r"-?\d+(?:\.\d+)?", answer)
        return float(numbers[0]) if len(numbers) == 1 and 0 <= float(numbers[0]) <= 100 else math.nan
