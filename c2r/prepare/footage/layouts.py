"""Where the videos, scenes and captions are in a plain folder, in DL3DV and in SEKAI."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from c2r.errors import UserError
from c2r.media.decoding.containers import VIDEO_SUFFIXES
from c2r.media.search import find_files, path_key
from c2r.media.tables import read_rows
from c2r.prepare.engine.jobs import Skipped
from c2r.prepare.footage.sources import SearchResult, Source, search_folder

Layout = Literal["folder", "dl3dv", "sekai"]
SEKAI_RATE = 30
"""The frame numbers in SEKAI's names count at this rate, whatever the download's."""


@dataclass
class Footage:
    """One data set.

    Args:
        input: Its folder, within the recipe's `input`.
        layout: How it is laid out.
        table: Its CSV, as a path or as a name to look for in the folder. SEKAI needs one.
    """

    input: Path = Path()
    layout: Layout = "folder"
    table: Path | None = None

    def find(self, root: Path, suffixes: frozenset[str] | None) -> SearchResult:
        """List its sources, and what it names but cannot give."""
        folder = root / self.input
        if self.layout == "folder":
            return search_folder(folder, suffixes)
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder; give the one that {self.layout.upper()} was downloaded to.")
        return self._dl3dv(folder) if self.layout == "dl3dv" else self._sekai(folder)

    def _dl3dv(self, folder: Path) -> SearchResult:
        """`BATCH/HASH/video.mp4`. Every file has that name, so the scene is its folder."""
        table = self._table(folder, Path("DL3DV-valid.csv"))
        rows = read_rows(table, ["batch"]) if table else ()
        problems = {row["file"].lower() for _, row in rows if row.get("batch", "").lower() == "problem"}
        sources, skipped = [], []
        for path in (videos := find_files(folder, VIDEO_SUFFIXES)):
            name, scene = path.relative_to(folder), path.absolute().parent.name
            if scene.lower() in problems or "problem" in name.parts:
                skipped.append(Skipped("scenes that DL3DV marks as problems", str(path)))
            else:
                sources.append(Source(path, name.as_posix(), scene, ""))
        if not sources:
            raise UserError(f"{folder} has no video.mp4; download DL3DV-ALL-video, since its frames are too sparse.")
        return SearchResult(sources, skipped, {*videos, *filter(None, [table])})

    def _sekai(self, folder: Path) -> SearchResult:
        """A row names `ID_START_END.mp4`, which is either on disk or a part of the long video `ID`."""
        table = self._table(folder, None)
        if table is None:
            raise UserError("SEKAI's layout needs its CSV; set `table`, as in table=sekai-real-walking-hq.csv.")
        # YouTube's ids differ by case alone, so only suffixes are matched loosely.
        videos = {path.stem: path for path in find_files(folder, VIDEO_SUFFIXES)}
        sources: dict[str, Source] = {}
        skipped = []
        for line, row in read_rows(table, ["caption"]):
            name = Path(row.get("file", "").replace("\\", "/")).stem
            parts = re.fullmatch(r"(.+)_(\d+)_(\d+)", name)
            if not parts or int(parts[2]) >= int(parts[3]):
                if any(row.values()):
                    skipped.append(Skipped("rows with no clip name", f"{table}, line {line}"))
            elif path := videos.get(name) or videos.get(parts[1]):
                span = None if name in videos else (int(parts[2]) / SEKAI_RATE, int(parts[3]) / SEKAI_RATE)
                source = Source(path, path.relative_to(folder).as_posix(), parts[1], row.get("caption", ""), span)
                sources.setdefault(name, source)
            else:
                skipped.append(Skipped("missing videos", name))
        if not sources:
            raise UserError(f"{folder} has none of the videos that {table} names; give the folder that holds them.")
        known = {table, *(source.path for source in sources.values())}
        return SearchResult([sources[name] for name in sorted(sources)], skipped, known)

    def _table(self, folder: Path, optional: Path | None) -> Path | None:
        wanted = self.table or optional
        if wanted is None or (self.table and self.table.is_file()):
            return wanted
        found = [path for path in find_files(folder, {".csv"}) if path_key(path.name) == path_key(wanted.name)]
        if self.table and not found:
            raise UserError(f"{self.table} is neither a file nor in {folder}; give its path as table=PATH.")
        return found[0] if found else None
