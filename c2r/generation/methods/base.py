"""What generation asks of a *method*: turn one window of coarse frames into generated ones."""

from collections.abc import Callable
from typing import Protocol

import torch

from c2r.media.frames import Frames


class Method(Protocol):
    """A model with its prompt and settings, for one video. Reading, windows, joins and writing are done for it."""

    num_pixels: int
    """About how many a generated frame has."""
    size_multiple: int
    """What its width and height must be multiples of."""
    window_length: int
    frames_per_latent: int

    def __call__(
        self, coarse: Frames, start: Frames | None, generator: torch.Generator, on_step: Callable[[float], None]
    ) -> Frames:
        """Generate as many frames as `coarse` has, beginning with those of `start`.

        A mask, if there is one, is the fourth channel of `coarse`. `on_step` is told the share that is done.
        """
