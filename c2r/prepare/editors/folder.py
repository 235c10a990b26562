"""Pairs that the user already has, such as renders from their own engine."""

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from c2r.errors import UserError
from c2r.media.frames import Frame, aspects_differ
from c2r.media.reader import probe, read_frames
from c2r.media.search import by_stem, find_files
from c2r.prepare.editors.alignment import AlignmentFilter
from c2r.prepare.engine.jobs import Plan, Skip
from c2r.prepare.footage.excerpts import Excerpt
from c2r.prepare.footage.sources import SearchResult, Source, search_folder
from c2r.prepare.pairs import PairRecipe


@dataclass(kw_only=True)
class FolderPairRecipe(PairRecipe):
    """`input/real/NAME.jpg` pairs with `input/LOOK/NAME.png`, and so on. Both may be videos.

    Args:
        looks: The folders to read. By default, all beside `real`.
        alignment: If set, each twin is measured against its real image, and then kept, shifted back or rejected.
    """

    looks: list[str] = field(default_factory=list)
    alignment: AlignmentFilter | None = field(default_factory=AlignmentFilter)

    def describe(self) -> dict[str, Any]:
        children = sorted(self.input.iterdir()) if self.input.is_dir() else []
        self.folders = {"-".join(p.name.lower().split()): p for p in children if p.is_dir() and p.name[0] != "."}
        if "real" not in self.folders or not self.available_looks():
            raise UserError(f"{self.input} must hold a folder `real`, and beside it one folder for each look.")
        self.looks = self.looks or self.available_looks()
        return super().describe()

    def available_looks(self) -> list[str]:
        return [name for name in self.folders if name != "real"]

    def find(self) -> SearchResult:
        self.twins: dict[tuple[str, str], Path] = {}
        for look in self.looks:
            for stem, paths in by_stem(find_files(self.folders[look], self.suffixes), self.folders[look]).items():
                if len(paths) > 1:
                    raise UserError(f"{paths[0]} and {paths[1]} could both be the twin; remove one.")
                self.twins[look, stem] = paths[0]
        return search_folder(self.folders["real"], self.suffixes)

    def files_of(self, source: Source) -> list[Path]:
        return [source.path, *filter(None, (self.twins.get((look, source.twin_key)) for look in self.looks))]

    def plan(self) -> Plan:
        plan = super().plan()
        plan.inputs = [plan.inputs, [(key, path.stat().st_size) for key, path in self.twins.items()]]
        return plan

    def edit(self, still: Excerpt, look: str) -> Frame:
        path = self.twins.get((look, still.source.twin_key))
        if path is None:
            raise Skip("missing twins", f"{still.source.name} in {look}")
        try:
            real, twin = (probe(one, trust_header=True) for one in (still.source.path, path))
            with closing(read_frames(path, self.fps, first=still.first)) as frames:
                frame = next(frames, None)
        except UserError as error:
            raise Skip("unreadable files", str(error)) from error
        if frame is None or abs(real.duration - twin.duration) > 1 / min(real.fps, twin.fps):
            lengths = f"{float(twin.duration):.2f} s, not {float(real.duration):.2f} s"
            raise Skip("twins of another length", f"{path} lasts {lengths}")
        if aspects_differ(real.size, twin.size):
            raise Skip("twins of another aspect", f"{path} is {twin.size}, and its real image {real.size}")
        return still.view.of(frame)
