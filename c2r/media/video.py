"""Generation's input and output: `OpenVideo` reads any video source, and `Video` saves a result."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from c2r.errors import UserError
from c2r.media.frames import Frame, Frames, Size, resize, size_of
from c2r.media.outputs import file_ids, require_not_input
from c2r.media.reader import VideoInfo, frame_numbers, probe, read_frames
from c2r.media.sequences import FrameFolder, open_folder
from c2r.media.sound import sound_layout
from c2r.media.writer import write_frames, write_video

type VideoSource = str | os.PathLike[str] | FrameFolder | Frames
"""A video, an image, a folder of frames, or uint8 frames of shape (frames, height, width, 3)."""


@dataclass(frozen=True)
class Video[Pictures: Iterable[Frame]]:
    """A video to save.

    Args:
        frames: An array, or an iterator that makes them as they are saved.
        fps: Their rate.
        sound: A file whose sound they have.
        record: How they were made.
        inputs: The files that they were made from, which `save` never replaces.
    """

    frames: Pictures
    fps: float | Fraction
    sound: Path | None = None
    record: dict[str, Any] = field(default_factory=dict)
    inputs: tuple[Path, ...] = ()

    def save(self, path: str | os.PathLike[str], overwrite: bool = True) -> None:
        """Write an H.264 file or, at a path without a suffix, a folder of PNG frames."""
        require_not_input(Path(path), file_ids(self.inputs))
        write = write_video if Path(path).suffix else write_frames
        write(Path(path), self.frames, self.fps, sound=self.sound, record=self.record, overwrite=overwrite)


class OpenVideo:
    """A `VideoSource` with its size, duration and frame rate in `info`."""

    def __init__(self, source: VideoSource, fps: float | Fraction, max_seconds: float | None = None) -> None:
        """`fps` is the rate of a folder or an array."""
        self.source: Path | FrameFolder | Frames
        if isinstance(source, np.ndarray):
            if source.dtype != np.uint8 or source.ndim != 4 or source.shape[3] != 3 or not source.size:
                raise UserError(f"Frames are {source.dtype} {source.shape}; give uint8 (frames, height, width, 3).")
            self.source, self.info = source, VideoInfo(size_of(source[0]), len(source) / Fraction(fps), Fraction(fps))
        else:
            path = source if isinstance(source, FrameFolder) else Path(source)
            self.source = open_folder(path, fps) if isinstance(path, Path) and path.is_dir() else path
            self.info = probe(self.source, max_seconds=max_seconds)
        self.sound = self.source if isinstance(self.source, Path) and sound_layout(self.source) else None
        """The file, if it has sound."""

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that it reads."""
        if isinstance(self.source, np.ndarray):
            return ()
        return self.source.files if isinstance(self.source, FrameFolder) else (self.source,)

    def __str__(self) -> str:
        return "the array" if isinstance(self.source, np.ndarray) else str(self.source)

    def frames(self, fps: float | Fraction | None, size: Size, is_mask: bool = False) -> Iterator[Frame]:
        """As `read_frames`."""
        if not isinstance(frames := self.source, np.ndarray):
            return read_frames(frames, fps, size, is_mask=is_mask)
        return (resize(frames[number], size) for number in frame_numbers(self.info, fps))
