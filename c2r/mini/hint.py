"""Train a small prior with a hint signal, so that adapters can control it later.

A large Wan has thousands of channels in which an added token can say what to draw. One trained for a minute learns
to heed little but its latents, and is hard to steer. So most of its training clips come with a hint, added after the
patch embedding, where control will arrive. The hint is made from the real clip alone, and the layers that embed it
are not exported: the prior stays a stock text-to-video Wan.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from c2r.data.seeds import generator_for
from c2r.exports.bridge import load_bridge
from c2r.models.layers import ContextShape, grid_context
from c2r.priors.base import Prior

CACHE_BYTES = 2**30


@dataclass
class HintSettings:
    """What the prior is told. By default it is the clip's own latents, whose colours then outweigh the prompt.

    Args:
        share: The share of clips that get a hint. With 0, this is plain text-to-video training.
        noise: The deviation of the noise on it.
        bridge: If set, the hint is this bridge's pseudo-coarse video, which leaves the appearance to the prompt.
        look: That video's look. By default, the bridge's first.
        context: Convolutions over the embedded hint, which can work out such things as where shadows fall.
    """

    share: float = 0.85
    noise: float = 0.5
    bridge: Path | None = None
    look: str | None = None
    context: ContextShape | None = None


class Hint(nn.Module):
    """The embedding of the hint, which both experts share."""

    def __init__(self, channels: int, width: int, patch_size: tuple[int, int, int], settings: HintSettings) -> None:
        super().__init__()
        self.embedding, self.settings = nn.Conv3d(channels, width, patch_size, patch_size, bias=False), settings
        self.context = grid_context(width, settings.context)

    def forward(self, hints: Tensor) -> Tensor:
        """Map (batch, channels, time, rows, columns) to the shape of Wan's embedded patches."""
        return self.context(self.embedding(hints).movedim(1, -1)).movedim(-1, 1)

    @contextmanager
    def applied(self, prior: Prior, hints: Tensor, seeds: list[int]) -> Iterator[None]:
        """Within this block the experts get these hints, which have the latents' grid."""
        generators = [generator_for(seed, "hint") for seed in seeds]
        has_hint = torch.stack([torch.rand(1, 1, 1, 1, generator=g) < self.settings.share for g in generators])
        if self.settings.noise:
            noise = torch.stack([torch.randn(hints.shape[1:], generator=g) for g in generators])
            hints = hints + self.settings.noise * noise.to(hints)
        tokens = self(hints) * has_hint.to(hints.device)
        with ExitStack() as hooks:
            for layer in map(prior.control_layer, prior.experts):
                hooks.enter_context(layer.register_forward_hook(lambda _layer, _inputs, embedded: embedded + tokens))
            yield


class PseudoCoarseClips:
    """A bridge's clips in one look. They are cached, since a small prior sees each clip many times."""

    def __init__(self, bridge: Path, look: str | None) -> None:
        self.coarsener = load_bridge(Path(bridge))
        self.look = look or self.coarsener.looks[0]
        self.coarsener.bridge.index(self.look)
        self.cache: OrderedDict[bytes, Tensor] = OrderedDict()

    def __call__(self, videos: Tensor) -> Tensor:
        """Map uint8 (batch, frames, 3, height, width) to the same."""
        return torch.stack([self._coarsen(video) for video in videos])

    def _coarsen(self, video: Tensor) -> Tensor:
        key = hashlib.sha256(video.cpu().numpy().tobytes()).digest()
        if key not in self.cache:
            if len(self.cache) * video.nbytes > CACHE_BYTES:
                self.cache.popitem(last=False)
            self.cache[key] = self.coarsener(video, self.look)
        return self.cache[key]
