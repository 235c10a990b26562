"""Check an output's path before writing. c2r replaces only what has its record: JSON of how a video was made.

An output is a video's file, a folder of frames, or a pattern such as `shot.####.exr`.
"""

import json
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from c2r.errors import UserError
from c2r.files import require_vacant, require_writable
from c2r.media.decoding.containers import opened
from c2r.media.delivery import codec_for
from c2r.media.encoding.frame_files import (
    FILES,
    FOLDER_FRAMES,
    existing_files,
    require_frame_folder,
    require_own_frames,
)
from c2r.media.reader import probe
from c2r.media.sequences import Pattern, is_pattern
from c2r.media.writer import require_sequence_format

type FileId = tuple[int, int]
"""A device and an inode, which are the same under every link to a file and every spelling of its name."""


def output_path(text: str | os.PathLike[str]) -> Path:
    """Read an output's name. `Path` drops a trailing slash, so `take.v2/` becomes the pattern of frames in it."""
    path = Path(text)
    return path / FOLDER_FRAMES if path.suffix and os.fspath(text).endswith(("/", os.sep)) else path


def is_video_file(path: Path) -> bool:
    """Tell whether an output is one file, and not a folder or a pattern."""
    return bool(path.suffix) and not is_pattern(path)


def split_name(path: Path) -> tuple[str, str]:
    """Split an output's name where a take's may be added: `shot` and `.####.exr`, or `shot` and `.mp4`."""
    if not is_pattern(path):
        return path.stem, path.suffix
    stem = Pattern(path).before.rstrip("._- ")
    rest = path.name.removeprefix(stem)
    return stem or "frames", rest if rest.startswith(tuple("._- ")) else f".{rest}"


def bit_depth_for(path: Path, codec: str | None = None) -> int:
    """Return the bit depth of frames that an output needs: 16 for ProRes and EXR."""
    if is_video_file(path):
        return codec_for(path, codec).bit_depth
    return 16 if path.suffix.lower() == ".exr" else 8


def _files(path: Path) -> list[Path]:
    return existing_files(Pattern(path)) if is_pattern(path) else [path] if path.exists() else []


def output_exists(path: Path) -> bool:
    """Like `Path.exists`. A pattern exists if any of its files does."""
    return bool(_files(path))


def require_absent(path: Path, fix: str) -> None:
    """Like `require_vacant`, for any output."""
    if is_pattern(path) and output_exists(path):
        raise UserError(f"{path} already exists; {fix}.")
    require_vacant(path, fix)


def file_ids(paths: Iterable[Path]) -> set[FileId]:
    """Identify these files and folders, the files in those folders, and every folder that holds one of them."""
    inside = {path: Pattern(path).files().values() if is_pattern(path) else path.glob("*") for path in paths}
    files = {file.resolve() for path, more in inside.items() for file in (path, *more)}
    folders = {folder for parent in {file.parent for file in files} for folder in (parent, *parent.parents)}
    return {_file_id(path) for path in files | folders if path.exists()}


def _file_id(path: Path) -> FileId:
    status = path.stat()
    return status.st_dev, status.st_ino


def require_not_input(output: Path, inputs: Collection[FileId]) -> None:
    """Refuse an output that is among these `file_ids`."""
    if any(path.exists() and _file_id(path) in inputs for path in _files(output.resolve())):
        raise UserError(f"{output} is the input, or holds it; choose another output.")


def check_output(path: Path, inputs: Collection[FileId], codec: str | None = None) -> None:
    """Refuse, before any long work, an output that could not or must not be written."""
    require_not_input(path, inputs)
    if is_video_file(path):
        if path.is_dir():
            raise UserError(f"{path} is a folder; give the name of a file, or end the folder's in a slash.")
        codec_for(path, codec)
    else:
        require_sequence_format(path, codec)
        if is_pattern(path):
            require_own_frames(Pattern(path))
        else:
            require_frame_folder(path)
    require_writable(path.parent)


def require_generated(path: Path) -> None:
    """Refuse a path that holds anything but an output with c2r's record."""
    if not read_record(path):
        require_absent(path, "it has no record of c2r's, so it is never replaced: move it, or choose another output")


def count_frames(path: Path) -> int:
    """Count the frames of an output. A video that was cut short is refused."""
    return len(pattern.files()) if (pattern := _pattern_of(path)) else probe(path).count


def read_record(path: Path) -> dict[str, Any]:
    """Return the record of an output that `generate` wrote. Anything else has an empty one."""
    try:
        if pattern := _pattern_of(path):
            record = {key: value for key, value in pattern.read_record().items() if key != FILES}
        else:
            with opened(path) as container:  # Matroska spells its tags in capitals
                record = json.loads({tag.lower(): text for tag, text in container.metadata.items()}["comment"])
    except (UserError, OSError, KeyError, ValueError):
        return {}
    return record if isinstance(record, dict) and record.keys() >= {"prompt", "seed", "hold_colour"} else {}


def _pattern_of(path: Path) -> Pattern | None:
    return Pattern(path / FOLDER_FRAMES) if path.is_dir() else Pattern(path) if is_pattern(path) else None
