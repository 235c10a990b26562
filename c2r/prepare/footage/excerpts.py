"""Decode the selected stretches of a source, and crop them. Those with a cut, black or frozen frames are skipped."""

import itertools
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from c2r.media import shots
from c2r.media.frames import Frame, Size, crop
from c2r.media.planes import PlanarClip, Planes
from c2r.media.reader import Readable, read_frames, read_planes
from c2r.prepare.engine.jobs import Skipped
from c2r.prepare.footage.selection import Selection
from c2r.prepare.footage.sources import Source

SEEK_SECONDS = 8
"""Seeking pays across a gap longer than this, which is about the distance between keyframes."""


@dataclass(frozen=True)
class View:
    """The part of a frame that a sample shows."""

    size: Size
    zoom: float = 1.0
    x: float = 0.5
    y: float = 0.5
    is_mirrored: bool = False
    channels: tuple[int, ...] = (0, 1, 2)

    def of_map(self, plane: NDArray[Any]) -> NDArray[Any]:
        """Crop and mirror any array that covers the frame, such as its depth."""
        return crop(plane, self.size, self.zoom, self.x, self.y)[:, :: -1 if self.is_mirrored else 1]

    def of(self, frame: Frame) -> Frame:
        """Crop, mirror and recolour a frame."""
        view = self.of_map(frame)
        return np.ascontiguousarray(view if self.channels == (0, 1, 2) else view[..., self.channels])

    def of_clip(self, pictures: Sequence[Any]) -> Sequence[Frame]:
        """Apply the view to RGB frames, or to YUV `Planes`, which can only be cropped at the centre."""
        if isinstance(pictures[0], Planes):
            return PlanarClip([planes.crop(self.size) for planes in pictures])
        return [self.of(frame) for frame in pictures]


@dataclass(frozen=True)
class Excerpt:
    """One sample's frames, and where they came from."""

    source: Source
    first: int
    fps: float
    view: View
    frames: Sequence[Frame]

    @property
    def origin(self) -> dict[str, Any]:
        """What a sample's `json` holds."""
        return {"source": self.source.name, "scene": self.source.scene, "start": self.first / self.fps}

    def __str__(self) -> str:
        return f"{self.source.name} at {self.first / self.fps:.2f} s"


def read_excerpts(
    selection: Selection,
    video: Readable,
    fps: float,
    length: int,
    size: Size,
    views: Iterator[View],
    drop: Collection[str],
    in_yuv: bool,
) -> Iterator[Excerpt | Skipped]:
    """Decode the source once, at `size`. Samples that follow one another start afresh at each cut."""
    source, starts, noun = selection.source, selection.starts, "clips" if length > 1 else "stills"
    is_consecutive = isinstance(starts, range)
    for run in _runs(starts, length + SEEK_SECONDS * fps):
        num_views, cuts = Counter(run), shots.CutDetector()
        window: deque[Any] = deque(maxlen=length)
        thumbnails: deque[Frame] = deque(maxlen=length)
        pictures: Iterator[Any] = (read_planes if in_yuv else read_frames)(video, fps, size, run[0])
        frames = itertools.islice(pictures, run[-1] + length - run[0])
        first = run[0] - length
        for first, frame in enumerate(frames, run[0] + 1 - length):
            thumbnail = shots.thumbnail(frame)
            if "cuts" in drop and length > 1 and cuts.starts_shot(thumbnail) and window:
                window.clear()
                if is_consecutive:
                    yield Skipped("clips across a cut", f"{source.name} at {(first + length - 1) / fps:.2f} s")
            window.append(frame)
            thumbnails.append(thumbnail)
            for view in itertools.islice(views, len(window) == length if is_consecutive else num_views[first]):
                excerpt = Excerpt(source, first, fps, view, [])
                if len(window) < length:
                    yield Skipped("clips across a cut", str(excerpt))
                elif "black" in drop and shots.is_black(thumbnails):
                    yield Skipped(f"black {noun}", str(excerpt))
                elif "frozen" in drop and shots.is_frozen(thumbnails):
                    yield Skipped(f"frozen {noun}", str(excerpt))
                else:
                    yield Excerpt(source, first, fps, view, view.of_clip(window))
            if is_consecutive and len(window) == length:
                window.clear()
        if first < run[-1]:
            yield Skipped("videos that end early", f"{source.name}, before {(run[-1] + length) / fps:.2f} s")
            return


def _runs(starts: range | list[int], max_gap: float) -> list[list[int]]:
    runs = [[starts[0]]]
    for before, start in itertools.pairwise(starts):
        if start - before > max_gap:
            runs.append([])
        runs[-1].append(start)
    return runs
