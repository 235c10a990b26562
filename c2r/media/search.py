"""Find the files and the videos in a tree, and match them by name."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from c2r.console import say_once
from c2r.errors import UserError
from c2r.media.decoding.containers import VIDEO_SUFFIXES
from c2r.media.sequences import animations, frame_number


def path_key(path: str | Path) -> str:
    """Spell a relative path the same way whichever system wrote it."""
    return unicodedata.normalize("NFC", str(path)).replace("\\", "/").removeprefix("./").casefold()


def find_files(root: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """List a tree's files, or those with these suffixes, leaving out hidden ones. `root` may be one file."""
    if not root.exists():
        raise UserError(f"{root} does not exist; give a folder of footage.")
    found, visited = [] if root.is_dir() else [root], set()
    # Links are followed, since data sets are often linked in from other disks.
    for folder, children, names in os.walk(root, onerror=_say_unreadable, followlinks=True) if root.is_dir() else ():
        if (place := Path(folder).resolve()) in visited:
            children.clear()
            continue
        visited.add(place)
        children[:] = sorted(child for child in children if not child.startswith("."))
        found += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(path for path in found if suffixes is None or path.suffix.lower() in suffixes)


def _say_unreadable(error: OSError) -> None:
    say_once(f"{error.filename} cannot be read ({error.strerror}), so what it holds is left out.")


def stem_of(path: Path, folder: Path) -> Path:
    """Return a file's path within a folder, less its suffix. A folder of frames has none."""
    name = path.relative_to(folder)
    return name if path.is_dir() else name.with_suffix("")


def by_stem(paths: Iterable[Path], folder: Path) -> dict[str, list[Path]]:
    """Group the files that differ only in suffix or spelling, under the `path_key` of their stem."""
    groups = defaultdict(list)
    for path in paths:
        groups[path_key(stem_of(path, folder))].append(path)
    return dict(groups)


def find_videos(root: Path) -> list[Path]:
    """List a tree's videos, and its folders that hold several numbered frames and no video."""
    files = find_files(root)
    videos = {*(path for path in files if path.suffix.lower() in VIDEO_SUFFIXES), *animations(files)}
    frames = Counter(path.parent for path in files if frame_number(path))
    return sorted([*videos, *{folder for folder, count in frames.items() if count > 1} - {v.parent for v in videos}])
