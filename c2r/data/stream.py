"""Stream shards in an order that depends only on a seed, and the data module built on that."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

from c2r.data.seeds import derive_seed
from c2r.data.shards import Sample, ShardReader, Split, read_index
from c2r.errors import UserError

Batch = dict[str, Any]


@lru_cache(maxsize=2)
def _permutation(seed: int, count: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(count)


class Examples(Dataset):
    """Decoded samples by position in the stream. Past the end, the next epoch starts in a new order."""

    def __init__(self, reader: ShardReader, decode: Callable[[Sample, int], Batch], seed: int) -> None:
        self.reader, self.decode, self.seed = reader, decode, seed

    def __len__(self) -> int:
        return len(self.reader)

    def __getitem__(self, position: int) -> Batch:
        epoch, offset = divmod(position, len(self))
        number = int(_permutation(derive_seed(self.seed, epoch), len(self))[offset])
        seed = derive_seed(self.seed, epoch, number)
        with self.reader.decoding(number) as sample:
            return {**self.decode(sample, seed), "seed": seed}

    def first(self, count: int, key: str) -> Tensor:
        """Stack one tensor of the first `count` examples, or of all if there are fewer."""
        return torch.stack([self[position][key] for position in range(min(len(self), count))])


class Stream(IterableDataset):
    """One rank's share of the endless stream. Batches are dealt to ranks, then to workers, in turn."""

    def __init__(self, examples: Examples, batch_size: int, start: int, rank: int, world_size: int) -> None:
        self.examples, self.batch_size = examples, batch_size
        self.start, self.rank, self.world_size = start, rank, world_size

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        worker_id, num_workers = (worker.id, worker.num_workers) if worker else (0, 1)
        for batch in itertools.count(self.start + worker_id, num_workers):
            first = (batch * self.world_size + self.rank) * self.batch_size
            yield from (self.examples[position] for position in range(first, first + self.batch_size))


class ShardDataModule(LightningDataModule, ABC):
    """Loaders for a folder of shards. Training is counted in steps, and resumes where it stopped."""

    def __init__(self, path: Path, kinds: tuple[str, ...], batch_size: int, num_workers: int, seed: int) -> None:
        super().__init__()
        self.path, self.batch_size, self.num_workers, self.seed = Path(path), batch_size, num_workers, seed
        self.index = read_index(self.path, *kinds)

    @abstractmethod
    def decode(self, sample: Sample, seed: int) -> Batch:
        """Turn a sample's files into tensors, taking any random choice from `seed`."""

    def examples(self, split: Split) -> Examples:
        """Return one split, which must not be empty."""
        reader = ShardReader(self.path, self.index, split)
        if not len(reader):
            raise UserError(f"{self.path} has no '{split}' samples; prepare it with other `val` and `test`.")
        return Examples(reader, self.decode, self.seed)

    def train_dataloader(self) -> DataLoader:
        start, rank, world_size = 0, 0, 1
        if trainer := self.trainer:
            start = trainer.global_step * trainer.accumulate_grad_batches
            rank, world_size = trainer.global_rank, trainer.world_size
        return self._loader(Stream(self.examples("train"), self.batch_size, start, rank, world_size))

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        if not self.index["scenes"]["val"] and self.trainer and self.trainer.state.fn == "fit":
            return []
        return self._loader(self.examples("val"))

    def test_dataloader(self) -> DataLoader:
        return self._loader(self.examples("test"))

    def predict_dataloader(self) -> DataLoader:
        return self.test_dataloader()

    def _loader(self, dataset: Dataset) -> DataLoader:
        on_gpu = self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
        return DataLoader(dataset, batch_size=self.batch_size, num_workers=self.num_workers, pin_memory=on_gpu)
