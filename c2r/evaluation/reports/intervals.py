"""Means with bootstrap intervals."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

NUM_RESAMPLES = 2000
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    """A mean, and the ends of its interval."""

    mean: float
    low: float
    high: float


def by_metric(scores: Iterable[Mapping[str, float]]) -> dict[str, list[float]]:
    """Transpose each video's scores into each metric's values. A video may lack a metric."""
    values = defaultdict(list)
    for video in scores:
        for metric, value in video.items():
            values[metric].append(value)
    return values


def estimate(scores: ArrayLike) -> Estimate:
    """Average scores, with a percentile interval. Each axis, such as seeds and videos, is resampled on its own.

    For the interval of a difference, give the differences: resampling them keeps each pair together.
    """
    values, generator = np.asarray(scores, np.float64), np.random.default_rng(0)
    means = [
        values[np.ix_(*(generator.integers(size, size=size) for size in values.shape))].mean()
        for _ in range(NUM_RESAMPLES)
    ]
    low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    mean = float(values.mean())
    return Estimate(mean, min(low, mean), max(high, mean))  # rounding can put the mean of equal scores outside
