"""Outputs that appear whole or not at all, and the JSON manifests that describe them."""

import csv
import dataclasses
import hashlib
import io
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from c2r.errors import UserError

SHIPPED = ("configs", "data_recipes")

STAGING = ".partial-"
"""How the names of c2r's temporary folders and lock files start."""


def require_vacant(path: Path, fix: str = "choose another output or remove it") -> None:
    """Refuse a path that holds anything. An empty folder counts as vacant."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise UserError(f"{path} already exists; {fix}.")


def require_writable(folder: Path) -> None:
    """Refuse, before any long work, a folder that could not be made or written in. Nothing is left behind."""
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise UserError(f"{folder} cannot be written ({error.strerror}); choose another output.") from error


def _beside(path: Path, suffix: str = "") -> Path:
    """Name a hidden sibling of an output. It is the same on every run, so a run finds what a killed one left."""
    return path.with_name(f"{STAGING}{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}{suffix}")


@contextmanager
def _locked(file: Path, wait: bool) -> Iterator[None]:
    """Hold a lock that the system releases if the process dies."""
    with FileLock(file, blocking=wait):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file; filelock does so there, on release
                file.unlink()


@contextmanager
def _cleared_scratch(path: Path) -> Iterator[Path]:
    """Wait for other writers of `path`, and yield the name of its temporary folder, cleared of a killed run's."""
    with _locked(_beside(path, ".lock"), wait=True):
        shutil.rmtree(_beside(path), ignore_errors=True)
        yield _beside(path)


@contextmanager
def claimed(output: Path) -> Iterator[None]:
    """Reserve an output file or folder for this run: a second run that claims it is refused at once.

    The lock file lies beside `output`. For a folder that is written in place, claim a name inside it.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(_locked(_beside(output.resolve(), ".claim"), wait=False))
        except Timeout as error:
            raise UserError(f"Another run is writing {output}; wait for it, or choose another output.") from error
        with _cleared_scratch(output.resolve()):  # even if this run finds nothing to write
            pass
        yield


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """Yield a temporary folder beside `path`, on its disk. Writers of one path take turns."""
    with _cleared_scratch(path) as scratch:
        scratch.mkdir(mode=0o700)
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch)


@contextmanager
def staged(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write a file or folder at, and move it to `path` on success.

    Writers of one path take turns. Without `overwrite`, whatever has appeared at `path` meanwhile is left alone.
    """
    path = path.resolve()
    with scratch_folder(path) as scratch:
        yield scratch / path.name
        if not overwrite:
            require_vacant(path)
        (scratch / path.name).replace(path)


def clear_leftovers(folder: Path) -> None:
    """Remove what killed runs left anywhere in a folder that c2r made, and that no other run is writing in."""
    for leftover in list(folder.rglob(f"{STAGING}*")):
        if leftover.is_dir():
            shutil.rmtree(leftover)
        elif leftover.suffix != ".claim":  # this run may hold it
            leftover.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8, whole."""
    with staged(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Any) -> None:
    """Write readable JSON, whole. Dataclasses become objects."""
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, default=dataclasses.asdict) + "\n")


def csv_text(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """Lay out a table. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    file = io.StringIO()
    for row in (header, *rows):
        cells = (
            f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell for cell in row
        )
        csv.writer(file, lineterminator="\n").writerow(cells)
    return file.getvalue()


def parse_manifest(content: bytes, path: str | Path, kinds: tuple[str, ...], version: int, fix: str) -> dict[str, Any]:
    """Parse the manifest of a folder, checking that it is of one of `kinds` and no newer than `version`."""
    try:
        manifest = json.loads(content)
        kind, is_newer = manifest["kind"], manifest["format_version"] > version
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged or was not written by c2r; {fix}.") from error
    if is_newer:
        raise UserError(f"{path} has format version {manifest['format_version']}; upgrade c2r to read it.")
    if kind not in kinds:
        raise UserError(f"{path} is of kind '{kind}', but '{kinds[0]}' is needed here; {fix}.")
    return manifest


def shipped(relative: str) -> Path:
    """Find one of the package's own configs or data recipes, in a wheel or in a checkout."""
    package = Path(__file__).parent
    return (package if (package / "configs").is_dir() else package.parent) / relative
