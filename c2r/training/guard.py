"""Keep non-finite losses from the weights, and clip the gradient."""

from collections import deque

import torch
from torch import Tensor, nn
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from c2r.console import say
from c2r.errors import UserError

MAX_SKIPPED, WINDOW = 10, 100


def spread_if_not_finite(loss: Tensor) -> Tensor:
    """Make a non-finite loss give NaN gradients, which DDP then carries to every rank, so that all skip the step."""
    return loss * torch.where(loss.isfinite(), 1.0, torch.nan)


class GradientGuard:
    """Looks at each optimiser step's gradient, after the ranks have averaged it."""

    def __init__(self) -> None:
        self.recent: deque[bool] = deque(maxlen=WINDOW)
        self.norm = 0.0

    def __call__(self, module: nn.Module, step: int, max_norm: float | None) -> None:
        """Clip the gradient or, if it is not finite, drop it: the optimiser passes over weights that have none."""
        parameters = [p for p in module.parameters() if p.grad is not None]
        norm = get_total_norm([p.grad for p in parameters if p.grad is not None])
        self.norm = norm.item()
        self.recent.append(not norm.isfinite())
        if not self.recent[-1]:
            if max_norm:
                clip_grads_with_norm_(parameters, max_norm, norm)
            return
        module.zero_grad(set_to_none=True)
        if sum(self.recent) >= MAX_SKIPPED:
            raise UserError(
                f"{MAX_SKIPPED} of the last {len(self.recent)} steps were not finite. None reached the weights; "
                "lower the learning rate, or run `c2r check`."
            )
        say(f"Skipped step {step + 1}: its loss or gradient is not finite.")
