"""The rectified-flow loss, where σ = 0 is clean and σ = 1 is noise.

x_t = (1 − σ) x_0 + σ ε        target = ε − x_0        σ = s u / (1 + (s − 1) u),  u uniform

A distilled prior is sampled at a few noise levels only, and σ is then one of those.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from c2r.data.seeds import generator_for
from c2r.errors import UserError
from c2r.priors.base import Prior
from c2r.priors.sampling import EXPERT_NAMES, Sampling


@dataclass(frozen=True)
class RectifiedFlow:
    """Samples experts, noise levels and noise, and scores the prediction."""

    prior: Prior
    shift: float
    alternate: bool = False
    """The experts take turns, whatever their shares, so that a few steps train both."""
    is_first_known: Tensor | None = None
    """For each clip of one batch, whether the prior is given its first latent frame, which then has no loss."""
    levels: tuple[float, ...] = ()
    """If any, the only noise levels to train at."""

    @classmethod
    def for_sampling(cls, prior: Prior, shift: float, sampling: Sampling) -> Self:
        """Train where `sampling` will run the prior: at the levels of its few steps, if it names them, or anywhere."""
        levels = tuple(_shifted(u, sampling.shift or prior.shift) for u in sampling.sigmas or ())
        flow = cls(prior, shift, levels=levels)
        if idle := [expert for expert in prior.experts if not flow.share(expert)]:
            raise UserError(
                f"No step of `model.sampling.sigmas` falls to the {EXPERT_NAMES[idle[0]]} expert, whose adapters "
                "would stay untrained; change them, or `model.sampling.shift`."
            )
        return flow

    def losses(self, x_0: Tensor, text: Tensor, seeds: list[int], step: int | None) -> dict[str, Tensor]:
        """Return the losses of `score`."""
        return self.score(x_0, text, seeds, step)[0]

    def score(self, x_0: Tensor, text: Tensor, seeds: list[int], step: int | None) -> tuple[dict[str, Tensor], Tensor]:
        """Return the losses on latents of shape (batch, channels, time, rows, columns), and an estimate of them.

        In training, one expert takes the whole optimiser `step`, on every rank. With no step, every expert
        is scored and weighted by its share of the noise levels.
        """
        experts = list(self.prior.experts) if step is None else [self.expert_at(step)]
        losses = {}
        for expert in experts:
            losses[expert], estimate = self._denoise(expert, x_0, text, seeds)
        weighted = [loss * (self.share(expert) / sum(map(self.share, experts))) for expert, loss in losses.items()]
        named = {EXPERT_NAMES[expert]: loss for expert, loss in losses.items()}
        return {"loss": torch.stack(weighted).sum(), **named}, estimate

    def share(self, expert: int) -> float:
        """Return the chance that a noise level falls to this expert."""
        if self.levels:
            return len(self._levels_of(expert)) / len(self.levels)
        low, high = self._uniform_range(expert)
        return high - low

    def expert_at(self, step: int) -> int:
        """Give each expert its share of the steps, evenly interleaved. Expert 0 starts. A single expert takes all."""
        if len(self.prior.experts) == 1:
            return next(iter(self.prior.experts))
        if self.alternate:
            return step % 2
        return 0 if math.ceil((step + 1) * self.share(0)) > math.ceil(step * self.share(0)) else 1

    def draw_sigma(self, expert: int, generator: torch.Generator) -> float:
        """Sample a noise level within the expert's range."""
        uniform = torch.rand((), generator=generator).item()
        if levels := self._levels_of(expert):
            return levels[int(uniform * len(levels))]
        low, high = self._uniform_range(expert)
        return _shifted(low + (high - low) * uniform, self.shift)

    def _levels_of(self, expert: int) -> list[float]:
        """A level on the boundary is the high-noise expert's, as in sampling."""
        low, high = self.prior.sigma_range(expert)
        return [sigma for sigma in self.levels if low <= sigma and (sigma < high or expert == 0)]

    def _uniform_range(self, expert: int) -> tuple[float, float]:
        """Undo the shift: the boundary applies to the shifted level."""
        low, high = (sigma / (self.shift - (self.shift - 1) * sigma) for sigma in self.prior.sigma_range(expert))
        return low, high

    def denoised(self, expert: int, x_0: Tensor, text: Tensor, seeds: list[int]) -> Tensor:
        """Return one expert's estimate of the clean latents, from a noise level of its own."""
        return self._denoise(expert, x_0, text, seeds)[1]

    def _denoise(self, expert: int, x_0: Tensor, text: Tensor, seeds: list[int]) -> tuple[Tensor, Tensor]:
        """Return the loss, and the estimate of the clean latents."""
        x_0 = x_0.float()
        generators = [generator_for(seed, "flow") for seed in seeds]
        sigma = x_0.new_tensor([self.draw_sigma(expert, g) for g in generators]).view(-1, 1, 1, 1, 1)
        noise = torch.stack([torch.randn(x_0.shape[1:], generator=g) for g in generators]).to(x_0)
        x_t = torch.lerp(x_0, noise, sigma)
        velocity = self.prior.velocity(expert, x_t, sigma.flatten(), text)
        estimate = x_t - sigma * velocity.detach()
        if self.is_first_known is None:
            return F.mse_loss(velocity, noise - x_0), estimate
        errors = (velocity - (noise - x_0)).square().mean((1, 3, 4))  # (batch, time)
        counts = torch.ones_like(errors)
        counts[self.is_first_known, 0] = 0
        estimate[self.is_first_known, :, 0] = x_0[self.is_first_known, :, 0]
        return ((errors * counts).sum(1) / counts.sum(1).clamp(min=1)).mean(), estimate


def _shifted(u: float, shift: float) -> float:
    return shift * u / (1 + (shift - 1) * u)
