"""Read the result files of DOVER and VEFX, two scoring tools that run in environments of their own."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from c2r.errors import UserError
from c2r.evaluation.reports.tables import Column
from c2r.media.search import path_key
from c2r.media.tables import read_rows


@dataclass(frozen=True)
class Tool:
    """`columns` maps the tool's CSV columns to c2r's. `video` is the CSV column with the scored video's path."""

    video: str
    columns: dict[str, Column]

    def read(self, path: Path, videos: Collection[str]) -> dict[str, dict[str, float]]:
        """Return the scores of those of `videos` that the file has. They are paths within the method's folder."""
        known = {path_key(video): video for video in videos}
        scores: dict[str, dict[str, float]] = {}
        for line, row in read_rows(path, [*self.columns], self.video):
            parts = PurePosixPath(path_key(row.get("file", ""))).parts  # the tool may have run from anywhere
            endings = ("/".join(parts[first:]) for first in range(len(parts)))
            if video := next((known[ending] for ending in endings if ending in known), None):
                values = {column.key: _number(row.get(name, ""), path, line) for name, column in self.columns.items()}
                if video in scores and str(scores[video]) != str(values):
                    raise UserError(
                        f"{path}, line {line}: {video} has two different rows; give each method its own file."
                    )
                scores[video] = values
        if not scores:
            raise UserError(f"{path} names none of this method's videos, such as {min(videos)}; give its own results.")
        return scores


def _number(text: str, path: Path, line: int) -> float:
    try:
        number = float(text.replace(",", ".") or "nan")
    except ValueError as error:
        raise UserError(f"{path}, line {line}: '{text}' is not a score; fix it, or leave it empty.") from error
    return number if math.isfinite(number) else math.nan


DOVER_COLUMNS = {
    "technical_score": Column("dover_technical", "DOVER technical ↑", 1),
    "aesthetic_score": Column("dover_aesthetic", "DOVER aesthetic ↑", 1),
}
VEFX_COLUMNS = {
    "if": Column("vefx_instruction", "VEFX instruction ↑", 2),
    "rq": Column("vefx_rendering", "VEFX rendering ↑", 2),
    "ee": Column("vefx_exclusivity", "VEFX exclusivity ↑", 2),
}
TOOLS = {"dover": Tool("path", DOVER_COLUMNS), "vefx": Tool("edited_video", VEFX_COLUMNS)}
