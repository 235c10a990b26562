"""Tell how a matte marks its object, and reduce its frames to one channel."""

from collections.abc import Callable, Iterable

import numpy as np

from c2r.media.decoding.pictures import Pixels

_ONE = 1.5 / 255
"""No value of a matte of 0s and 1s reaches this."""


def matte_reader(frames: Iterable[Pixels]) -> Callable[[Pixels], Pixels]:
    """Look through a matte's values, and return the function that takes a frame of them to 0 to 1.

    The choice is made once: a frame that the object fills, or has left, says nothing of the others.
    """
    peak = 0.0
    for values in frames:
        if _alpha(values).min() < 1 - _ONE:
            return _alpha
        peak = max(peak, float(_brightest(values).max()))
        if peak > _ONE and values.shape[2] == 3:  # a video without alpha need not be read to its end
            break
    return _brightest if peak > _ONE else lambda values: np.sign(_brightest(values))


def _alpha(values: Pixels) -> Pixels:
    return np.nan_to_num(values[..., 3]).clip(0, 1) if values.shape[2] == 4 else np.ones_like(values[..., 0])


def _brightest(values: Pixels) -> Pixels:
    return np.nan_to_num(np.maximum(np.maximum(values[..., 0], values[..., 1]), values[..., 2])).clip(0, 1)
