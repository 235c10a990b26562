"""Find the videos and images in a folder, and assign whole scenes to splits."""

from dataclasses import dataclass
from pathlib import Path

from c2r.console import say
from c2r.data.seeds import derive_seed
from c2r.data.shards import Split
from c2r.errors import UserError
from c2r.media.captions import find_row, read_metadata, read_sidecar, row_keys
from c2r.media.finding import find_files, stem_of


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


def scene_rank(scene: str) -> float:
    """Place a scene in [0, 1) by its name alone, so that every recipe holds out the same scenes."""
    return derive_seed("split", scene) / 2**63


def assign_splits(sources: list[Source], val: float | list[str], test: float | list[str]) -> dict[str, Split]:
    """Map each scene to its split. `val` and `test` are each a share of the scenes, or their names."""
    splits: dict[str, Split] = {}
    for scene in {source.scene for source in sources}:
        rank = scene_rank(scene)
        is_test = not isinstance(test, list) and rank < test
        is_val = not isinstance(val, list) and rank >= 1 - val
        splits[scene] = "test" if is_test else "val" if is_val else "train"
    held_out: dict[Split, float | list[str]] = {"val": val, "test": test}
    for split, scenes in held_out.items():
        if not isinstance(scenes, list):
            if not 0 <= scenes <= 1:
                raise UserError(f"`{split}` is {scenes}; give a share from 0 to 1, or a list of scenes.")
            continue
        for scene in scenes:
            if scene not in splits:
                raise UserError(f"`{split}` names '{scene}', which is no scene; use names like '{min(splits)}'.")
            splits[scene] = split
    return splits
