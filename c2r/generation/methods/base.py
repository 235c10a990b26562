"""What generation asks of a *method*: turn one window of coarse frames into generated ones."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from c2r.media.frames import Frame, Frames
from c2r.runtime.tensors import to_frames, to_uint8

type Depth = NDArray[np.float32]
"""A renderer's Z pass, which grows with distance: (height, width), or (frames, height, width)."""
type Preview = Callable[[Frames], None]
"""Is given rough uint8 frames of a window while it is sampled."""


@dataclass(frozen=True)
class Window:
    """What a method is given. All pictures have one size, and are uint8 but for the Z pass.

    Args:
        coarse: The input's frames. A mask, if there is one, is their fourth channel.
        start: Frames that the result must begin with.
        reference: An image whose look it takes.
        keyframes: Images that it passes through, by the number of their frame in the window.
        kept: Pixels that the result must fit, with a matte as their fourth channel: 255 is kept, and 0 generated.
            They are pasted over the result afterwards, so a method need not draw them exactly.
        depth: The Z pass, if one was given.
        once: `once(key, encode)` returns `encode()`, or what that gave for this window and key in an earlier take.
            It is for work that depends on `coarse` and `depth` alone. The key names the encoder.
    """

    coarse: Frames
    start: Frames | None
    reference: Frame | None
    keyframes: dict[int, Frame]
    kept: Frames | None = None
    depth: Depth | None = None
    once: Callable[[Hashable, Callable[[], Tensor]], Tensor] = lambda _, encode: encode()


class Method(Protocol):
    """A model with its prompt and settings, for one video. Reading, windows, joins and writing are done for it."""

    num_pixels: int
    """About how many a generated frame has, unless a size is asked for."""
    size_multiple: int
    """What its width and height must be multiples of."""
    window_length: int
    frames_per_latent: int
    blends_keyframes: bool
    """Whether it draws keyframes only roughly, so that they must be blended in afterwards."""
    surveys_shots: bool = False
    """Whether it needs `survey`, for which the input is decoded a second time."""

    def survey(self, shot: Iterator[tuple[Frame, Depth | None]]) -> None:
        """See a whole shot's RGB frames, each with its Z pass if there is one, before the shot's first window."""
        return

    def __call__(
        self,
        window: Window,
        generator: torch.Generator,
        on_step: Callable[[float], None],
        on_preview: Preview | None = None,
    ) -> Frames:
        """Generate as many frames as the window has, `quantised`. `on_step` is told the share that is done."""


def quantised(video: Tensor, bit_depth: int) -> Frames:
    """Round a decoder's (frames, 3, height, width) floats in [0, 1] to uint8 or uint16 frames."""
    levels = to_uint8(video)  # refuses NaN
    return to_frames(levels if bit_depth == 8 else (video.float().clamp(0, 1) * 65535).round().to(torch.uint16))
