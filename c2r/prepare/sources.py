"""Find the videos and images in a folder."""

from dataclasses import dataclass
from pathlib import Path

from c2r.console import say
from c2r.errors import UserError
from c2r.media.captions import find_row, read_metadata, read_sidecar, row_keys
from c2r.media.finding import find_files, path_key, stem_of


@dataclass(frozen=True)
class Source:
    """One video or image."""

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
        """What `find_twins` lists its twin under."""
        return path_key(Path(self.name).with_suffix(""))


def find_sources(root: Path, suffixes: frozenset[str]) -> list[Source]:
    """List the footage in a tree, with the captions and scenes of its `metadata.csv` and text files."""
    paths, folder = find_files(root, suffixes), root if root.is_dir() else root.parent
    metadata = read_metadata(folder)
    sources = []
    for path in paths:
        name = path.relative_to(folder)
        row = find_row(metadata, name)
        caption = row.get("caption") or read_sidecar(path)
        sources.append(Source(path, name.as_posix(), row.get("scene") or stem_of(path, folder).as_posix(), caption))
    if not sources:
        raise UserError(f"{root} has no footage; files must end in one of {', '.join(sorted(suffixes))}.")
    named = {key for source in sources for key in row_keys(Path(source.name))}
    if absent := [name for name in metadata if name not in named and root.is_dir() and Path(name).suffix in suffixes]:
        say(f"{folder / 'metadata.csv'} names {len(absent)} files that are not there, such as {absent[0]}.")
    return sources
