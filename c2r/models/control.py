"""Join the adapters to a stock prior with forward hooks, so that neither its model nor its loop is copied."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from c2r.errors import UserError
from c2r.models.adapters import Adapters
from c2r.priors.base import Prior, pool_to_grid
from c2r.priors.stills import Stills
from c2r.runtime.blocks import blocks_of, is_compiled

REINJECTION_SCALES = (1.0, 0.3)
"""The weight of re-injected control falls evenly from the first block's to the last one's."""
NO_CONTEXT_PARALLEL = (
    "This model re-injects its control or takes stills, which context parallelism cannot split; use one GPU, or one "
    "for each video."
)


@dataclass
class ControlScale:
    """How much of the adapters' effect reaches the prior, when and where.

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
        return self.strength * pool_to_grid(self.mask, grid).movedim(1, -1)


class ControlHook:
    """Passes one expert's patch embedding through its adapter. The control tokens are computed once."""

    def __init__(self, adapter: Any, features: Tensor, scale: ControlScale) -> None:
        self.adapter, self.features, self.scale = adapter, features.float(), scale
        self.control: Tensor | None = None
        self.weights: Tensor | float = 0.0

    @property
    def is_off(self) -> bool:
        return not isinstance(self.weights, Tensor) and self.weights == 0

    def __call__(self, _layer: nn.Module, _inputs: Any, embedded: Tensor) -> Tensor:
        self.weights = self.scale.weights(embedded.shape[2:])
        if self.is_off:
            return embedded
        x = embedded.movedim(1, -1).contiguous().float()  # (batch, time, rows, columns, width)
        with _autocast_like(embedded):
            if self.control is None:
                self.control = self.adapter.control(self.features, x.shape[1:4])
            y = self.adapter(x, self.features, self.control)
        if isinstance(self.weights, Tensor) or self.weights != 1:  # scale the fusion adapter's change too
            y = torch.lerp(x, y, self.weights)
        return y.to(embedded.dtype).movedim(-1, 1)

    def with_stills(self, stills: Stills, times: Tensor, layer: nn.Module, inputs: Any, embedded: Tensor) -> Tensor:
        """The same, where the last latent frames are stills. A keyframe gets the control of its latent frame."""
        video, extra = embedded.tensor_split([-times.shape[1]], dim=2)
        video = self(layer, inputs, video)
        with _autocast_like(embedded):
            x = self.adapter.stills(extra.movedim(1, -1).float(), stills.frames)
            control = torch.zeros_like(x)
            if self.control is not None and not self.is_off:
                control = (
                    self.control[torch.arange(len(x))[:, None], times] * (stills.frames >= 0)[..., None, None, None]
                )
            y = self.adapter(x, self.features, control)
        return torch.cat([video, y.to(embedded.dtype).movedim(-1, 1)], dim=2)

    def reinject(self, scale: float, _block: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """Add the control tokens again to a block's input, which is (batch, tokens, width) and may end in stills."""
        if self.is_off or self.control is None:
            return inputs
        added = (scale * self.weights * self.control).flatten(1, 3)
        if (spare := inputs[0].shape[1] - added.shape[1]) < 0:
            raise UserError(NO_CONTEXT_PARALLEL)
        return (inputs[0] + F.pad(added, (0, 0, 0, spare))).to(inputs[0].dtype), *inputs[1:]


def _autocast_like(embedded: Tensor) -> torch.autocast:
    return torch.autocast(embedded.device.type, torch.bfloat16, enabled=embedded.dtype == torch.bfloat16)


def attach_loras(prior: Prior, adapters: Adapters) -> None:
    """Give a freshly loaded prior the LoRAs of adapters that take stills."""
    for number in prior.experts if adapters.still_settings else ():
        adapters.get_submodule(f"{number}.stills").attach(prior.attention_projections(number))  # type: ignore[operator]


@contextmanager
def apply_control(
    prior: Prior,
    adapters: Adapters,
    features: Tensor,
    scale: ControlScale | None = None,
    stills: Stills | None = None,
    known: Stills | None = None,
) -> Iterator[Tensor | None]:
    """Within this block, the prior follows the control and the stills.

    Args:
        prior: With its experts loaded.
        adapters: For those experts.
        features: Control features, (batch, frames, rows, columns, dim).
        scale: By default, the control applies in full.
        stills: For adapters that take stills, as extra tokens.
        known: For a prior that can be given its first or last frame.

    Yields:
        The value of `Prior.with_known_frames`.
    """
    with ExitStack() as hooks:
        is_first_known = hooks.enter_context(prior.with_known_frames(known, features.shape[1])) if known else None
        if stills:
            hooks.enter_context(prior.with_extra_frames(stills))
        for number, expert in prior.experts.items():
            hook = ControlHook(adapters[str(number)], features, scale or ControlScale())
            forward: Any = hook
            if stills:
                forward = partial(hook.with_stills, stills, stills.latent_frames(prior.shape.frames_per_latent))
            hooks.enter_context(prior.control_layer(number).register_forward_hook(forward))
            if count := adapters.num_reinjections:
                blocks = _hookable_blocks(expert, count)
                for block, weight in zip(blocks, reinjection_weights(count), strict=True):
                    hooks.enter_context(block.register_forward_pre_hook(partial(hook.reinject, weight)))
        yield is_first_known


def reinjection_weights(count: int) -> list[float]:
    """Return the weight of the control that is added again before each of the first `count` blocks."""
    return torch.linspace(*REINJECTION_SCALES, count).tolist()


def _hookable_blocks(expert: nn.Module, count: int) -> list[nn.Module]:
    """A hook that is added inside a compiled call never fires. `runtime.compile` leaves hooks outside, so it works."""
    blocks = blocks_of(expert)
    if not 0 < count <= len(blocks):
        raise UserError(f"`num_reinjections` is {count}; give 0 to {len(blocks)}.")
    if any(map(is_compiled, (expert, *blocks))):
        raise UserError("This model re-injects its control, which compiled blocks would drop; do not compile it.")
    return blocks[:count]
