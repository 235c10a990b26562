"""Check an output's path before writing. c2r replaces only what has its record: JSON of how a video was made."""

import json
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from c2r.errors import UserError
from c2r.files import require_vacant, require_writable
from c2r.media.decoding.containers import opened
from c2r.media.reader import probe
from c2r.media.writer import RECORD, container_for, require_frame_folder

type FileId = tuple[int, int]
"""A device and an inode, which are the same under every link to a file and every spelling of its name."""


def file_ids(paths: Iterable[Path]) -> set[FileId]:
    """Identify these files and folders, the files in those folders, and every folder that holds one of them."""
    files = {file.resolve() for path in paths for file in (path, *path.glob("*"))}
    folders = {folder for parent in {file.parent for file in files} for folder in (parent, *parent.parents)}
    return {_file_id(path) for path in files | folders if path.exists()}


def _file_id(path: Path) -> FileId:
    status = path.stat()
    return status.st_dev, status.st_ino


def require_not_input(output: Path, inputs: Collection[FileId]) -> None:
    """Refuse an output that is among these `file_ids`."""
    if output.resolve().exists() and _file_id(output.resolve()) in inputs:
        raise UserError(f"{output} is the input, or holds it; choose another output.")


def check_output(path: Path, inputs: Collection[FileId]) -> None:
    """Refuse, before any long work, a video's path or a frame folder's that could not or must not be written."""
    require_not_input(path, inputs)
    if path.suffix:
        container_for(path)
        if path.is_dir():
            raise UserError(f"{path} is a folder; give the name of a file.")
    else:
        require_frame_folder(path)
    require_writable(path.parent)


def require_generated(path: Path) -> None:
    """Refuse a path that holds anything but a video or frame folder with c2r's record."""
    if not read_record(path):
        require_vacant(path, "it has no record of c2r's, so it is never replaced: move it, or choose another output")


def count_frames(path: Path) -> int:
    """Count the frames of a generated video or frame folder. A video that was cut short is refused."""
    return len(list(path.glob("*.png"))) if path.is_dir() else probe(path).count


def read_record(path: Path) -> dict[str, Any]:
    """Return the record of a video or frame folder that `generate` wrote. Anything else has an empty one."""
    try:
        if path.is_dir():
            record = json.loads((path / RECORD).read_bytes())
        else:
            with opened(path) as container:  # Matroska spells its tags in capitals
                record = json.loads({tag.lower(): text for tag, text in container.metadata.items()}["comment"])
    except (UserError, OSError, KeyError, ValueError):
        return {}
    return record if isinstance(record, dict) and record.keys() >= {"prompt", "seed", "hold_colour"} else {}
