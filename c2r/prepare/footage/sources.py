"""Find the videos and images in a folder."""

from dataclasses import dataclass, field
from pathlib import Path

from c2r.errors import UserError
from c2r.media.captions import Captions
from c2r.media.search import find_files, find_videos, path_key, stem_of
from c2r.media.sequences import frame_number
from c2r.prepare.engine.jobs import Skipped, say_skipped


@dataclass(frozen=True)
class Source:
    """One video, image or folder of frames."""

    path: Path
    name: str
    """The path within the input folder."""
    scene: str
    """What is held out as a whole: the `scene` column of `metadata.csv`, or else the name less its suffix."""
    caption: str
    span: tuple[float, float] | None = None
    """If only a part of the video is meant, its start and end in seconds."""

    @property
    def twin_key(self) -> str:
        """The key under which `by_stem` lists this source's coarse twin in another folder."""
        return path_key(self.name if self.path.is_dir() else Path(self.name).with_suffix(""))


@dataclass
class SearchResult:
    """The sources in a folder, and the files that cannot be used."""

    sources: list[Source] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    known: set[Path] = field(default_factory=set)
    """The files that are accounted for: sources, their frames and captions, and what `skipped` names."""


def find_sources(root: Path, suffixes: frozenset[str]) -> list[Source]:
    """List the files with these suffixes in a tree, with their captions and scenes."""
    found = search_folder(root, suffixes)
    say_skipped(found.skipped)
    return found.sources


def search_folder(root: Path, suffixes: frozenset[str] | None) -> SearchResult:
    """Find a tree's files with these suffixes or, with None, its videos and its folders of frames."""
    paths = find_videos(root) if suffixes is None else find_files(root, suffixes)
    if not paths:
        kinds = f"files that end in {', '.join(sorted(suffixes))}" if suffixes else "videos, or numbered frames"
        raise UserError(f"{root} has no footage; give a folder with {kinds}.")
    folder = root if root.is_dir() else root.parent
    captions = Captions(paths, folder)
    found = SearchResult(known={*paths, *captions.tables, *captions.sidecars.values()})
    found.known |= {file for path in paths if path.is_dir() for file in path.iterdir() if frame_number(file)}
    for path in paths:
        name, stem = path.relative_to(folder).as_posix(), stem_of(path, folder).as_posix()
        if path == folder:
            name = stem = folder.resolve().name
        try:
            found.sources.append(Source(path, name, captions.scene(path) or stem, captions.text(path)))
        except (UserError, OSError) as error:
            found.skipped.append(Skipped("files with an unreadable caption", str(error)))
    if root.is_dir():
        found.skipped += [Skipped("rows that name no footage", row) for row in captions.unmatched]
    return found
