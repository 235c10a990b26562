"""Outputs that appear whole or not at all, and the JSON manifests that describe them."""

import csv
import dataclasses
import io
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from c2r.errors import UserError

SHIPPED = ("configs", "data_recipes")

STAGING = ".partial-"
"""How the name of a folder starts while something is being written in it."""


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


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write a file or folder at, and move it to `path` on success."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=STAGING, dir=path.parent))
    try:
        yield scratch / path.name
        (scratch / path.name).replace(path)
    finally:
        shutil.rmtree(scratch)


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
