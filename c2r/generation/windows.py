"""Cut a stream of frames into windows, so that any length runs in constant memory."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from c2r.media.frames import Frame, Frames


def windows(frames: Iterable[Frame], length: int, overlap: int = 0) -> Iterator[Frames]:
    """Yield runs of `length` frames, each starting with the last `overlap` of the one before.

    The last may be shorter, but always has a frame of its own.
    """
    assert 0 <= overlap < length
    stream = iter(frames)
    kept: list[Frame] = []
    while fresh := list(itertools.islice(stream, length - len(kept))):
        window = kept + fresh
        yield np.stack(window)
        kept = window[len(window) - overlap :]


def pad(window: Frames, length: int) -> Frames:
    """Hold the last frame until the window has `length` frames."""
    return np.concatenate([window, np.repeat(window[-1:], length - len(window), axis=0)])
