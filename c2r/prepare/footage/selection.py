"""Choose which stretches of which sources become samples, and group them into shards."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from c2r.media.frames import Size
from c2r.prepare.footage.sources import Source


@dataclass(frozen=True)
class Selection:
    """Some of one source's samples."""

    source: Source
    size: Size
    """The source's own."""
    starts: range | list[int]
    """Each sample's first frame, at the recipe's rate. In a range, samples follow one another."""


def spread(count: int, total: int) -> list[int]:
    """Choose so many of range(total), evenly."""
    return [int((i + 0.5) * total / count) for i in range(count)]


def frame_range(source: Source, num_frames: int, fps: float) -> range:
    """Return the frames, at this rate, that lie wholly in the source's span."""
    if source.span is None:
        return range(num_frames)
    return range(math.ceil(source.span[0] * fps), min(num_frames, math.floor(source.span[1] * fps)))


def capped(selections: list[Selection], limit: int) -> list[Selection]:
    """Keep `limit` samples, shared as equally among the sources as their lengths allow. Earlier ones get any spare."""
    counts, left = {}, limit
    shortest_first = sorted(range(len(selections)), key=lambda i: (len(selections[i].starts), i))
    for num_served, i in enumerate(shortest_first):
        counts[i] = min(len(selections[i].starts), math.ceil(left / (len(selections) - num_served)))
        left -= counts[i]
    return [
        chosen
        if counts[i] == len(chosen.starts)
        else dataclasses.replace(chosen, starts=[chosen.starts[j] for j in spread(counts[i], len(chosen.starts))])
        for i, chosen in enumerate(selections)
        if counts[i]
    ]


def grouped(selections: list[Selection], size: int, may_split: bool) -> Iterator[list[Selection]]:
    """Yield groups of `size` samples or somewhat more. With `may_split`, a long source goes into several."""
    group: list[Selection] = []
    count = 0
    for whole in selections:
        step = size if may_split else len(whole.starts)
        for first in itertools.islice(range(len(whole.starts)), 0, None, step):
            group.append(dataclasses.replace(whole, starts=whole.starts[first : first + step]))
            count += len(group[-1].starts)
            if count >= size:
                yield group
                group, count = [], 0
    if group:
        yield group
