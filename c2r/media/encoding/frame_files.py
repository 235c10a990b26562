"""Write an image sequence, whole or not at all: as a folder of its own, or by a pattern among other files."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from c2r.errors import UserError
from c2r.files import require_vacant, scratch_folder, staged, write_json
from c2r.media.sequences import Pattern

FOLDER_FRAMES = "######.png"
"""The pattern of a generated folder's frames."""
FILES = "files"
"""The key under which a pattern's record lists the name and hash of each file that was written with it."""


@contextmanager
def staged_folder(folder: Path, record: dict[str, Any], overwrite: bool) -> Iterator[Pattern]:
    """Yield the pattern to write frames at. The folder appears in one step, with its record."""
    require_frame_folder(folder)
    with staged(folder, overwrite) as partial:
        pattern = Pattern(partial / FOLDER_FRAMES)
        write_json(pattern.record, record)
        yield pattern
        require_frame_folder(folder)  # again: generating takes hours, and files may have been added meanwhile
        if overwrite and folder.exists():  # into the scratch folder, which goes once the new frames are in place
            folder.resolve().rename(partial.with_name(f"{partial.name}.replaced"))


def require_frame_folder(folder: Path) -> None:
    """Refuse to replace a folder that holds anything but what `staged_folder` wrote."""
    pattern = Pattern(folder / FOLDER_FRAMES)
    others = set(folder.iterdir()) - {pattern.record, *pattern.sounds} if folder.is_dir() else set()
    if not pattern.record.exists() or not all(re.fullmatch(r"\d{6,}\.png", path.name) for path in others):
        require_vacant(folder, "it holds other files than generated frames, so choose another output")


@contextmanager
def staged_pattern(pattern: Pattern, record: dict[str, Any], overwrite: bool) -> Iterator[Pattern]:
    """Yield the pattern to write frames at, and then move them to `pattern`, in place of an earlier take's.

    The old frames leave before the old record, and the new record comes before the new frames. So even a run that
    is killed among these moves leaves only frames that a record lists, which the next run may replace.
    """
    _require_replaceable(pattern, overwrite)
    with scratch_folder(pattern.record) as scratch, ExitStack() as undo:
        new, replaced = scratch / "new", scratch / "replaced"
        for folder in (new, replaced):
            folder.mkdir()
        yield (partial := Pattern(new / pattern.path.name))
        files = sorted(new.iterdir())
        write_json(partial.record, record | {FILES: {file.name: _hash(file) for file in files}})
        _require_replaceable(pattern, overwrite)
        for paths, folder in ((existing_files(pattern), replaced), ([partial.record, *files], pattern.path.parent)):
            for path in paths:
                undo.callback(_move_back, folder / path.name, path)
                path.rename(folder / path.name)
        undo.pop_all()


def _move_back(moved: Path, path: Path) -> None:
    if not path.exists():
        moved.rename(path)


def existing_files(pattern: Pattern) -> list[Path]:
    """List the frames, the sound and, last, the record that lie where a pattern is written."""
    return [*pattern.files().values(), *filter(Path.exists, [*pattern.sounds, pattern.record])]


def _require_replaceable(pattern: Pattern, overwrite: bool) -> None:
    if not overwrite and existing_files(pattern):
        raise UserError(f"{pattern.path} already exists; choose another output or remove it.")
    require_own_frames(pattern)


def require_own_frames(pattern: Pattern) -> None:
    """Refuse a pattern that names any file but those that its record lists, unchanged."""
    hashes = _listed_files(pattern)
    for path in existing_files(pattern):
        if not (hashes if path == pattern.record else path.is_file() and hashes.get(path.name) == _hash(path)):
            raise UserError(
                f"{path} is not as c2r wrote it, so it is never replaced; move it, or choose another output."
            )


def _listed_files(pattern: Pattern) -> dict[str, str]:
    hashes = pattern.read_record().get(FILES)
    return hashes if isinstance(hashes, dict) else {}


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
