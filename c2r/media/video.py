"""A video in memory, and the choice of a size to work at."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from c2r.errors import UserError
from c2r.media.frames import Frame, Frames, Size, fit_size, resize, size_of
from c2r.media.reading import probe, read_frames
from c2r.media.writing import write_video

VideoSource: TypeAlias = str | os.PathLike[str] | Frames
"""A file, or uint8 frames of shape (frames, height, width, 3) that are already at the right rate."""


@dataclass(frozen=True)
class Video:
    """uint8 `frames` of shape (frames, height, width, 3), and their rate."""

    frames: Frames
    fps: float

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an H.264 file."""
        write_video(Path(path), self.frames, self.fps)


@dataclass(frozen=True)
class FittedVideo:
    """A video's frames, stretched a little to a size that a model can take, with nothing cropped."""

    frames: Iterator[Frame]
    num_frames: int
    output_size: Size
    """The size, of about as many pixels, that restores the source's aspect."""


def fit_video(source: VideoSource, fps: float, trained_size: Size, multiple: int) -> FittedVideo:
    """Open a video at about the pixel count of `trained_size`, with sides that are multiples of `multiple`."""
    num_pixels = trained_size[0] * trained_size[1]
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.ndim != 4 or source.shape[3] != 3 or not source.size:
            raise UserError(f"Frames are {source.dtype} {source.shape}; give uint8 (frames, height, width, 3).")
        shown, count = size_of(source[0]), len(source)
        size = fit_size(shown, num_pixels, multiple)
        frames: Iterator[Frame] = (resize(frame, size) for frame in source)
    else:
        info = probe(Path(source))
        shown, count = info.size, info.num_frames(fps)
        frames = read_frames(Path(source), fps, fit_size(shown, num_pixels, multiple))
    return FittedVideo(frames, count, fit_size(shown, num_pixels, 2))
