"""What generation asks of a *method*: turn one window of coarse frames into generated ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch

from c2r.media.frames import Frame, Frames


@dataclass(frozen=True)
class Window:
    """What a method is given. All pictures have one size.

    Args:
        coarse: The input's frames. A mask, if there is one, is their fourth channel.
        start: Frames that the result must begin with.
        reference: An image whose look it takes.
        keyframes: Images that it passes through, by the number of their frame in the window.
    """

    coarse: Frames
    start: Frames | None
    reference: Frame | None
    keyframes: dict[int, Frame]


class Method(Protocol):
    """A model with its prompt and settings, for one video. Reading, windows, joins and writing are done for it."""

    num_pixels: int
    """About how many a generated frame has."""
    size_multiple: int
    """What its width and height must be multiples of."""
    window_length: int
    frames_per_latent: int
    blends_keyframes: bool
    """Whether it draws keyframes only roughly, so that they must be blended in afterwards."""

    def __call__(self, window: Window, generator: torch.Generator, on_step: Callable[[float], None]) -> Frames:
        """Generate as many frames as the window has. `on_step` is told the share that is done."""
