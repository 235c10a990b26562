"""What training logs: losses averaged over ranks and steps, speed, and what was skipped."""

import math
import time
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import CSVLogger
from torch import Tensor

from c2r.training.logger import RunLogger


class Monitor(Callback):
    """Logs every `trainer.log_every_n_steps` optimiser steps, and at the last.

    Each value is the mean over all batches and ranks since the last, where `self.log` would write only the latest
    batch's. So each expert has a curve, though only one trains in a step.
    """

    def __init__(self) -> None:
        self.skipped = {"samples": 0, "steps": 0}

    def setup(self, trainer: Trainer, module: Any, stage: str) -> None:
        has_csv = {Path(logger.log_dir) for logger in trainer.loggers if isinstance(logger, CSVLogger)}
        for folder in {Path(logger.log_dir) for logger in trainer.loggers if isinstance(logger, RunLogger)} - has_csv:
            trainer.loggers = [*trainer.loggers, table := CSVLogger(folder, name="", version="")]
            with warnings.catch_warnings(action="ignore"):  # that the folder is not empty
                _ = table.experiment

    def state_dict(self) -> dict[str, Any]:
        return self.skipped

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.skipped = state_dict

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.terms: dict[str, list[Tensor]] = defaultdict(list)
        self.norms: list[float] = []
        self.damaged = torch.zeros((), device=module.device)
        self.waited, self.step = 0.0, trainer.global_step
        self.started = self.idle_since = time.monotonic()

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:  # validation is neither training nor waiting
            self.started += time.monotonic() - self.idle_since
            self.idle_since = time.monotonic()

    def on_train_batch_start(self, *_: Any) -> None:
        self.waited += time.monotonic() - self.idle_since

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, *_: Any) -> None:
        for name, value in outputs["terms"].items():
            self.terms[name].append(value)
        if batch.num_skipped is not None:
            self.damaged += batch.num_skipped.sum()
        if trainer.global_step > self.step + len(self.norms):
            self.norms.append(module.guard.norm)
            every = trainer.log_every_n_steps  # type: ignore[attr-defined]
            if trainer.global_step == trainer.max_steps or (every and trainer.global_step % every == 0):
                self._log(trainer, module)
                self.on_train_start(trainer, module)
        self.idle_since = time.monotonic()

    def _log(self, trainer: Trainer, module: Any) -> None:
        means = [
            torch.stack(values).nan_to_num(math.nan, math.nan, math.nan).nanmean() for values in self.terms.values()
        ]
        local = torch.stack([*means, self.damaged, means[0].new_tensor(self.waited)])
        ranks = local.new_zeros(trainer.world_size, len(local))
        ranks[trainer.global_rank] = local
        ranks = trainer.strategy.reduce(ranks, reduce_op="sum").cpu()
        seconds, num_steps = time.monotonic() - self.started, len(self.norms)
        finite = [norm for norm in self.norms if math.isfinite(norm)]
        self.skipped = {
            "samples": self.skipped["samples"] + int(ranks[:, -2].sum()),
            "steps": self.skipped["steps"] + num_steps - len(finite),
        }
        metrics = {
            **{f"train/{name}": value for name, value in zip(self.terms, ranks.nanmean(0).tolist(), strict=False)},
            **{f"skipped/{name}": count for name, count in self.skipped.items()},
            "optimizer/gradient_norm": sum(finite) / len(finite) if finite else math.nan,
            "optimizer/learning_rate": trainer.optimizers[0].param_groups[-1]["lr"],
            "speed/samples_per_second": num_steps * module.data.samples_per_step(trainer) / seconds,
            "speed/data_wait_seconds": ranks[:, -1].max().item() / num_steps,  # the slowest rank holds up all
        }
        if module.device.type == "cuda":
            metrics["speed/peak_memory_gb"] = torch.cuda.max_memory_allocated() / 1e9
        for logger in trainer.loggers:
            logger.log_metrics(metrics, trainer.global_step - 1)
