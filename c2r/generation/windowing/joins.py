"""Make one shot out of overlapping windows, with no visible joins and no drift in colour."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from c2r.generation.windowing.levels import level_of, rounded
from c2r.generation.windowing.windows import runs
from c2r.media.frames import Frame, Frames

TOLERANCE = 3.0
"""A window's colours may differ from the first window's by this many times as much as their controls' do."""


@dataclass(frozen=True)
class Overlap:
    """What a window shares with the one before: frames that it must start with, and then frames that cross-fade."""

    num_pinned: int
    num_faded: int

    @classmethod
    def of(cls, length: int, frames_per_latent: int) -> "Overlap":
        """Pin whole latents, about a tenth of the window, which is enough to pass on how things move."""
        num_pinned = min(length - 1, 1 + length // (10 * frames_per_latent) * frames_per_latent)
        return cls(num_pinned, min(frames_per_latent, (length - num_pinned) // 4))

    def stride(self, length: int) -> int:
        """Count the frames from one window's start to the next one's."""
        return length - self.num_pinned - self.num_faded


class ColourAnchor:
    """Holds each channel's mean and contrast to the shot's first window. Matching the last would follow a drift."""

    def __init__(self) -> None:
        self.first: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None

    def __call__(self, generated: Frames, control: Frames) -> Frames:
        """Correct a window by no more than it has strayed."""
        own, controls = _statistics(generated), _statistics(control)
        if self.first is None:
            self.first = own, controls
        tolerance = TOLERANCE * np.abs(controls - self.first[1]).max()
        mean, contrast = own.clip(self.first[0] - tolerance, self.first[0] + tolerance)
        if np.array_equal([mean, contrast], own):
            return generated
        level = level_of(generated)
        table = (np.arange(255 * level + 1)[:, None] / level - own[0]) * (contrast + 1) / (own[1] + 1) + mean
        return np.asarray(cv2.LUT(_stacked(generated), rounded(table * level, generated)[None])).reshape(
            generated.shape
        )


def _stacked(frames: Frames) -> Frame:
    return frames.reshape(-1, *frames.shape[2:])


def _statistics(frames: Frames) -> NDArray[np.float64]:
    """Return the means and the deviations of red, green and blue, in 8-bit levels."""
    return np.array(cv2.meanStdDev(_stacked(frames)), np.float64)[:, :3, 0] / level_of(frames)


def join_windows[T](
    shot: Iterable[T], length: int, overlap: Overlap, generate: Callable[[list[T], Frames | None], Frames]
) -> Iterator[Frame]:
    """Yield one frame for each of the shot's.

    `generate` maps a window of them, and the frames that the result must start with, to as many generated frames.
    """
    pinned, split = overlap.num_pinned, overlap.stride(length)
    shared: Frames | None = None
    for window in runs(shot, length, length - split):
        generated = generate(window, shared[:pinned] if shared is not None and pinned else None)
        if shared is not None:
            generated = np.concatenate([_cross_fade(shared, generated, pinned), generated[len(shared) + 1 :]])
        yield from generated[:split]
        shared = generated[split:]
    yield from () if shared is None else shared


def _cross_fade(old: Frames, new: Frames, num_pinned: int) -> Frames:
    """Go from one window's version of the shared frames to the next one's, and one frame on.

    The fade reaches a frame beyond each end, taking the nearest difference there, so that even a short one is even.
    """
    count = len(old)
    if count == num_pinned:
        return np.concatenate([old, new[count : count + 1]])
    differences = new[num_pinned:count].astype(np.float32) - old[num_pinned:]
    differences = np.concatenate([differences[:1], differences, differences[-1:]])
    weights = (np.arange(len(differences), dtype=np.float32).reshape(-1, 1, 1, 1) + 0.5) / len(differences)
    fade = np.concatenate([old[num_pinned - 1 :], new[count : count + 1] - differences[-1]]) + weights * differences
    return np.concatenate([old[: num_pinned - 1], rounded(fade, old)])
