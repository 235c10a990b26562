"""What c2r asks of a *standalone* prior: a published model that follows an input video by itself, with no adapters.

To add one, subclass `StandaloneSource` and `StandalonePrior`, and register the source in the entry-point group
`c2r.standalone_priors`, under the `_class_name` in its `model_index.json`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from c2r.priors.base import Prior, PriorSource
from c2r.priors.sampling import Sampling

GROUP = "standalone_priors"
NEGATIVE_PROMPT = "cartoon, 3D render, painting, flat colours, blurry, overexposed, subtitles, low quality"


@dataclass(frozen=True)
class StandaloneSettings:
    """How a model is meant to run, which a diffusers folder does not say.

    Args:
        method: Its method's name, for records.
        sampling: Its steps, guidance and shift.
        size: The width and height that it was trained at.
        num_frames: In a window.
        fps: The rate that it was trained at.
        text_length: Tokens in an encoded prompt.
        control: What it is shown of the input by default: `depth`, `grey` or `rgb`. None means that it has no control
            input, and noises the video itself: strength is then a noise level.
        strength: The default.
        takes_reference: Whether it uses `Edit.reference`.
    """

    method: str
    sampling: Sampling
    size: tuple[int, int]
    num_frames: int
    fps: float
    text_length: int
    control: str | None = None
    strength: float = 1.0
    takes_reference: bool = False


@dataclass(frozen=True)
class Edit:
    """One window's inputs. Pictures are uint8, and a video is (frames, channels, height, width).

    Args:
        video: What to follow.
        strength: How much control is applied, or the noise level: see `StandaloneSettings.control`.
        control_range: The part of the steps that are controlled.
        mask: One channel, white where `video` is followed. By default, everywhere.
        start: Frames that the result must begin with.
        kept: Pixels that it must fit, with their matte as a fourth channel.
        reference: An image, of any size.
    """

    video: Tensor
    strength: float
    control_range: tuple[float, float] = (0.0, 1.0)
    mask: Tensor | None = None
    start: Tensor | None = None
    kept: Tensor | None = None
    reference: Tensor | None = None


class StandalonePrior(Prior, Protocol):
    """A loaded one."""

    def edit(
        self,
        edit: Edit,
        text: Tensor,
        sampling: Sampling,
        generator: torch.Generator,
        on_step: Callable[[float], None],
        on_preview: Callable[[Tensor], None] | None = None,
    ) -> Tensor:
        """Generate one window. The other arguments, and the result, are those of `Prior.sample`."""


class StandaloneSource(PriorSource, Protocol):
    """One on disk or on the hub. Its `load` returns a `StandalonePrior`."""

    @property
    def settings(self) -> StandaloneSettings: ...
