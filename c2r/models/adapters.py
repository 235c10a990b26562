"""The control and fusion adapters, and the hook that joins them to a stock Wan."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from c2r.models.layers import ZeroMLP


@dataclass
class AdapterWidths:
    """Hidden widths of the two MLPs.

    Args:
        control: In the control adapter.
        fusion: In the fusion adapter.
    """

    control: int
    fusion: int


class _HalveTime(nn.Module):
    """A causal depthwise convolution in time, with kernel 3 and stride 2: 2k + 1 frames become k + 1."""

    def __init__(self, favours_previous: Tensor) -> None:
        """Start each channel leaning to the previous frame or to the current one, as this boolean vector says."""
        super().__init__()
        previous = torch.where(favours_previous, 0.75, 0.25)
        self.taps = nn.Parameter(torch.stack([torch.zeros_like(previous), previous, 1 - previous]))

    def forward(self, x: Tensor) -> Tensor:
        # Written as a sum of slices, which is several times quicker than Conv3d on channels-last grids.
        earlier, previous, current = self.taps
        first = x[:, :1] * self.taps.sum(0)
        rest = torch.addcmul(torch.addcmul(x[:, 2::2] * current, x[:, 1::2], previous), x[:, :-1:2], earlier)
        return torch.cat([first, rest], dim=1)


class ControlAdapter(nn.Module):
    """DINO features to control tokens. Latent frame j sees frames 4j − 6 to 4j."""

    def __init__(self, feature_dim: int, hidden_dim: int, model_dim: int) -> None:
        super().__init__()
        # A quarter of the channels lean to each frame of a latent. Equal taps would start as a blur in time.
        channel = torch.arange(feature_dim)
        self.time = nn.Sequential(_HalveTime(channel % 2 == 1), _HalveTime(channel % 4 >= 2))
        self.mlp = ZeroMLP(feature_dim, hidden_dim, model_dim)
        nn.init.kaiming_normal_(self.mlp.hidden.weight, nonlinearity="relu")

    def forward(self, features: Tensor, grid: Sequence[int]) -> Tensor:
        """Map (batch, frames, rows, columns, dim) to tokens on a (time, rows, columns) grid."""
        x = self.time(features)
        if x.shape[1] != grid[0]:
            raise ValueError(f"{features.shape[1]} control frames cannot steer {grid[0]} latent frames")
        if x.shape[2:4] != tuple(grid[1:]):
            planes = F.interpolate(x.flatten(0, 1).movedim(-1, 1), tuple(grid[1:]), mode="area")
            x = planes.movedim(1, -1).unflatten(0, x.shape[:2])
        return self.mlp(x)


class ExpertAdapter(nn.Module):
    """What one expert trains: y = x + control(features), then y + fusion(y).

    Both start at zero, so Wan starts unchanged. The residual path is what lets the control adapter get a
    gradient past a fusion adapter that is still zero.
    """

    def __init__(self, feature_dim: int, model_dim: int, widths: AdapterWidths) -> None:
        super().__init__()
        self.control = ControlAdapter(feature_dim, widths.control, model_dim)
        self.fusion = ZeroMLP(model_dim, widths.fusion, model_dim)


@dataclass
class Influence:
    """How much of the adapters' whole effect reaches Wan, when and where.

    Args:
        strength: 0 is none, and 1 is as trained.
        steps: The part of the denoising steps that it applies to.
        mask: (batch, frames, 1, height, width) in [0, 1], which multiplies the strength.
        progress: The share of the steps that are done. The sampler keeps it up to date.
    """

    strength: float = 1.0
    steps: tuple[float, float] = (0.0, 1.0)
    mask: Tensor | None = None
    progress: float = 0.0

    def weights(self, grid: Sequence[int]) -> Tensor | float:
        """Return one weight, or one for each token of a (time, rows, columns) grid."""
        if not self.steps[0] <= self.progress < self.steps[1]:
            return 0.0
        if self.mask is None:
            return self.strength
        first, rest = self.mask.transpose(1, 2).tensor_split([1], dim=2)  # as the causal VAE groups frames
        groups = [(first, 1), (rest, grid[0] - 1)]
        pooled = [F.adaptive_avg_pool3d(frames, (count, grid[1], grid[2])) for frames, count in groups if count]
        return self.strength * torch.cat(pooled, dim=2).movedim(1, -1)


class _Steer:
    """Adds control after an expert's patch embedding. The control tokens are computed once, when first needed."""

    def __init__(self, adapter: ExpertAdapter, features: Tensor, influence: Influence) -> None:
        self.adapter, self.features, self.influence = adapter, features, influence
        self.tokens: Tensor | None = None

    def __call__(self, embedded: Tensor) -> Tensor:
        weights = self.influence.weights(embedded.shape[2:])
        if not isinstance(weights, Tensor) and weights == 0:
            return embedded
        x = embedded.movedim(1, -1).contiguous().float()  # (batch, time, rows, columns, width)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=embedded.dtype == torch.bfloat16):
            if self.tokens is None:
                self.tokens = self.adapter.control(self.features.float(), x.shape[1:4])
            y = x + self.tokens
            y = y + self.adapter.fusion(y)
        if isinstance(weights, Tensor) or weights != 1:  # the fusion adapter moves tokens even without control
            y = torch.lerp(x, y, weights)  # type: ignore[arg-type]
        return y.to(embedded.dtype).movedim(-1, 1)


class Adapters(nn.ModuleDict):
    """An `ExpertAdapter` for each of these experts, under its number. They share nothing."""

    def __init__(self, experts: Iterable[int], feature_dim: int, model_dim: int, widths: AdapterWidths) -> None:
        super().__init__({str(expert): ExpertAdapter(feature_dim, model_dim, widths) for expert in experts})
        self.widths = widths

    def steering(
        self, experts: Mapping[int, Any], features: Tensor, influence: Influence | None = None
    ) -> AbstractContextManager[None]:
        """Within this block the experts follow features of shape (batch, frames, rows, columns, dim)."""
        steers = {
            expert: _Steer(cast(ExpertAdapter, self[str(number)]), features, influence or Influence())
            for number, expert in experts.items()
        }
        return after_patch_embedding(steers)


@contextmanager
def after_patch_embedding(changes: Mapping[Any, Callable[[Tensor], Tensor]]) -> Iterator[None]:
    """Within this block, pass each expert's (batch, width, time, rows, columns) embedding through its change."""
    with ExitStack() as hooks:
        for expert, change in changes.items():
            hooks.enter_context(expert.patch_embedding.register_forward_hook(lambda _m, _i, x, f=change: f(x)))
        yield
