"""The bridge: from a real image to the features of its coarse twin, and on to pseudo-coarse pixels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from c2r.errors import UserError
from c2r.models.decoder import PixelDecoder, decode_features
from c2r.models.encoder import FRAMES_PER_PASS, DinoEncoder
from c2r.models.layers import ContextShape, ZeroMLP, grid_context
from c2r.plugins import load_plugin
from c2r.runtime.precision import device_precision
from c2r.runtime.tensors import to_unit


class Bridge(nn.Module):
    """A DINO backbone that all looks share, and a residual head and a palette, which may be empty, for each."""

    palettes: Tensor

    def __init__(
        self,
        backbone: DinoEncoder,
        looks: Sequence[str],
        head_width: int,
        num_colours: int,
        context: ContextShape | None = None,
    ) -> None:
        """The looks share `context` too."""
        super().__init__()
        self.backbone, self.looks, self.head_width = backbone, list(looks), head_width
        self.context_shape, self.context = context, grid_context(backbone.dim, context)
        self.heads = nn.ModuleList(ZeroMLP(backbone.dim, head_width, backbone.dim) for _ in looks)
        self.register_buffer("palettes", torch.zeros(len(looks), num_colours, 3, dtype=torch.uint8))

    def index(self, look: str) -> int:
        """Return the number of a look's head and palette."""
        if look not in self.looks:
            raise UserError(f"This bridge has no look '{look}'; choose from {', '.join(self.looks)}.")
        return self.looks.index(look)

    def new_heads(self, looks: Sequence[str]) -> "Bridge":
        """Return a bridge for other looks. It runs what this one's looks share, but has only its heads as weights."""
        other = Bridge(self.backbone, looks, self.head_width, self.palettes.shape[1])
        del other.backbone, other.context
        vars(other).update(backbone=self.backbone, context=self.context)  # plain attributes, not submodules
        return other

    def joined(self, other: "Bridge") -> "Bridge":
        """Return a bridge with this one's backbone, and the looks of both."""
        whole = Bridge(self.backbone, [*self.looks, *other.looks], self.head_width, 0)
        whole.context_shape, whole.context = self.context_shape, self.context
        whole.heads = nn.ModuleList([*self.heads, *other.heads])
        whole.palettes = torch.cat([self.palettes, other.palettes.to(self.palettes.device)])
        return whole

    def forward(self, real: Tensor, looks: Sequence[str]) -> Tensor:
        """Map (batch, 3, height, width) in [0, 1], and a look for each, to (batch, rows, columns, dim)."""
        features = self.context(self.backbone(real))
        change = torch.zeros_like(features)
        for look in dict.fromkeys(looks):
            members = [i for i, name in enumerate(looks) if name == look]
            change[members] = self.heads[self.index(look)](features[members]).to(change.dtype)
        return features + change


class Coarsener(nn.Module):
    """A bridge with its decoder: real frames to pseudo-coarse frames."""

    def __init__(
        self, bridge: Bridge, decoder: PixelDecoder, size: tuple[int, int], recipe: dict[str, float] | None = None
    ) -> None:
        """`size` is the width and height that the bridge was trained at, and `recipe` how, if that is known."""
        super().__init__()
        self.bridge, self.decoder, self.size, self.looks = bridge, decoder, size, bridge.looks
        self.recipe = recipe

    @torch.no_grad()
    def forward(self, real: Tensor, look: str) -> Tensor:
        """Map uint8 (frames, 3, height, width) to the same. An actual coarse video has 8 bits too."""
        with device_precision(real.device):
            parts = [
                decode_features(self.decoder, self.bridge(to_unit(part).contiguous(), [look] * len(part)))
                for part in real.split(FRAMES_PER_PASS)
            ]
        frames, palette = torch.cat(parts), self.bridge.palettes[self.bridge.index(look)]
        return load_plugin("aids", "snap_to_palette")(frames, palette) if len(palette) else frames
