"""Captions and scene names, from a folder's `metadata.csv` or from a text file beside each video."""

import unicodedata
from pathlib import Path

from c2r.errors import UserError
from c2r.media.finding import path_key
from c2r.media.tables import read_rows, read_text


def read_metadata(folder: Path) -> dict[str, dict[str, str]]:
    """Read the folder's table, if it has one."""
    path = next((file for file in sorted(folder.iterdir()) if file.name.lower() == "metadata.csv"), None)
    return read_table(path) if path else {}


def row_keys(name: Path) -> tuple[str, str]:
    """Spell a file as a table may name it: with its suffix, or without."""
    return path_key(name), path_key(name).removesuffix(name.suffix.casefold())


def find_row(table: dict[str, dict[str, str]], name: Path) -> dict[str, str]:
    """Return a file's row, or an empty one."""
    return next(filter(None, map(table.get, row_keys(name))), {})


def read_table(path: Path) -> dict[str, dict[str, str]]:
    """Map the `path_key` of each file in a table to its `caption` and `scene`."""
    table: dict[str, dict[str, str]] = {}
    spellings: dict[str, str] = {}
    for line, row in read_rows(path):
        if scene := row.get("scene"):  # "Quay" and "quay" must not land in different splits
            row["scene"] = spellings.setdefault(unicodedata.normalize("NFKC", scene).casefold(), scene)
        name = row.pop("file", "")
        if name and table.setdefault(path_key(name), row) != row:
            raise UserError(f"{path}, line {line}: {name} has two different rows; keep one.")
    return table


def caption_of(video: Path, folder: Path, table: dict[str, dict[str, str]]) -> str:
    """Return a video's caption from its folder's table, or else from its own text file."""
    return find_row(table, video.relative_to(folder)).get("caption") or read_sidecar(video)


def read_sidecar(video: Path) -> str:
    """Return the caption in `NAME.txt`, or an empty one."""
    path = video.with_name(f"{video.name if video.is_dir() else video.stem}.txt")
    return " ".join(read_text(path).split()) if path.is_file() else ""
