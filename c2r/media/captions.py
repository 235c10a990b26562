"""Captions and scene names, from a folder's `metadata.csv` or from a text file beside each video."""

import csv
import io
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from c2r.errors import UserError
from c2r.media.finding import path_key

_COLUMNS = {
    **dict.fromkeys(["file_name", "filename", "video", "path", "videofile", "video_file", "hash"], "file"),
    **dict.fromkeys(["text", "prompt"], "caption"),
}
"""Other names for the two main columns."""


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
    return " ".join(_read_text(path).split()) if path.is_file() else ""


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8; save it again as UTF-8.") from error


def _header(path: Path, lines: list[str], needs: Sequence[str], file: str) -> tuple[int, str, list[str]]:
    """Find the header's line number, separator and names. Knowing the names tells it from a title above it."""
    for number, line in enumerate(lines, 1):
        for separator in ",;\t|":
            cells = next(csv.reader([line.rstrip().rstrip(separator)], delimiter=separator, skipinitialspace=True), [])
            names = ["_".join(cell.lower().replace("-", " ").split()) for cell in cells]
            roles = ["file" if name == file else _COLUMNS.get(name, name) for name in names]
            if "file" in roles and set(needs) & set(roles):
                if twice := [role for role in ("file", "caption", "scene") if roles.count(role) > 1]:
                    raise UserError(f"{path}, line {number}: two columns could be the {twice[0]}; rename one.")
                return number, separator, roles
    raise UserError(
        f"{path} has no header row that names a file column and a {needs[0]} column, such as: {file},{needs[0]}"
    )


def read_rows(
    path: Path, needs: Sequence[str] = ("caption", "scene"), file: str = "file_name"
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row with its line number. The header is the first line with a `file` column and one of `needs`."""
    csv.field_size_limit(1 << 24)  # one of SEKAI's captions is over the default
    lines = io.StringIO(_read_text(path)).readlines()
    first, separator, roles = _header(path, lines, needs, file)
    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if "".join(cells[len(roles) :]).strip():
                raise csv.Error("more cells than the header has")
            yield (
                first + reader.line_num,
                {role: " ".join(c.split()) for role, c in zip(roles, cells, strict=False)},
            )
    except csv.Error as error:
        raise UserError(
            f"{path}, line {first + reader.line_num}: {error}; put quotes round text that holds {separator!r}."
        ) from error
