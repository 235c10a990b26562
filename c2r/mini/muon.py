"""Muon, with which small models learn several times faster than with AdamW alone."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from c2r.runtime.precision import has_fast_bf16
from c2r.training.optimizer import ScheduledAdamW


class MuonAdamW(ScheduledAdamW):
    """Muon for the matrices and AdamW for the rest, in one optimiser, as Lightning's automatic optimisation needs.

    `torch.optim.Muon` takes neither kernels nor vectors, and always computes in bf16, which most CPUs emulate.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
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
                p.grad = None  # so that AdamW skips this parameter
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
