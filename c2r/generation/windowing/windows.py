"""Cut a stream of frames into shots and windows, so that any length runs in constant memory."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from c2r.media.frames import Frame, Frames
from c2r.media.shots import CutDetector, thumbnail


def shots(frames: Iterable[Frame]) -> Iterator[Iterator[Frame]]:
    """Split a stream at its cuts, going by the first three channels. Read each shot to its end before the next."""
    detector, count = CutDetector(), 0

    def shot_of(frame: Frame) -> int:
        nonlocal count
        count += detector.starts_shot(thumbnail(frame[..., :3]))
        return count

    return (shot for _, shot in itertools.groupby(frames, shot_of))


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
    if len(window) == length:
        return window
    return np.concatenate([window, np.repeat(window[-1:], length - len(window), axis=0)])
