"""The data module that pairs and clips share: loaders, the global batch, and the position in the stream."""

import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader, Dataset

from c2r.console import say
from c2r.data.batches import Batch, collate
from c2r.data.batching import accumulation, run_length
from c2r.data.seeds import derive_seed
from c2r.data.shards import Sample, ShardReader, Split, num_samples, read_index
from c2r.data.stream import Examples, Stream
from c2r.errors import UserError, hide_secrets

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)]
"""Ctrl-C, and what a scheduler sends before it ends a job."""
WORKER_START_METHOD = "fork" if sys.platform == "linux" else "spawn"
"""Not Python's default on Linux, a fork server: a stop signal kills it, and its workers die before the checkpoint."""


class ShardDataModule(LightningDataModule, ABC):
    """Loaders for a folder of shards. Training is counted in steps, and resumes where it stopped."""

    def __init__(
        self,
        path: str | Path,
        kinds: tuple[str, ...],
        batch_size: int,
        num_workers: int,
        seed: int,
        global_batch_size: int | None,
    ) -> None:
        super().__init__()
        self.path, self.batch_size, self.num_workers, self.seed = path, batch_size, num_workers, seed
        self.global_batch_size = global_batch_size
        self.index = read_index(path, *kinds)
        self.resumed_at = {"step": 0, "position": 0}

    def __getstate__(self) -> dict[str, Any]:
        """Leave the trainer out: a loader's worker that is not forked gets `decode` by pickle, and this with it."""
        return vars(self) | {"trainer": None}

    @abstractmethod
    def decode(self, sample: Sample, seed: int) -> Batch:
        """Turn a sample's files into a batch of one, taking any random choice from `seed`."""

    def reader(self, split: Split) -> ShardReader:
        """Open one split's shards."""
        return ShardReader(self.path, self.index, split)

    def examples(self, split: Split) -> Examples:
        """Return one split, which must not be empty."""
        examples = Examples(self.reader(split), self.decode, self.seed, self.usable(split))
        if not len(examples):
            raise UserError(f"{self.path} has no '{split}' samples to use; prepare it with other `val` and `test`.")
        return examples

    def usable(self, split: Split) -> Sequence[int]:
        """Return the numbers of the samples that this module can decode."""
        return range(num_samples(self.index, split))

    def identity(self) -> dict[str, Any]:
        """Identify the data by its content, wherever it lies."""
        shards = self.index["shards"]
        training = derive_seed(*(shard["sha256"] for shard in shards if shard["split"] == "train"))
        return {"shards": [shard["sha256"] for shard in shards], "training shards": training, "paired shards": None}

    def prepare_data(self) -> None:
        """Mask passwords in `sys.argv`, which W&B records. By now the other ranks have started, and no logger has."""
        sys.argv[:] = map(hide_secrets, sys.argv)

    def setup(self, stage: str) -> None:
        """Derive gradient accumulation from the global batch size."""
        if stage != "fit" or (trainer := self.trainer) is None:
            return
        trainer.accumulate_grad_batches = self.passes_per_step(trainer)
        if self.global_batch_size and isinstance(trainer.val_check_interval, int):
            trainer.val_check_interval *= trainer.accumulate_grad_batches  # Lightning counts one device's batches
        if trainer.is_global_zero and trainer.limit_val_batches and not self.usable("val"):
            say(
                f"{hide_secrets(str(self.path))} has no validation scenes, so this run has no validation loss and no "
                "previews; to have them, prepare it with a larger `val`."
            )

    def passes_per_step(self, trainer: Trainer) -> int:
        """Return the batches that each device takes in an optimiser step."""
        configured = trainer.accumulate_grad_batches
        return accumulation(self.global_batch_size, self.batch_size, trainer.world_size, configured)

    def samples_per_step(self, trainer: Trainer) -> int:
        """Return the global batch."""
        return self.batch_size * trainer.world_size * self.passes_per_step(trainer)

    def num_steps(self, trainer: Trainer) -> int:
        """Return the run's length in optimiser steps."""
        batch = self.samples_per_step(trainer)
        return run_length(trainer.max_steps, trainer.max_epochs, batch, lambda: len(self.examples("train")))

    def state_dict(self) -> dict[str, Any]:
        """Say how far the finished optimiser steps have read. That holds for any number of ranks and workers."""
        if self.trainer is None:
            return self.resumed_at
        step = self.trainer.global_step
        since = (step - self.resumed_at["step"]) * self.samples_per_step(self.trainer)
        return {"step": step, "position": self.resumed_at["position"] + since}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.resumed_at = state_dict

    def train_dataloader(self) -> DataLoader:
        rank, world_size = (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)
        start = self.state_dict()["position"]
        return self._loader(Stream(self.examples("train"), self.batch_size, start, rank, world_size))

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        if not self.usable("val") and self.trainer and self.trainer.state.fn == "fit":
            return []
        return self._loader(self.examples("val"))

    def test_dataloader(self) -> DataLoader:
        return self._loader(self.examples("test"))

    def predict_dataloader(self) -> DataLoader:
        return self.test_dataloader()

    def collate(self, examples: Sequence[Any]) -> Batch:
        """Make a batch for the loader to send."""
        return collate(examples)

    def _loader(self, dataset: Dataset) -> DataLoader:
        trainer = self.trainer
        return DataLoader(
            dataset,
            batch_size=self.batch_size,
            collate_fn=self.collate,
            num_workers=self.num_workers,
            multiprocessing_context=WORKER_START_METHOD if self.num_workers else None,
            pin_memory=trainer is not None and trainer.strategy.root_device.type == "cuda",
            worker_init_fn=_outlive_stop_signals if trainer and trainer.state.fn == "fit" else None,
        )


def _outlive_stop_signals(_worker: int) -> None:
    """Every process of a job gets the signal, and a worker's death would end its rank before the checkpoint.

    A second SIGTERM does end the worker, since Python relies on that when it exits.
    """
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: signal.signal(number, signal.SIG_DFL))
