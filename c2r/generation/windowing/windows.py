"""Cut a stream of frames into shots and windows, so that any length runs in constant memory."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter

import numpy as np

from c2r.media.frames import Frame, Frames
from c2r.media.shots import CutDetector, thumbnail


def with_shot_numbers[T](items: Iterable[T], picture: Callable[[T], Frame]) -> Iterator[tuple[int, T]]:
    """Pair each item with the number of cuts before it, going by the first three channels of its picture."""
    detector, count = CutDetector(), 0
    for item in items:
        count += detector.starts_shot(thumbnail(picture(item)[..., :3]))
        yield count, item


def by_shot[T](numbered: Iterable[tuple[int, T]]) -> Iterator[Iterator[T]]:
    """Group what `with_shot_numbers` yields. What is unread of a shot is passed over when the next is asked for."""
    return (map(itemgetter(1), shot) for _, shot in itertools.groupby(numbered, itemgetter(0)))


def shots(frames: Iterable[Frame]) -> Iterator[Iterator[Frame]]:
    """Split a stream at its cuts."""
    return by_shot(with_shot_numbers(frames, lambda frame: frame))


def runs[T](items: Iterable[T], length: int, overlap: int = 0) -> Iterator[list[T]]:
    """Yield runs of `length` items, each starting with the last `overlap` of the one before.

    The last may be shorter, but always has an item of its own.
    """
    assert 0 <= overlap < length
    stream = iter(items)
    kept: list[T] = []
    while fresh := list(itertools.islice(stream, length - len(kept))):
        run = kept + fresh
        yield run
        kept = run[len(run) - overlap :]


def windows(frames: Iterable[Frame], length: int, overlap: int = 0) -> Iterator[Frames]:
    """Yield `runs` of frames as arrays."""
    return map(np.stack, runs(frames, length, overlap))


def pad(window: Frames, length: int) -> Frames:
    """Hold the last frame until the window has `length` frames."""
    if len(window) == length:
        return window
    return np.concatenate([window, np.repeat(window[-1:], length - len(window), axis=0)])
