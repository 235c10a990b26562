"""The videos to score: the start of each in a folder, or the test clips of a set of shards."""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from c2r.console import progress, say
from c2r.data.shards import INDEX, ShardReader, read_index
from c2r.errors import UserError
from c2r.media.decoding.containers import name_of
from c2r.media.frames import Frames, Size, crop
from c2r.media.reader import read_frames
from c2r.media.search import find_videos
from c2r.media.sequences import open_folder
from c2r.prepare.footage.selection import spread

MAX_PIXELS = 2**29
"""In one clip: over 500 frames at 720p. Each is held in memory, with its flow."""


@dataclass(frozen=True)
class Cut:
    """The part of each video that is scored: its first frames, cropped at the centre to this aspect and resized."""

    size: Size
    num_frames: int
    fps: float = 16

    def __post_init__(self) -> None:
        if self.size[0] * self.size[1] * self.num_frames > MAX_PIXELS:
            raise UserError(f"{self} would not fit in memory; ask for a smaller size or fewer frames.")

    def __str__(self) -> str:
        return f"{self.size[0]}×{self.size[1]}, up to {self.num_frames} frames at {self.fps:g} fps"

    def read(self, source: Path | bytes, min_frames: int = 1) -> Frames:
        """Read one video. A folder of frames is assumed to have this rate."""
        readable = open_folder(source, self.fps) if isinstance(source, Path) and source.is_dir() else source
        first_frames = itertools.islice(read_frames(readable, self.fps), self.num_frames)
        frames = [crop(frame, self.size) for frame in first_frames]
        if len(frames) < min_frames:
            raise UserError(f"{name_of(source)} has fewer than {min_frames} frames.")
        return np.stack(frames)


class VideoSet:
    """Up to `limit` videos, spread evenly over a folder at any depth, one file, or the test split of clip shards."""

    def __init__(self, path: Path, limit: int, is_wanted: Callable[[Path], bool] = lambda _: True) -> None:
        """`is_wanted` chooses among the files of a folder."""
        self.path = path
        items: Sequence[int | Path]
        if (path / INDEX).is_file():
            self.shards = ShardReader(path, read_index(path, "clips"), "test")
            items = range(len(self.shards))
        else:
            items = [video for video in find_videos(path) if is_wanted(video)]
        if not items:
            raise UserError(f"{path} has no held-out videos; give a folder of them, or shards with a test split.")
        self.items = [items[number] for number in spread(min(limit, len(items)), len(items))]

    def read(self, cut: Cut, min_frames: int = 1) -> Iterator[tuple[str, Frames]]:
        """Yield each name and its frames. A video that is unreadable or too short is reported and left out."""
        count = 0
        for item in progress(self.items, f"Scoring {self.path}", len(self.items)):
            try:
                name, source = self._open(item)
                frames = cut.read(source, min_frames)
            except UserError as error:
                say(f"Skipped: {error}")
                continue
            count += 1
            yield name, frames
        if not count:
            raise UserError(f"No video in {self.path} could be used; see the lines above.")

    def _open(self, item: int | Path) -> tuple[str, Path | bytes]:
        """Return the name and the source of a file, or of a sample of the shards."""
        if isinstance(item, Path):
            return item.name if item == self.path else item.relative_to(self.path).as_posix(), item
        with self.shards.decoding(item) as sample:
            origin = json.loads(sample["json"])
            return f"{origin.get('source', item)} at {origin.get('start', 0):.2f} s", sample["mp4"]
