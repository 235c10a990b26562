"""The Fréchet distance between two sets of features, each modelled as a Gaussian."""

from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Moments:
    """The sums that a mean and a covariance need, so that a set of any size takes constant memory."""

    count: int = 0
    total: Tensor = field(default_factory=lambda: torch.zeros(()))
    products: Tensor = field(default_factory=lambda: torch.zeros(()))

    @classmethod
    def of(cls, features: Tensor) -> Self:
        """Sum up (..., dim) features."""
        rows = features.flatten(0, -2).double()
        return cls(len(rows), rows.sum(0).cpu(), (rows.T @ rows).cpu())

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.count + other.count, self.total + other.total, self.products + other.products)

    def gaussian(self) -> tuple[Tensor, Tensor]:
        """Return the mean and the covariance."""
        mean = self.total / self.count
        return mean, self.products / self.count - torch.outer(mean, mean)


def frechet_distance(first: Moments, second: Moments) -> float:
    """Return |μ₁ − μ₂|² + tr(Σ₁ + Σ₂ − 2 (Σ₁ Σ₂)^½)."""
    (mean_1, covariance_1), (mean_2, covariance_2) = first.gaussian(), second.gaussian()
    shared = torch.linalg.eigvals(covariance_1 @ covariance_2).real.clamp(min=0).sqrt().sum()
    return max(0.0, ((mean_1 - mean_2).square().sum() + (covariance_1 + covariance_2).trace() - 2 * shared).item())
