"""The folder `OUTPUT.partial`, in which jobs work. Only the files named here are ever removed from it."""

import json
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from c2r.errors import UserError
from c2r.files import STAGING

MARKER = "recipe.json"
"""Holds the recipe's digest, and marks the folder as c2r's."""
_OWN_NAME = re.compile(rf"\d{{6}}(\.tar|\.json|\.lock|-\d+\.png)|assembling\.lock|output|{re.escape(STAGING)}.*")


def record_path(work: Path, number: int) -> Path:
    """Name the file that says a job is done."""
    return work / f"{number:06d}.json"


def read_record(work: Path, number: int) -> dict[str, Any]:
    """Return what a finished job noted: its samples, skips, previews and source stamps, and its shard's index entry."""
    return json.loads(record_path(work, number).read_bytes())


def _digest_in(work: Path) -> str | None:
    with suppress(OSError):
        if match := re.fullmatch(rb'"([0-9a-f]{16})"\s*', (work / MARKER).read_bytes()):
            return match[1].decode()
    return None


def require_usable(work: Path, digest: str) -> None:
    """Refuse a folder with another recipe's finished jobs, or one that c2r did not make."""
    has_files, found = work.is_file() or any(work.glob("[!.]*")), _digest_in(work)
    if has_files and not found:
        raise UserError(f"{work} is in the way; choose another output or remove it.")
    if found != digest and any(work.glob("[0-9]*.json")):
        raise UserError(f"{work} holds work done with other settings or input; restore those, or remove it.")


def clear(work: Path, digest: str, was_used: bool) -> None:
    """Remove this recipe's files, and the folder if that empties it. Parallel runs may clear it at the same time."""
    if was_used or _digest_in(work) == digest:
        for path in [path for path in work.glob("*") if _OWN_NAME.fullmatch(path.name)]:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
        (work / MARKER).unlink(missing_ok=True)
    with suppress(OSError):
        work.rmdir()
