"""Read a table of files as people save one: with any separator, letter case, or title above its header."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from c2r.errors import UserError

_COLUMNS = {
    **dict.fromkeys(["file_name", "filename", "video", "path", "videofile", "video_file", "hash"], "file"),
    **dict.fromkeys(["text", "prompt"], "caption"),
}
"""Other names for the two main columns."""


def read_text(path: Path) -> str:
    """Read UTF-8."""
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
    lines = io.StringIO(read_text(path)).readlines()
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
