"""A recipe's plan: one independent job for each shard, and the events that a job yields."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from c2r.console import say
from c2r.data.shards import DamagedSample, Sample, ShardReader, Split
from c2r.errors import UserError
from c2r.media.frames import Frame

MAX_SHARD_SAMPLES = 256


@dataclass(frozen=True)
class Packed:
    """A sample to keep."""

    scene: str
    files: Sample
    signature: bytes | None = None
    """If set, later samples with nearly the same signature are duplicates."""


@dataclass(frozen=True)
class Skipped:
    """A file or sample that is left out."""

    reason: str
    """What is counted, such as "black clips"."""
    detail: str


def say_skipped(skipped: list[Skipped]) -> None:
    """Print the first example of each reason for skipping."""
    for reason, detail in {item.reason: item.detail for item in reversed(skipped)}.items():
        say(f"Skipped {reason}, such as: {detail}")


class Skip(UserError):
    """Raised to leave out one file or sample without stopping the recipe."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.skipped = Skipped(reason, detail)


@dataclass(frozen=True)
class Preview:
    """A picture that may go on one of the output's contact sheets."""

    sheet: str
    label: str
    picture: Frame


Event = Packed | Skipped | Preview


@dataclass(frozen=True)
class ShardJob:
    """A job that makes one shard. It must give the same samples whenever and wherever it runs."""

    split: Split
    expected: int
    """About how many samples it will give."""
    make: Callable[[], Iterable[Event]]
    sources: Sequence[Path] = ()
    """The files and folders that it reads. If their content changes, its shard is out of date."""


@dataclass
class Plan:
    """All of a recipe's work."""

    settings: dict[str, Any]
    """For the index: the `kind`, the `size` and so on."""
    jobs: list[ShardJob]
    inputs: Any
    """What decides the samples apart from the settings, such as the sources' names. It goes into the digest."""
    skipped: list[Skipped] = field(default_factory=list)


def shard_size(num_samples: int) -> int:
    """Make shards small enough that a small set keeps many cores busy. It must not depend on the machine."""
    return min(MAX_SHARD_SAMPLES, max(8, math.ceil(num_samples / 64)))


def copying_jobs(
    split: Split, reader: ShardReader, convert: Callable[[int], Iterable[Event]], sources: Sequence[Path] = ()
) -> list[ShardJob]:
    """Divide the work of converting each sample of other shards, in order. Damaged ones are skipped."""

    def make(numbers: range) -> Iterator[Event]:
        for number in numbers:
            try:
                yield from convert(number)
            except DamagedSample as error:
                yield Skipped("damaged samples", str(error))

    size = shard_size(len(reader))
    parts = [range(len(reader))[first : first + size] for first in range(0, len(reader), size)]
    return [ShardJob(split, len(numbers), partial(make, numbers), sources) for numbers in parts]
