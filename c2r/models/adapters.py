"""The control and fusion adapters, and the hook that joins them to a stock Wan."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from c2r.errors import UserError
from c2r.models.influence import Influence
from c2r.models.layers import ContextShape, ZeroMLP, grid_context

REINJECTION_SHARES = (1.0, 0.3)
"""The weight of re-injected control falls evenly from the first block's to the last one's."""
NO_CONTEXT_PARALLEL = (
    "This model re-injects its control, which context parallelism cannot split; use one GPU, or one for each video."
)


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

    def __init__(self, feature_dim: int, hidden_dim: int, model_dim: int, context: ContextShape | None = None) -> None:
        super().__init__()
        # A quarter of the channels lean to each frame of a latent. Equal taps would start as a blur in time.
        channel = torch.arange(feature_dim)
        self.time = nn.Sequential(_HalveTime(channel % 2 == 1), _HalveTime(channel % 4 >= 2))
        self.context = grid_context(feature_dim, context)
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
        return self.mlp(self.context(x))


class ExpertAdapter(nn.Module):
    """What one expert trains: y = x + control(features), then y + fusion(y).

    Both start at zero, so Wan starts unchanged. The residual path is what lets the control adapter get a
    gradient past a fusion adapter that is still zero.
    """

    def __init__(self, feature_dim: int, model_dim: int, widths: AdapterWidths, context: ContextShape | None) -> None:
        super().__init__()
        self.control = ControlAdapter(feature_dim, widths.control, model_dim, context)
        self.fusion = ZeroMLP(model_dim, widths.fusion, model_dim)


class _Steer:
    """Adds control after an expert's patch embedding. The control tokens are computed once, when first needed."""

    def __init__(self, adapter: ExpertAdapter, features: Tensor, influence: Influence) -> None:
        self.adapter, self.features, self.influence = adapter, features, influence
        self.tokens: Tensor | None = None
        self.weights: Tensor | float = 0.0

    @property
    def is_off(self) -> bool:
        return not isinstance(self.weights, Tensor) and self.weights == 0

    def reinject(self, share: float, _block: Any, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """Add the control tokens again to a block's input, which is (batch, tokens, width)."""
        if self.is_off or self.tokens is None:
            return arguments
        added = (share * self.weights * self.tokens).flatten(1, 3)
        return (arguments[0] + added).to(arguments[0].dtype), *arguments[1:]

    def __call__(self, embedded: Tensor) -> Tensor:
        self.weights = weights = self.influence.weights(embedded.shape[2:])
        if self.is_off:
            return embedded
        x = embedded.movedim(1, -1).contiguous().float()  # (batch, time, rows, columns, width)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=embedded.dtype == torch.bfloat16):
            if self.tokens is None:
                self.tokens = self.adapter.control(self.features.float(), x.shape[1:4])
            y = x + self.tokens
            y = y + self.adapter.fusion(y)
        if isinstance(weights, Tensor) or weights != 1:  # the fusion adapter moves tokens even without control
            y = torch.lerp(x, y, weights)
        return y.to(embedded.dtype).movedim(-1, 1)


class Adapters(nn.ModuleDict):
    """An `ExpertAdapter` for each of these experts, under its number. They share nothing."""

    def __init__(
        self,
        experts: Iterable[int],
        feature_dim: int,
        model_dim: int,
        widths: AdapterWidths,
        num_reinjections: int = 0,
        context: ContextShape | None = None,
    ) -> None:
        """The control tokens are added again before each of the first `num_reinjections` blocks."""
        super().__init__({str(expert): ExpertAdapter(feature_dim, model_dim, widths, context) for expert in experts})
        self.widths, self.num_reinjections, self.context_shape = widths, num_reinjections, context

    @contextmanager
    def steering(
        self, experts: Mapping[int, Any], features: Tensor, influence: Influence | None = None
    ) -> Iterator[None]:
        """Within this block the experts follow features of shape (batch, frames, rows, columns, dim)."""
        steers = {
            expert: _Steer(cast(ExpertAdapter, self[str(number)]), features, influence or Influence())
            for number, expert in experts.items()
        }
        with after_patch_embedding(steers), ExitStack() as hooks:
            for expert, steer in steers.items() if self.num_reinjections else ():
                self._require_reachable(expert)
                shares = torch.linspace(*REINJECTION_SHARES, self.num_reinjections).tolist()
                for block, share in zip(expert.blocks, shares, strict=False):
                    hooks.enter_context(block.register_forward_pre_hook(partial(steer.reinject, share)))
            yield

    def _require_reachable(self, expert: Any) -> None:
        """A hook added inside a compiled call never fires. `runtime.compile` leaves hooks outside, so that works."""
        if not 0 < self.num_reinjections <= len(expert.blocks):
            raise UserError(f"`num_reinjections` is {self.num_reinjections}; give 0 to {len(expert.blocks)}.")
        if getattr(expert, "_parallel_config", None):
            raise UserError(NO_CONTEXT_PARALLEL)
        compiled = (m._compiled_call_impl or hasattr(m, "_orig_mod") for m in (expert, *expert.blocks))
        if any(compiled):
            raise UserError("This model re-injects its control, which compiled blocks would drop; do not compile it.")


@contextmanager
def after_patch_embedding(changes: Mapping[Any, Callable[[Tensor], Tensor]]) -> Iterator[None]:
    """Within this block, pass each expert's (batch, width, time, rows, columns) embedding through its change."""
    with ExitStack() as hooks:
        for expert, change in changes.items():
            hooks.enter_context(expert.patch_embedding.register_forward_hook(lambda _m, _i, x, f=change: f(x)))
        yield
