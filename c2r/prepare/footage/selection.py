"""Choose which stretches of which sources become samples, and group them into shards."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass

from c2r.media.frames import Size
from c2r.prepare.footage.sources import Source


@dataclass(frozen=True)
class Selection:
    """The samples to take from one source."""

    source: Source
    size: Size
    """The source's displayed size."""
    starts: range | list[int]
    """Each sample's first frame, at the recipe's rate. In a range, samples follow one another."""


def spread(count: int, total: int) -> list[int]:
    """Choose `count` evenly spaced numbers from range(total)."""
    return [int((i + 0.5) * total / count) for i in range(count)]


def frame_range(source: Source, num_frames: int, fps: float) -> range:
    """Return the frames, at this rate, that lie wholly in the source's span."""
    if source.span is None:
        return range(num_frames)
    return range(math.ceil(source.span[0] * fps), min(num_frames, math.floor(source.span[1] * fps)))


def capped(selections: list[Selection], limit: int) -> list[Selection]:
    """Keep `limit` samples, shared as equally among the sources as their lengths allow. Shorter ones go first."""
    kept, left = list(selections), limit
    shortest_first = sorted(enumerate(selections), key=lambda item: len(item[1].starts))
    for num_served, (i, selection) in enumerate(shortest_first):
        starts, share = selection.starts, math.ceil(left / (len(selections) - num_served))
        if share < len(starts):
            kept[i] = dataclasses.replace(selection, starts=[starts[j] for j in spread(share, len(starts))])
        left -= len(kept[i].starts)
    return [selection for selection in kept if selection.starts]


def grouped(selections: list[Selection], size: int, may_split: bool) -> Iterator[list[Selection]]:
    """Yield groups of `size` samples or somewhat more. With `may_split`, a long source goes into several."""
    group: list[Selection] = []
    count = 0
    for whole in selections:
        step = size if may_split else len(whole.starts)
        for first in range(0, len(whole.starts), step):
            group.append(dataclasses.replace(whole, starts=whole.starts[first : first + step]))
            count += len(group[-1].starts)
            if count >= size:
                yield group
                group, count = [], 0
    if group:
        yield group
