"""Captions and scene names, from a table of videos or from a text file beside each one."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from c2r.console import say
from c2r.errors import UserError
from c2r.media.search import path_key
from c2r.media.tables import NoHeader, read_rows, read_text

METADATA = ("metadata.csv", "metadata.jsonl")


class Cell(NamedTuple):
    """A cell, and the table that it is in."""

    text: str
    table: Path


class Captions:
    """The caption and scene of each video in a folder.

    Args:
        videos: Files, or folders of frames.
        folder: The footage's folder.
        table: A CSV or JSON Lines file. By default, each `METADATA` file from `folder` down to the videos.
        columns: Other columns to read, for `cell`.
        allow_repeats: Whether a video may have several rows that disagree, for `rows`.
    """

    def __init__(
        self,
        videos: Sequence[Path],
        folder: Path,
        table: Path | None = None,
        columns: Sequence[str] = (),
        allow_repeats: bool = False,
    ) -> None:
        self._columns, self._allow_repeats = ("caption", "scene", *columns), allow_repeats
        within = {folder, *(place for video in videos for place in video.parents if place.is_relative_to(folder))}
        beside = sorted(file for place in within | {video.parent for video in videos} for file in place.iterdir())
        texts = {file.with_suffix(""): file for file in beside if file.suffix.lower() == ".txt" and file.is_file()}
        self.sidecars = {video: texts[_stem(video)] for video in videos if _stem(video) in texts}
        self.tables = [table] if table else [f for f in beside if f.name.lower() in METADATA and f.parent in within]
        self.unmatched: list[str] = []
        """The rows that name none of the videos, each as `TABLE, line N: NAME`."""

        self._videos: dict[str, set[Path]] = defaultdict(set)
        for video in videos:
            for key in (*_keys(video), *_keys(_stem(video))):
                self._videos[key].add(video)
        self._rows: dict[tuple[Path, bool], list[dict[str, Cell]]] = defaultdict(list)
        """By the video, and by whether they give its suffix."""
        self._scenes: dict[str, str] = {}
        for path in self.tables:
            try:
                self._read(path, [folder, path.parent, Path()] if table else [path.parent, folder, Path()])
            except NoHeader:
                if table or path.parent == folder:
                    raise
                say(f"{path} has no file and caption columns, so it is not used.")

    def text(self, video: Path) -> str:
        """Return the caption in a video's row, or else in its `NAME.txt`, or else an empty one."""
        if caption := self.cell(video, "caption"):
            return caption.text
        return " ".join(read_text(self.sidecars[video]).split()) if video in self.sidecars else ""

    def scene(self, video: Path) -> str:
        """Return the scene in a video's row, or an empty one."""
        return scene.text if (scene := self.cell(video, "scene")) else ""

    def report_unmatched(self) -> None:
        """Say how many rows name none of the videos."""
        if self.unmatched:
            say(f"Rows that name no video of the input: {len(self.unmatched)}, such as {self.unmatched[0]}")

    def cell(self, video: Path, column: str) -> Cell | None:
        """Look up a video's cell. A row that gives its suffix wins over one that leaves the suffix out."""
        rows = (row for has_suffix in (True, False) for row in self._rows.get((video, has_suffix), ()))
        return next((row[column] for row in rows if column in row), None)

    def rows(self, video: Path) -> list[dict[str, Cell]]:
        """Return a video's cells by column: of each of its rows if they disagree, and else of all as one row."""
        rows = self._rows.get((video, True)) or self._rows.get((video, False), [])
        if _disagree(rows):
            return rows
        return [{column: cell for column in self._columns if (cell := self.cell(video, column))}]

    def _read(self, table: Path, bases: list[Path]) -> None:
        """Match a table's rows to the videos, resolving relative names against each of `bases` in turn."""
        for line, row in read_rows(table, self._columns):
            name = row.get("file", "").replace("\\", "/")
            keys = (key for base in bases for key in _keys(base / name))
            videos = next(filter(None, map(self._videos.get, keys)), set()) if name else set()
            if not videos and any(row.values()):
                self.unmatched.append(f"{table}, line {line}: {row.get('file') or 'no file name'}")
            if scene := row.get("scene"):  # "Quay" and "quay" must not land in different splits
                row["scene"] = self._scenes.setdefault(unicodedata.normalize("NFKC", scene).casefold(), scene)
            for video in videos:
                rows = self._rows[video, path_key(name).endswith(video.suffix.casefold())]
                cells = {column: Cell(row[column], table) for column in filter(row.get, self._columns)}
                if cells and cells not in rows:
                    rows.append(cells)
                if not self._allow_repeats and _disagree(rows):
                    raise UserError(f"{table}, line {line}: {name} has two different rows; keep one.")


def _disagree(rows: list[dict[str, Cell]]) -> bool:
    cells = {(column, cell.text) for row in rows for column, cell in row.items()}
    return len(cells) > len(dict(cells))


def _stem(video: Path) -> Path:
    return video if video.is_dir() else video.with_suffix("")


def _keys(path: Path) -> Iterator[str]:
    """Spell a path from the strictest way to the loosest: as it is, with links followed, and then in any case."""
    yield (absolute := os.path.normpath(path.absolute()))
    yield (real := os.path.realpath(path))
    yield from (f"any case: {path_key(spelling)}" for spelling in (absolute, real))
