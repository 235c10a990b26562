"""Write an evaluation's results: JSON, CSV, Markdown, and a page that holds its own videos."""

import base64
import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from c2r.evaluation.reports.tables import Table
from c2r.files import write_json, write_text
from c2r.media.frames import Frames, resize
from c2r.media.writer import encode_video

RESULT_SUFFIXES = (".html", ".md", ".csv", ".json")
PANEL_WIDTH = 192
"""Smaller panels are enlarged to about this, since H.264 halves the resolution of colour."""


@dataclasses.dataclass(frozen=True)
class VideoGrid:
    """Videos of one scene side by side, as one base64 MP4 with a grid of labels."""

    title: str
    labels: list[list[str]]
    video: str


def video_grid(title: str, videos: Mapping[str, Frames], fps: float, per_row: int = 5) -> VideoGrid:
    """Lay out videos of one shape under their names."""
    names, num_rows = list(videos), -(-len(videos) // per_row)
    width = -(-len(names) // num_rows)
    labels = [(names[first : first + width] + [""] * width)[:width] for first in range(0, len(names), width)]
    blank = np.full_like(videos[names[0]], 255)
    return VideoGrid(title, labels, mosaic([[videos.get(name, blank) for name in row] for row in labels], fps))


def mosaic(rows: Sequence[Sequence[Frames]], fps: float) -> str:
    """Tile videos of one shape into one base64 MP4, so that they cannot drift out of sync."""
    framed: Frames = np.pad(np.array(rows), [(0, 0)] * 3 + [(1, 1)] * 2 + [(0, 0)], constant_values=255)
    tiled = np.concatenate([np.concatenate(row, axis=2) for row in framed], axis=1)
    zoom = max(1, round(PANEL_WIDTH / rows[0][0].shape[2]))
    frames = (resize(frame, (zoom * frame.shape[1], zoom * frame.shape[0])) for frame in tiled)
    return base64.b64encode(encode_video(frames, fps, crf=18)).decode()


def render(template: str, **values: Any) -> str:
    """Fill one of the package's templates. Every value is escaped."""
    environment = Environment(loader=PackageLoader("c2r", "."), autoescape=True, undefined=StrictUndefined)
    return environment.get_template(template).render(**values)


def write_results(
    stem: Path,
    results: Mapping[str, Any],
    tables: Sequence[Table],
    grids: Sequence[VideoGrid] = (),
    csv_table: Table | None = None,
) -> None:
    """Print the tables, and write `stem` with four suffixes. The CSV has `csv_table`, or else the first table."""
    print("\n\n\n".join(table.text(shutil.get_terminal_size((160, 0)).columns) for table in tables))
    page = render("evaluation/results.html.j2", title=f"c2r {stem.name}", tables=tables, grids=grids)
    write_text(stem.with_suffix(".html"), page)
    write_text(stem.with_suffix(".md"), "\n".join(table.markdown() for table in tables))
    write_text(stem.with_suffix(".csv"), (csv_table or tables[0]).csv())
    write_json(stem.with_suffix(".json"), results)
    print(f"\nOpen {stem.with_suffix('.html')}")
