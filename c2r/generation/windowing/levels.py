"""Arithmetic on frames that may be uint8 or uint16."""

import numpy as np
from numpy.typing import NDArray

from c2r.media.frames import Frames


def level_of(frames: Frames) -> int:
    """Return what one 8-bit level is in these frames: 1 or 257."""
    return np.iinfo(frames.dtype).max // 255


def rounded(values: NDArray[np.floating], like: Frames) -> Frames:
    """Round and clip values to the type of other frames."""
    return np.rint(values).clip(0, np.iinfo(like.dtype).max).astype(like.dtype)
