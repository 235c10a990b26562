"""Captions and scene names, from a folder's `metadata.csv` or from a text file beside each video."""

import csv
import io
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from c2r.errors import UserError

_COLUMNS = {
    "file": {"file_name", "filename", "file", "video", "path"},
    "caption": {"caption", "text", "prompt"},
    "scene": {"scene"},
}


def path_key(path: str) -> str:
    """Spell a relative path the same way whichever system wrote it."""
    return unicodedata.normalize("NFC", path).replace("\\", "/").removeprefix("./").casefold()


def read_metadata(folder: Path) -> dict[str, dict[str, str]]:
    """Map the `path_key` of each file in the folder's table, if it has one, to its `caption` and `scene`."""
    path = next((file for file in sorted(folder.iterdir()) if file.name.lower() == "metadata.csv"), None)
    if path is None:
        return {}
    table: dict[str, dict[str, str]] = {}
    for line, row in _rows(path):
        name = row.pop("file", "")
        if name and table.setdefault(path_key(name), row) != row:
            raise UserError(f"{path}, line {line}: {name} has two different rows; keep one.")
    return table


def read_sidecar(video: Path) -> str:
    """Return the caption in `NAME.txt`, or an empty one."""
    path = video.with_suffix(".txt")
    return " ".join(_read_text(path).split()) if path.is_file() else ""


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8; save it again as UTF-8.") from error


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the rows under the header. The header is what tells the separator, and titles from data."""
    lines = io.StringIO(_read_text(path)).readlines()
    for number, line in enumerate(lines, 1):
        for separator in ",;\t|":
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = ["_".join(cell.lower().replace("-", " ").split()) for cell in header]
            columns = {role: names.index(name) for role in _COLUMNS for name in names[::-1] if name in _COLUMNS[role]}
            if "file" not in columns or len(columns) < 2:
                continue
            reader = csv.reader(lines[number:], delimiter=separator, skipinitialspace=True)
            for cells in reader:
                if any(cell.strip() for cell in cells[max(i for i, name in enumerate(names) if name) + 1 :]):
                    raise UserError(
                        f"{path}, line {number + reader.line_num}: more cells than the header has; "
                        f"put quotes round text that holds {separator!r}."
                    )
                row = {role: " ".join(cells[i].split()) for role, i in columns.items() if i < len(cells)}
                yield number + reader.line_num, row
            return
    raise UserError(f"{path} has no header row; start it with: file_name,caption")
