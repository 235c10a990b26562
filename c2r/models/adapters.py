"""The control and fusion adapters, which are all that trains beside a frozen prior."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from c2r.models.layers import ContextShape, ZeroMLP, grid_context
from c2r.models.stills import StillAdapter, StillSettings
from c2r.priors.base import PriorShape


@dataclass
class AdapterWidths:
    """The sizes of the two MLPs.

    Args:
        control: The hidden width of the control adapter.
        fusion: That of the fusion adapter.
        fold: Fold squares of so many control cells a side into channels, for a prior whose tokens are that much
            larger than a cell. Otherwise the cells of a token are averaged.
    """

    control: int
    fusion: int
    fold: int = 1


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
    """DINO features to control tokens. With four frames to a latent, latent frame j sees frames 4j − 6 to 4j."""

    def __init__(
        self, feature_dim: int, widths: AdapterWidths, prior: PriorShape, context: ContextShape | None
    ) -> None:
        super().__init__()
        # An equal share of the channels leans to each frame of a latent. Equal taps would start as a blur in time.
        channel, halvings = torch.arange(feature_dim), range(prior.frames_per_latent.bit_length() - 1)
        self.time = nn.Sequential(*(_HalveTime(channel // 2**n % 2 == 1) for n in halvings))
        self.fold, token_dim = widths.fold, feature_dim * widths.fold**2
        self.context = grid_context(token_dim, context)
        self.mlp = ZeroMLP(token_dim, widths.control, prior.width)
        nn.init.kaiming_normal_(self.mlp.hidden.weight, nonlinearity="relu")

    def forward(self, features: Tensor, grid: Sequence[int]) -> Tensor:
        """Map (batch, frames, rows, columns, dim) to tokens on a (time, rows, columns) grid."""
        x = self.time(features)
        if x.shape[1] != grid[0]:
            raise ValueError(f"{features.shape[1]} control frames do not fit {grid[0]} latent frames")
        if x.shape[2:4] != tuple(grid[1:]) or self.fold > 1:
            planes = F.interpolate(x.flatten(0, 1).movedim(-1, 1), [self.fold * n for n in grid[1:]], mode="area")
            x = F.pixel_unshuffle(planes, self.fold).movedim(1, -1).unflatten(0, x.shape[:2])
        return self.mlp(self.context(x))


class ExpertAdapter(nn.Module):
    """What one expert trains. Both parts start at zero, so the prior starts unchanged."""

    def __init__(
        self,
        feature_dim: int,
        prior: PriorShape,
        widths: AdapterWidths,
        context: ContextShape | None = None,
        stills: StillSettings | None = None,
    ) -> None:
        super().__init__()
        self.control = ControlAdapter(feature_dim, widths, prior, context)
        self.fusion = ZeroMLP(prior.width, widths.fusion, prior.width)
        self.stills = StillAdapter(prior, stills) if stills else None

    def forward(self, x: Tensor, features: Tensor, control: Tensor | None = None) -> Tensor:
        """Return y + fusion(y), where y = x + control(features).

        The residual path lets the control adapter get a gradient past a fusion adapter that is still zero.

        Args:
            x: The prior's embedded patches, (batch, time, rows, columns, width).
            features: DINO features of the coarse video, (batch, frames, rows, columns, dim).
            control: `self.control(features, grid)`, if the caller keeps it: it is the same at every denoising step.
        """
        y = x + (self.control(features, x.shape[1:4]) if control is None else control)
        return y + self.fusion(y)


class Adapters(nn.ModuleDict):
    """An `ExpertAdapter` for each of these experts, under its number. They share nothing."""

    def __init__(
        self,
        experts: Iterable[int],
        feature_dim: int,
        prior: PriorShape,
        widths: AdapterWidths,
        num_reinjections: int = 0,
        context: ContextShape | None = None,
        stills: StillSettings | None = None,
    ) -> None:
        """The control tokens are added again before each of the first `num_reinjections` blocks."""
        super().__init__(
            {str(expert): ExpertAdapter(feature_dim, prior, widths, context, stills) for expert in experts}
        )
        self.widths, self.num_reinjections, self.context_shape = widths, num_reinjections, context
        self.still_settings = stills
