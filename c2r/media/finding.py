"""Find the files, and the videos, in a tree."""

import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from c2r.errors import UserError
from c2r.media.reading import VIDEO_SUFFIXES
from c2r.media.sequences import FRAME_SUFFIXES, frame_number


def find_files(root: Path, suffixes: Collection[str]) -> list[Path]:
    """List the files with these suffixes in a tree, leaving out hidden ones. `root` may be one file."""
    if not root.exists():
        raise UserError(f"{root} does not exist; give a folder of footage.")
    found, visited = [] if root.is_dir() else [root], set()
    for folder, children, names in os.walk(root, followlinks=True):  # data sets are often linked in from other disks
        if (place := Path(folder).resolve()) in visited:
            children.clear()
            continue
        visited.add(place)
        children[:] = sorted(child for child in children if not child.startswith("."))
        found += [Path(folder, name) for name in names if not name.startswith(".")]
    return sorted(path for path in found if path.suffix.lower() in suffixes)


def find_videos(root: Path) -> list[Path]:
    """List a tree's videos, and its folders that hold several numbered frames and no video."""
    files = find_files(root, VIDEO_SUFFIXES | FRAME_SUFFIXES)
    videos = [path for path in files if path.suffix.lower() in VIDEO_SUFFIXES]
    frames = Counter(path.parent for path in files if frame_number(path))
    return sorted([*videos, *{folder for folder, count in frames.items() if count > 1} - {v.parent for v in videos}])
