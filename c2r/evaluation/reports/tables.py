"""A table of scores, as terminal text, Markdown and CSV."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field

from c2r.evaluation.reports.intervals import Estimate
from c2r.files import csv_text

MISSING = "-"


@dataclass(frozen=True)
class Column:
    """`key` names it in JSON and CSV, and `title` elsewhere."""

    key: str
    title: str
    digits: int = 3


@dataclass
class Table:
    """`rows` maps each row's name to its cells by key. A cell that is left out is shown as missing."""

    title: str
    heading: str
    """The header of the first column, which holds the rows' names."""
    columns: Sequence[Column]
    rows: Mapping[str, Mapping[str, Estimate | float]]
    notes: list[str] = field(default_factory=list)
    is_signed: bool = False

    def cells(self) -> list[list[str]]:
        """Return the header and the rows, as text."""
        rows = [[name, *(self._cell(row.get(c.key), c) for c in self.columns)] for name, row in self.rows.items()]
        return [[self.heading, *(column.title for column in self.columns)], *rows]

    def _cell(self, value: Estimate | float | None, column: Column) -> str:
        form = f"{'+' if self.is_signed else ''}.{column.digits}f"
        if isinstance(value, Estimate):
            return f"{value.mean:{form}} ({value.low:{form}}, {value.high:{form}})"
        return MISSING if value is None else f"{value:{form}}"

    def text(self, width: int) -> str:
        """Lay it out for a terminal. Columns that do not fit continue below."""
        names, *columns = (
            [cell.ljust(max(map(len, column))) for cell in column] for column in zip(*self.cells(), strict=True)
        )
        blocks: list[list[str]] = []
        for column in columns:
            if not blocks or len(blocks[-1][0]) + 2 + len(column[0]) > width:
                blocks.append(list(names))
            blocks[-1] = [f"{line}  {cell}" for line, cell in zip(blocks[-1], column, strict=True)]
        return "\n\n".join([self.title, *("\n".join(map(str.rstrip, block)) for block in blocks), *self.notes])

    def markdown(self) -> str:
        """Write it with its title and notes."""
        header, *rows = ("| " + " | ".join(map(_escape, row)) + " |" for row in self.cells())
        body = "\n".join([header, "|---" + "|---:" * len(self.columns) + "|", *rows])
        return "\n\n".join([f"## {_escape(self.title)}", body, *map(_escape, self.notes)]) + "\n"

    def csv(self) -> str:
        """Write it in full precision. An estimate takes three columns."""
        suffixes = {}
        for column in self.columns:
            has_interval = any(isinstance(row.get(column.key), Estimate) for row in self.rows.values())
            suffixes[column.key] = ["", "_low", "_high"] if has_interval else [""]
        lines = []
        for name, row in self.rows.items():
            cells: list[object] = [name]
            for key, ends in suffixes.items():
                value = row.get(key)
                cells += astuple(value) if isinstance(value, Estimate) else [value] * len(ends)
            lines.append(cells)
        return csv_text([self.heading, *(key + end for key, ends in suffixes.items() for end in ends)], lines)


def _escape(text: str) -> str:
    """Escape Markdown."""
    return re.sub(r"([\\`*_|<>\[\]&~])", r"\\\1", " ".join(text.split()))
