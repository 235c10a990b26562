"""Stream shards in an order that depends only on a seed."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info

from c2r.console import say
from c2r.data.batches import Batch, collate
from c2r.data.seeds import derive_seed, pick
from c2r.data.shards import DamagedSample, Sample, ShardReader
from c2r.errors import UserError

MAX_DAMAGED_IN_A_ROW = 10


@lru_cache(maxsize=2)
def _permutation(seed: int, count: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(count)


def sample_seed(seed: int, epoch: int, number: int) -> int:
    """Return the seed of everything random about one use of one sample."""
    return derive_seed(seed, epoch, number)


class Examples[B: Batch](Dataset):
    """Decoded samples by position in the stream. Past the end, the next epoch starts in a new order."""

    def __init__(
        self, reader: ShardReader, decode: Callable[[Sample, int], B], seed: int, usable: Sequence[int] | None = None
    ) -> None:
        """`usable` has the numbers of the samples to draw from, if not all."""
        self.reader, self.decode, self.seed = reader, decode, seed
        self.usable = range(len(reader)) if usable is None else usable

    def __len__(self) -> int:
        return len(self.usable)

    def __getitem__(self, position: int) -> B:
        """A damaged sample is replaced by another, chosen by its seed, so that all ranks stay in step."""
        epoch, offset = divmod(position, len(self))
        number = self.usable[int(_permutation(derive_seed(self.seed, epoch), len(self))[offset])]
        seed = sample_seed(self.seed, epoch, number)
        for num_skipped in range(MAX_DAMAGED_IN_A_ROW):
            try:
                with self.reader.decoding(number) as sample:
                    return replace(self.decode(sample, seed), num_skipped=torch.tensor([num_skipped]))
            except DamagedSample as error:
                say(f"Skipped: {error}")
                number, last_error = self.usable[pick(len(self), seed, num_skipped)], error
        raise UserError(f"{MAX_DAMAGED_IN_A_ROW} samples in a row are unreadable. {last_error}")

    def first(self, count: int) -> B:
        """Return the first `count` examples as a batch, or all if there are fewer."""
        return collate([self[position] for position in range(min(len(self), count))])


class Mixed(Examples):
    """Examples of which a share, chosen by their seeds, are replaced by one from another set."""

    def __init__(self, main: Examples, other: Examples, share: float) -> None:
        super().__init__(main.reader, main.decode, main.seed, main.usable)
        self.other, self.share = other, share

    def __getitem__(self, position: int) -> Batch:
        if derive_seed(self.seed, position, "mix") < self.share * 2**63:
            return self.other[position]
        return super().__getitem__(position)


class Stream(IterableDataset):
    """One rank's share of the endless stream, from position `start`. Batches are dealt to ranks, then to workers."""

    def __init__(self, examples: Examples, batch_size: int, start: int, rank: int, world_size: int) -> None:
        self.examples, self.batch_size = examples, batch_size
        self.start, self.rank, self.world_size = start, rank, world_size

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        worker_id, num_workers = (worker.id, worker.num_workers) if worker else (0, 1)
        for batch in itertools.count(worker_id, num_workers):
            first = self.start + (batch * self.world_size + self.rank) * self.batch_size
            yield from (self.examples[position] for position in range(first, first + self.batch_size))
