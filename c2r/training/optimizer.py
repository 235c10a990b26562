"""AdamW and the learning-rate schedule."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from c2r.plugins import load_plugin

MIN_MATRIX_SIDE = 8
"""Thinner parameters are in effect vectors, such as filter taps and tables of biases."""


@dataclass
class Optimization:
    """The optimiser and its schedule: a linear warm-up, a plateau, and a linear decay to zero.

    Args:
        learning_rate: AdamW's rate.
        muon_rate: If set, matrices and kernels take orthogonalised (Muon) steps at this rate. Small models
            learn several times faster that way.
        weight_decay: Decoupled decay, on matrices and kernels only.
        betas: AdamW's moment factors.
        warmup_steps: Steps to reach the full rate.
        decay_share: The last share of the run, over which the rate falls to zero.
        max_gradient_norm: If set, a longer gradient is scaled down to this length.
        num_muon_iterations: Of Newton–Schulz, in a Muon step. With a small batch they are much of its cost.
    """

    learning_rate: float = 1e-4
    muon_rate: float | None = None
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.99)
    warmup_steps: int = 20
    decay_share: float = 0.5
    max_gradient_norm: float | None = None
    num_muon_iterations: int = 5

    def factor(self, step: int, progress: float) -> float:
        """Scale the rate at a step that lies `progress` of the way through the run."""
        decay = (1 - progress) / self.decay_share if self.decay_share else 1.0
        return max(0.0, min(1.0, (step + 1) / max(1, self.warmup_steps), decay))

    def build(self, parameters: Iterable[nn.Parameter]) -> "ScheduledAdamW":
        """Return the optimiser."""
        return (load_plugin("aids", "muon") if self.muon_rate else ScheduledAdamW)(parameters, self)


class ScheduledAdamW(torch.optim.AdamW):
    """Two groups: matrices and kernels, and the rest. A parameter without a gradient is left entirely alone."""

    def __init__(self, parameters: Iterable[nn.Parameter], settings: Optimization) -> None:
        matrices: list[nn.Parameter] = []
        others: list[nn.Parameter] = []
        for p in parameters:
            is_matrix = min(len(p), p.numel() // len(p)) >= MIN_MATRIX_SIDE
            (matrices if is_matrix else others).append(p)
        groups = [
            {"params": matrices, "weight_decay": settings.weight_decay},
            {"params": others, "weight_decay": 0},
        ]
        super().__init__(groups, betas=settings.betas, fused=True)
        self.settings = settings
        self.set_factor(1.0)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take the moments but not the settings, which may have been changed on purpose, nor another rule's state."""
        groups = self.state_dict()["param_groups"]
        muon = set(groups[0]["params"] if self.settings.muon_rate else ())
        moments = {key: state for key, state in state_dict["state"].items() if ("momentum" in state) == (key in muon)}
        super().load_state_dict({"state": moments, "param_groups": groups})

    def set_factor(self, factor: float) -> None:
        """Set the rates to this multiple of the configured ones."""
        matrices, others = self.param_groups
        matrices["lr"] = factor * (self.settings.muon_rate or self.settings.learning_rate)
        others["lr"] = factor * self.settings.learning_rate
