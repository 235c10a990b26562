"""Train the two experts as one network for the first part of a run, so that each learns from the other's steps too."""

from collections.abc import Sequence
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import nn


class TiedExperts(Callback):
    """After each step in the first `share` of the run, copies the expert that took it to the other."""

    def __init__(self, experts: Sequence[nn.Module], share: float) -> None:
        self.experts, self.share = experts, share

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self.step = trainer.global_step

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if len(self.experts) == 2 and self.step < trainer.global_step <= self.share * trainer.max_steps:
            trained = module.flow.expert_at(self.step)
            for source, target in zip(*(self.experts[n].parameters() for n in (trained, 1 - trained)), strict=True):
                target.copy_(source)
