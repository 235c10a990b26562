"""RAEv2's published decoders for DINOv3-L, on a grid of any rows and columns."""

import itertools
import math
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import torch
from diffusers.models.autoencoders.autoencoder_rae import RAEDecoder
from torch import Tensor

from c2r.errors import UserError, one_line
from c2r.models.encoder import DinoEncoder, EncoderSpec
from c2r.runtime.hub import download
from c2r.runtime.integrity import require_not_zeroed
from c2r.runtime.pretrained import loading

PATCH_SIZE = 16
_BLOCKS = {"k1": [23], "k7": list(range(11, 24, 2)), "k23": list(range(1, 24))}
_RENAMED = {
    "attention.attention.query": "attention.to_q",
    "attention.attention.key": "attention.to_k",
    "attention.attention.value": "attention.to_v",
    "attention.output.dense": "attention.to_out.0",
}


@dataclass
class PublishedDecoder:
    """One of RAEv2's decoders, whose repository is under CC BY-NC 4.0.

    Args:
        variant: Its training set, and the number of DINO blocks that it reads. The features follow from this.
        source: The hub repository, or a folder laid out like it, with `stage1/VARIANT/decoder.pt`.
        encoder: DINOv3-L/16: a hub id or a folder.
        overlap: The fewest cells that neighbouring windows share.
    """

    variant: Literal[
        "general/dinov3l-k7",
        "general/dinov3l-k23",
        "imagenet/dinov3l-k1",
        "imagenet/dinov3l-k7",
        "imagenet/dinov3l-k23",
    ] = "general/dinov3l-k7"
    source: str = "nyu-visionx/RAEv2-models"
    encoder: str = "facebook/dinov3-vitl16-pretrain-lvd1689m"
    overlap: int = 1

    def features(self) -> EncoderSpec:
        """Return the features that this decoder was trained on."""
        blocks = _BLOCKS[self.variant.rpartition("-")[2]]
        return EncoderSpec(self.encoder, blocks, PATCH_SIZE, add_mean=len(blocks) > 1)

    def read(self) -> tuple[dict[str, Tensor], dict[str, int]]:
        """Return its weights, under diffusers' names, and its shape. The file is a pickle; only tensors are built."""
        name = f"stage1/{self.variant}/decoder.pt"
        with loading(self.source):
            path = (Path(self.source) if Path(self.source).is_dir() else download(self.source, [name])) / name
            try:
                weights = {_rename(k): v for k, v in torch.load(path, "cpu", weights_only=True, mmap=True).items()}
                width, dim = weights["decoder_embed.weight"].shape
                return weights, {
                    "dim": dim,
                    "width": width,
                    "depth": len({key.split(".")[1] for key in weights if key.startswith("decoder_layers.")}),
                    "mlp_width": len(weights["decoder_layers.0.intermediate.dense.weight"]),
                    "window": math.isqrt(weights["decoder_pos_embed"].shape[1] - 1),
                    "overlap": self.overlap,
                }
            except (pickle.UnpicklingError, RuntimeError, KeyError, AttributeError) as error:
                raise UserError(f"{path} is not an RAEv2 decoder's plain weights; download it again.") from error


class WindowedDecoder(RAEDecoder):
    """diffusers' RAE layers, run on overlapping windows of the grid and blended.

    The decoders saw only 16×16 grids, and the stock forward pass takes any grid for a square: it reads 45×80 as
    60×60. A window has the positions and the length that they were trained with, and costs less than attention
    over a whole 720p frame.
    """

    architecture = "rae"

    def __init__(
        self,
        encoder: dict[str, Any],
        licences: dict[str, str],
        dim: int,
        width: int,
        depth: int,
        mlp_width: int,
        window: int,
        overlap: int,
    ) -> None:
        if not 0 <= overlap < window:
            raise UserError(f"The decoder's `overlap` is {overlap}; choose from 0 to {window - 1}.")
        super().__init__(dim, width, depth, 16, mlp_width, window**2, PATCH_SIZE)
        self.register_buffer("decoder_pos_embed", self.get_buffer("decoder_pos_embed"))  # now loaded from the file
        self.encoder, self.licences, self.window, self.overlap = encoder, licences, window, overlap
        sizes = {"dim": dim, "width": width, "depth": depth, "mlp_width": mlp_width}
        self.shape = sizes | {"window": window, "overlap": overlap}

    @classmethod
    def from_published(cls, published: PublishedDecoder, licences: dict[str, str]) -> Self:
        """Load the original file, frozen. `licences` are those of its encoder."""
        encoder = DinoEncoder(published.features())
        weights, shape = published.read()
        require_not_zeroed(published.source, weights)
        if shape["dim"] != encoder.dim:
            raise UserError(f"{published.encoder} is {encoder.dim} wide, not {shape['dim']}; give DINOv3-L/16.")
        inherited = licences | {"RAEv2": "CC BY-NC 4.0"}
        with torch.device("meta"):
            decoder = cls(encoder.describe(), inherited, **shape)
        try:
            decoder.load_state_dict({name: tensor.float().clone() for name, tensor in weights.items()}, assign=True)
        except RuntimeError as error:
            raise UserError(f"{published.source} has another decoder than RAEv2's. ({one_line(error)})") from error
        return decoder.requires_grad_(False).eval()

    def forward(self, features: Tensor) -> Tensor:
        """Map (batch, rows, columns, dim) to (batch, 3, height, width), about [0, 1] and not clipped."""
        batch, rows, columns, _ = features.shape
        height, width = min(rows, self.window), min(columns, self.window)
        corners = list(itertools.product(self._starts(rows), self._starts(columns)))
        embedded = self.decoder_embed(features)
        windows = torch.cat([embedded[:, r : r + height, c : c + width] for r, c in corners])
        pixels = self._decode(windows).float().split(batch)  # for each corner, (batch, 3, height, width) in pixels

        weight = torch.outer(*(_tent(side * PATCH_SIZE, features.device) for side in (height, width)))
        image = weight.new_zeros(batch, 3, rows * PATCH_SIZE, columns * PATCH_SIZE)
        total = weight.new_zeros(image.shape[2:])
        for (r, c), part in zip(corners, pixels, strict=True):
            area = (slice(r * PATCH_SIZE, (r + height) * PATCH_SIZE), slice(c * PATCH_SIZE, (c + width) * PATCH_SIZE))
            image[(..., *area)] += part * weight
            total[area] += weight
        return image / total

    def _starts(self, length: int) -> list[int]:
        """Spread the fewest windows that cover a side with enough overlap."""
        slack = max(0, length - self.window)
        gaps = math.ceil(slack / (self.window - self.overlap))
        return [slack * i // max(1, gaps) for i in range(gaps + 1)]

    def _decode(self, windows: Tensor) -> Tensor:
        count, rows, columns, _ = windows.shape
        table = self.decoder_pos_embed[0]
        patches = windows + table[1:].unflatten(0, (self.window, self.window))[:rows, :columns]
        x = torch.cat([(self.trainable_cls_token + table[0]).expand(count, -1, -1), patches.flatten(1, 2)], dim=1)
        for layer in self.decoder_layers:
            x = layer(x)
        # RAEv2 predicts RGB itself. The first RAE predicted ImageNet-normalised values.
        rgb = self.decoder_pred(self.decoder_norm(x[:, 1:]))
        return self.unpatchify(rgb, (rows * PATCH_SIZE, columns * PATCH_SIZE))


def _tent(length: int, device: torch.device) -> Tensor:
    """Weigh each place by its distance from the nearer end, so that windows fade into one another."""
    rising = torch.arange(length, device=device) + 0.5
    return torch.minimum(rising, rising.flip(0))


def _rename(key: str) -> str:
    for old, new in _RENAMED.items():
        key = key.replace(old, new)
    return key
