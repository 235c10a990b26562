"""Make a video pass exactly through its keyframes, with no jump."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from c2r.generation.windowing.levels import level_of, rounded
from c2r.media.frames import Frame, to_bit_depth

BLEND_FRAMES = 12
"""On each side of a keyframe."""
STEADIED_FRAMES, FLICKER_LEVELS = 4, 48
"""Beside a keyframe, changes that motion does not explain fade in over one latent frame, unless they are larger than
flicker: those show something new."""
MIN_STEADIED_REACH = 2 * STEADIED_FRAMES


def blend_keyframes(shot: Iterable[Frame], keyframes: Mapping[int, Frame], first: int) -> Iterator[Frame]:
    """Yield a shot whose frames are numbered from `first`, with each keyframe in its place.

    A model draws a keyframe only roughly, since a latent frame holds several frames. What it misses is carried to the
    frames on both sides along the optical flow, fading out with distance, or by the next keyframe.
    """
    stream, held = enumerate(shot, first), deque[Frame]()
    pending: deque[tuple[int, Frame]] = deque()
    while item := pending.popleft() if pending else next(stream, None):
        number, frame = item
        if number in keyframes:
            reach = [
                min(
                    [BLEND_FRAMES, *(side * (other - number) - 1 for other in keyframes if side * (other - number) > 0)]
                )
                for side in (-1, 1)
            ]
            pending.extend(itertools.islice(stream, max(0, reach[1] - len(pending))))
            missed = keyframes[number].astype(np.float32) - frame
            for place, blended in enumerate(_carried(missed, frame, list(held)[::-1], reach[0])):
                held[-1 - place] = blended
            for place, blended in enumerate(_carried(missed, frame, [later for _, later in pending], reach[1])):
                pending[place] = pending[place][0], blended
            frame = keyframes[number]
        held.append(frame)
        if len(held) > BLEND_FRAMES:
            yield held.popleft()
    yield from held


def _carried(missed: NDArray[np.float32], start: Frame, frames: list[Frame], reach: int) -> Iterator[Frame]:
    """Add what `start` misses to up to `reach` frames that lead away from it."""
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow.setFinestScale(0)
    sources = grid = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in start.shape[1::-1])))
    for distance, (nearer, frame) in enumerate(itertools.pairwise([start, *frames[:reach]]), 1):
        here, there = (cv2.cvtColor(to_bit_depth(one, 8), cv2.COLOR_RGB2GRAY) for one in (frame, nearer))
        sources = _sampled(sources, grid + flow.calc(here, there, None))  # type: ignore[call-overload]
        blended = frame + (1 - distance / (reach + 1)) * _sampled(missed, sources)
        # Nearer to another keyframe, the way to that one would count as flicker.
        if reach >= MIN_STEADIED_REACH and distance <= STEADIED_FRAMES:
            change = frame - _sampled(start.astype(np.float32), sources)
            flicker = change * np.exp(-np.square(change / (FLICKER_LEVELS * level_of(frame))).mean(-1, keepdims=True))
            blended -= (1 - distance / (STEADIED_FRAMES + 1)) * flicker
        yield rounded(blended, frame)


def _sampled(image: NDArray[np.float32], places: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
