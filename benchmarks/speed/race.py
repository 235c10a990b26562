"""Time two ways of doing one piece of work, in turn, and check that they agree."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch


class Disagreement(Exception):
    """The two sides did different work, so their times say nothing."""


@dataclass
class Race:
    """`agree` takes the two results. It describes how close they are, or raises `Disagreement`."""

    ours: Callable[[], Any]
    baseline: Callable[[], Any]
    agree: Callable[[Any, Any], str]
    rounds: int = 3
    figures: Callable[[float], dict[str, Any]] = lambda _: {}
    """What else to record, given our seconds."""
    scaled: Callable[[], float] = lambda: 0.0
    """The seconds to add to the side that has just run, if it stands for a deeper network."""

    def run(self) -> tuple[dict[str, Any], str]:
        """Return the median seconds, and a line to print. Ours warms up the libraries that both use."""
        self.ours(), self.scaled()
        seconds: dict[str, list[float]] = {"ours": [], "baseline": []}
        results = {}
        for number in range(self.rounds):
            for side in list(seconds)[:: -1 if number % 2 == 0 else 1]:
                started = now()
                results[side] = getattr(self, side)()
                seconds[side].append(now() - started + self.scaled())
        agreement = self.agree(results["ours"], results["baseline"])
        medians = {side: statistics.median(times) for side, times in seconds.items()}
        ratios, more = np.divide(seconds["baseline"], seconds["ours"]), self.figures(medians["ours"])
        line = (
            f"{medians['ours']:7.2f} s {medians['baseline']:7.2f} s {medians['baseline'] / medians['ours']:6.2f}x "
            f"({ratios.min():.2f} to {ratios.max():.2f})  {agreement}"
        )
        return medians | more, "; ".join([line, *(f"{name} {value}" for name, value in more.items())])


def require(is_met: bool, finding: str) -> str:
    """Return a finding that shows agreement."""
    if not is_met:
        raise Disagreement(finding)
    return finding


def psnr(first: np.ndarray, second: np.ndarray) -> float:
    """Compare two uint8 arrays of one shape, in dB."""
    return cv2.PSNR(*(np.ascontiguousarray(one).reshape(-1, one.shape[-1]) for one in (first, second)))


def now() -> float:
    """Read the clock once the GPU has caught up."""
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()
