"""From each method's scores on each video to means, rows by category and paired differences."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from c2r.evaluation.reports.intervals import Estimate, estimate
from c2r.evaluation.reports.tables import Column, Table

type Scores = dict[str, dict[str, dict[str, float]]]
"""By video, method and metric. An undefined score is left out."""


def compare_methods(
    scores: Scores, categories: Mapping[str, str | None], columns: Sequence[Column], notes: list[str]
) -> tuple[dict[str, Any], list[Table], Table]:
    """Return the results for JSON, the tables, and all rows as one table for CSV. Undefined scores are skipped."""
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
    counts = {m: {k: sum(k in scores[v][m] for v in scores) for k in keys} for m in methods}

    notes = list(notes)
    for column in columns:
        if any(counts[method][column.key] < len(scores) for method in methods):
            each = ", ".join(f"{counts[method][column.key]} for {method}" for method in methods)
            notes.append(f"Videos on which {column.title[:-2]} is defined: {each}.")
    flat = {f"{name}: {method}": cells for name, rows in by_category.items() for method, cells in rows.items()}
    category_sizes = f"Videos: {', '.join(f'{name} {len(videos)}' for name, videos in groups.items())}."
    tables = [
        Table("Methods", "method", columns, overall, notes),
        Table("By category", "method", columns, flat, [category_sizes]),
        Table("Differences, video by video", "method", columns, differences, is_signed=True),
    ]
    results = {"methods": overall, "categories": by_category, "differences": differences, "counts": counts}
    return (
        results,
        [table for table in tables if table.rows],
        Table("", "method", columns, overall | flat | differences),
    )
