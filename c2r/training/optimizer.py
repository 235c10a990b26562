"""AdamW, with Muon for the matrices if asked, and the learning-rate schedule."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from c2r.models.precision import has_fast_bf16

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


class MuonAdamW(torch.optim.AdamW):
    """One optimiser for both rules, as Lightning's automatic optimisation needs.

    `torch.optim.Muon` takes neither kernels nor vectors, and always computes in bf16, which most CPUs emulate.
    A parameter without a gradient, such as an idle expert's, is left entirely alone.
    """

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
        """Take the moments but not the settings, which may have been changed on purpose."""
        groups = self.state_dict()["param_groups"]
        muon = set(groups[0]["params"] if self.settings.muon_rate else ())
        moments = {key: state for key, state in state_dict["state"].items() if ("momentum" in state) == (key in muon)}
        super().load_state_dict({"state": moments, "param_groups": groups})

    def set_factor(self, factor: float) -> None:
        """Set the rates to this multiple of the configured ones."""
        matrices, others = self.param_groups
        matrices["lr"] = factor * (self.settings.muon_rate or self.settings.learning_rate)
        others["lr"] = factor * self.settings.learning_rate

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        if self.settings.muon_rate:
            self._muon_step(self.param_groups[0])
        super().step()
        return loss

    @torch.no_grad()
    def _muon_step(self, group: dict[str, Any], momentum: float = 0.9) -> None:
        by_shape = defaultdict(list)
        for p in group["params"]:
            if p.grad is not None:
                if not self.state[p]:  # AdamW will not load a state that lacks "step"
                    self.state[p] = {"step": torch.tensor(0.0), "momentum": torch.zeros_like(p)}
                average = self.state[p]["momentum"].lerp_(p.grad, 1 - momentum)
                by_shape[p.shape].append((p, p.grad.lerp(average, momentum).flatten(1)))
                p.grad = None  # so that AdamW passes over it
        for members in by_shape.values():
            directions = torch.stack([direction for _, direction in members])
            updates = orthogonalize(directions, self.settings.num_muon_iterations)
            rate = group["lr"] * max(1, updates.shape[1] / updates.shape[2]) ** 0.5
            for (p, _), update in zip(members, updates, strict=True):
                p.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape(p.shape), alpha=rate)


def orthogonalize(matrices: Tensor, num_steps: int = 5) -> Tensor:
    """Bring the singular values of (batch, m, n) near 1, by Muon's quintic Newton–Schulz iteration."""
    a, b, c = 3.4445, -4.7750, 2.0315
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    x = x.to(torch.bfloat16 if has_fast_bf16(x.device) else torch.float32)
    for _ in range(num_steps):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if is_tall else x
