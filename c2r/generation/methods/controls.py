"""Turn coarse frames into the kinds of control that VACE was trained on. A shaded render is not one of them."""

import itertools
from collections.abc import Callable, Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from c2r.console import say_once
from c2r.generation.methods.base import Depth
from c2r.media.frames import Frame, Frames

SURVEY_STRIDE = 4
"""A shot's range is estimated from one frame in so many. A Z pass, which costs nothing, is read whole."""
CLIPPED_SHARE = 0.1
"""So many of a shot's frames may pass its range: one that brushes past a wall would leave the others black."""


def grey(frames: Frames) -> Frames:
    """Return the luma, in three channels."""
    return _in_three_channels(np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]))


class DepthControl:
    """Inverse depth, near white and far black, on one scale for a shot.

    VACE stretches each frame by itself, so all that stands still grows darker whenever something comes close.
    """

    def __init__(self, estimate: Callable[[Frame], NDArray[np.float32]]) -> None:
        """`estimate` gives a frame's inverse depth. It is called only where there is no Z pass."""
        self.estimate, self.black, self.white, self.is_mist = estimate, 0.0, 1.0, False

    def survey(self, shot: Iterable[tuple[Frame, Depth | None]]) -> None:
        """Find the values that become black and white."""
        estimated, inverted, distances = [], [], []
        for is_sampled, (frame, z) in zip(itertools.cycle([True] + [False] * (SURVEY_STRIDE - 1)), shot):
            if z is not None:
                inverted.append(_extremes(_inverse(z)))
                distances.append(_extremes(z))
            elif is_sampled:
                estimated.append(_extremes(self.estimate(frame)))
        self.is_mist = bool(distances) and np.max(distances) <= 1
        if self.is_mist:
            say_once("The depth pass runs from 0 to 1, as a mist pass does, so its black is taken to be near.")
        lows, highs = np.transpose([(-far, -near) for near, far in distances] if self.is_mist else inverted + estimated)
        self.black = float(np.quantile(lows, CLIPPED_SHARE, method="lower"))
        self.white = float(np.quantile(highs, 1 - CLIPPED_SHARE, method="higher"))

    def __call__(self, frames: Frames, z: Depth | None) -> Frames:
        """Return the control of a window of the shot that was surveyed last."""
        if z is None:
            nearness = np.stack([self.estimate(frame) for frame in frames])
        else:  # a mist pass's 0 is not the camera, so its inverse would be meaningless
            nearness = -np.nan_to_num(z, nan=1, posinf=1) if self.is_mist else _inverse(z)
        levels = (nearness - self.black) / ((self.white - self.black) or 1)
        return _in_three_channels(np.rint(255 * levels.clip(0, 1)).astype(np.uint8))


def _inverse(z: Depth) -> NDArray[np.float32]:
    """Renderers mark the sky with a huge number, infinity, 0 or NaN. All become 0, or nearly."""
    return np.divide(1, z, out=np.zeros_like(z), where=z > 1e-6)


def _extremes(values: NDArray[np.float32]) -> tuple[float, float]:
    """Return the least and the greatest finite value, or zeros."""
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)


def _in_three_channels(levels: NDArray[np.uint8]) -> Frames:
    return np.repeat(levels[..., None], 3, axis=-1)
