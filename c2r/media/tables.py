"""Read a table of files as people save one: JSON Lines, or CSV with any separator, letter case or title."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from c2r.errors import UserError

_COLUMNS = {
    **dict.fromkeys(["file_name", "filename", "video", "path", "videofile", "video_file", "hash"], "file"),
    **dict.fromkeys(["text", "prompt"], "caption"),
    "keyframe": "keyframes",
}
"""Other names for the columns."""
_MAIN_ROLES = ("file", "caption", "scene")
_PATH_ROLES = ("file", "reference", "keyframes")


class NoHeader(UserError):
    """A file lacks the columns that are looked for."""


def read_text(path: Path) -> str:
    """Read UTF-8."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8; save it again as UTF-8.") from error


def _role(column: str, file: str) -> str:
    name = "_".join(column.lower().replace("-", " ").split())
    return "file" if name == file else _COLUMNS.get(name, name)


def _require_distinct(roles: list[str], place: str) -> None:
    if twice := [role for role in _MAIN_ROLES if roles.count(role) > 1]:
        raise UserError(f"{place}: two columns could be the {twice[0]}; rename one.")


def _tidy(roles: list[str], cells: Iterable[str]) -> dict[str, str]:
    """Put each cell on one line. The spaces within a file's name are part of it."""
    return {
        role: c.strip() if role in _PATH_ROLES else " ".join(c.split()) for role, c in zip(roles, cells, strict=False)
    }


def _header(path: Path, lines: list[str], needs: Sequence[str], file: str) -> tuple[int, str, list[str]]:
    """Find the header's line number, separator and names. Knowing the names tells it from a title above it."""
    for number, line in enumerate(lines, 1):
        for separator in ",;\t|":
            cells = next(csv.reader([line.rstrip().rstrip(separator)], delimiter=separator, skipinitialspace=True), [])
            roles = [_role(cell, file) for cell in cells]
            if "file" in roles and set(needs) & set(roles):
                _require_distinct(roles, f"{path}, line {number}")
                return number, separator, roles
    raise NoHeader(
        f"{path} has no header row that names a file column and a {needs[0]} column, such as: {file},{needs[0]}"
    )


def read_rows(
    path: Path, needs: Sequence[str] = ("caption", "scene"), file: str = "file_name"
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row with its line number. The header is the first line with a `file` column and one of `needs`."""
    lines = io.StringIO(read_text(path)).readlines()
    return (_json_rows if path.suffix.lower() == ".jsonl" else _csv_rows)(path, lines, needs, file)


def _json_rows(path: Path, lines: list[str], needs: Sequence[str], file: str) -> Iterator[tuple[int, dict[str, str]]]:
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            record = json.loads(line.strip() or "{}", parse_int=str, parse_float=str)
            cells = {key: value for key, value in record.items() if value is not None}
        except (ValueError, AttributeError) as error:
            raise UserError(f"{path}, line {number} is not a JSON object; write one on each line.") from error
        roles = [_role(key, file) for key in cells]
        _require_distinct(roles, f"{path}, line {number}")
        if odd := [key for key, cell in cells.items() if _role(key, file) in _MAIN_ROLES and not isinstance(cell, str)]:
            raise UserError(f"{path}, line {number}: `{odd[0]}` is not text; give one string.")
        rows.append((number, _tidy(roles, map(str, cells.values()))))
    if not any("file" in row and set(needs) & set(row) for _, row in rows):
        raise NoHeader(f'{path} has no line with a file and a {needs[0]}, such as {{"{file}": …, "{needs[0]}": …}}')
    yield from rows


def _csv_rows(path: Path, lines: list[str], needs: Sequence[str], file: str) -> Iterator[tuple[int, dict[str, str]]]:
    csv.field_size_limit(1 << 24)  # one of SEKAI's captions is over the default
    first, separator, roles = _header(path, lines, needs, file)
    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if "".join(cells[len(roles) :]).strip():
                raise csv.Error("more cells than the header has")
            yield first + reader.line_num, _tidy(roles, cells)
    except csv.Error as error:
        raise UserError(
            f"{path}, line {first + reader.line_num}: {error}; put quotes round text that holds {separator!r}."
        ) from error
