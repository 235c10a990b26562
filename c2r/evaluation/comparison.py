"""From each method's scores on each video to means, rows by category and paired differences."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from c2r.evaluation.reports.intervals import Estimate, estimate
from c2r.evaluation.reports.pages import Showing, write_results
from c2r.evaluation.reports.tables import Column, Table

type Scores = dict[str, dict[str, dict[str, float]]]
"""By video, method and measure. One that is undefined is NaN, or left out."""


def write_comparison(
    stem: Path,
    scores: Scores,
    categories: Mapping[str, str | None],
    columns: Sequence[Column],
    missing: Mapping[str, list[str]],
    notes: list[str],
    settings: Mapping[str, Any],
    shown: Sequence[Showing],
) -> None:
    """Print and write the tables. A measure is averaged over the videos where it is defined."""
    methods, keys = list(next(iter(scores.values()))), [column.key for column in columns]

    def score(video: str, method: str, key: str) -> float:
        return scores[video][method].get(key, math.nan)

    def row(videos: Iterable[str], method: str, baseline: str | None = None) -> dict[str, Estimate]:
        values = [[score(v, method, k) - (score(v, baseline, k) if baseline else 0) for k in keys] for v in videos]
        defined = ([value for value in column if not math.isnan(value)] for column in zip(*values, strict=True))
        return {key: estimate(column) for key, column in zip(keys, defined, strict=True) if column}

    overall = {method: row(scores, method) for method in methods}
    groups = {name: [v for v in scores if categories[v] == name] for name in filter(None, map(categories.get, scores))}
    by_category = {name: {method: row(videos, method) for method in methods} for name, videos in groups.items()}
    differences = {f"{a} minus {b}": row(scores, a, b) for a, b in itertools.combinations(methods, 2)}
    counts = {m: {k: sum(not math.isnan(score(v, m, k)) for v in scores) for k in keys} for m in methods}

    remarks = [
        f"{method} lacks {len(videos)} videos, such as {videos[0]}; they are left out for every method."
        for method, videos in missing.items()
        if videos
    ]
    for column in columns:
        if any(counts[method][column.key] < len(scores) for method in methods):
            each = ", ".join(f"{counts[method][column.key]} for {method}" for method in methods)
            remarks.append(f"Videos on which {column.title[:-2]} is defined: {each}.")
    flat = {f"{name}: {method}": cells for name, rows in by_category.items() for method, cells in rows.items()}
    tables = [
        Table("Methods", "method", columns, overall, notes + remarks),
        Table(
            "By category",
            "method",
            columns,
            flat,
            [f"Videos: {', '.join(f'{n} {len(v)}' for n, v in groups.items())}."],
        ),
        Table("Differences, video by video", "method", columns, differences, is_signed=True),
    ]
    each_video = {v: {m: {k: x for k, x in scores[v][m].items() if not math.isnan(x)} for m in methods} for v in scores}
    results = {"methods": overall, "categories": by_category, "differences": differences, "counts": counts}
    more = {"missing": missing, "settings": settings, "videos": each_video}
    everything = Table("", "method", columns, overall | flat | differences)
    write_results(stem, {**results, **more}, [table for table in tables if table.rows], shown, everything)
