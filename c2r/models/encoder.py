"""DINO features on a grid."""

from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

from c2r.errors import UserError
from c2r.runtime.blocks import blocks_of
from c2r.runtime.precision import device_precision
from c2r.runtime.pretrained import fingerprint, load_pretrained, loading, locator
from c2r.runtime.tensors import to_unit

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
FRAMES_PER_PASS = 16
"""Bounds the memory that a long clip needs."""


@dataclass
class EncoderSpec:
    """Which features to take.

    Args:
        name: A transformers DINO model: a hub id or a folder.
        blocks: The blocks to average, counted from 0. Later ones are not loaded.
        cell: Image pixels on each side of one feature. Images are resized so that this is one DINO patch.
        add_mean: Add the mean of the last block's tokens to every feature, as RAEv2's decoders expect.
        final_norm: Normalise with DINO's own last LayerNorm, affine included, as its `last_hidden_state` is.
    """

    name: str
    blocks: list[int]
    cell: int
    add_mean: bool = False
    final_norm: bool = False

    @classmethod
    def described(cls, description: dict[str, Any]) -> Self:
        """Read back what `DinoEncoder.describe` wrote."""
        return cls(**{key: value for key, value in description.items() if key != "fingerprint"})


class DinoEncoder(nn.Module):
    """The mean of some blocks' patch tokens, each after a LayerNorm, by default without affine."""

    def __init__(self, spec: EncoderSpec, config: Any = None) -> None:
        """Load the pretrained model or, given its `config`, build one without reading any weights."""
        super().__init__()
        self.spec = spec
        self.dino = _load(spec) if config is None else AutoModel.from_config(_cut(config, spec))
        self.dim: int = self.dino.config.hidden_size
        self.patch_size: int = self.dino.config.patch_size
        self.dino.embeddings.mask_token.requires_grad_(False)
        name = "layernorm" if hasattr(self.dino, "layernorm") else "norm"
        self.norm = getattr(self.dino, name) if spec.final_norm else nn.LayerNorm(self.dim, elementwise_affine=False)
        setattr(self.dino, name, nn.Identity())
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(IMAGENET_STD).view(3, 1, 1), persistent=False)

    mean: Tensor
    std: Tensor

    def forward(self, images: Tensor) -> Tensor:
        """Map (batch, 3, height, width) in [0, 1] to (batch, height / cell, width / cell, dim)."""
        height, width = images.shape[-2:]
        if height % self.spec.cell or width % self.spec.cell:
            raise UserError(f"`size` is [{width}, {height}]; make both sides multiples of {self.spec.cell}.")
        rows, columns = height // self.spec.cell, width // self.spec.cell
        images = (images - self.mean) / self.std
        if self.spec.cell != self.patch_size:
            images = F.interpolate(images, (rows * self.patch_size, columns * self.patch_size), mode="bilinear")
        blocks, states = blocks_of(self.dino), []
        with ExitStack() as hooks:  # `output_hidden_states` would hold on to every block's output
            for number in self.spec.blocks:
                hooks.enter_context(blocks[number].register_forward_hook(lambda _m, _i, state: states.append(state)))
            self.dino(images)
        # Class and register tokens come before the patches.
        patches = [self.norm(state[:, -rows * columns :].float()) for state in states]
        features = sum(patches[1:], patches[0]) / len(patches)
        if self.spec.add_mean:
            features = features + patches[-1].mean(1, keepdim=True)
        return features.unflatten(1, (rows, columns))

    @torch.no_grad()
    def control_features(self, coarse: Tensor) -> Tensor:
        """Turn coarse pixels into control, for training and for inference alike.

        Args:
            coarse: One clip, uint8 (frames, 3, height, width).

        Returns:
            float32 (frames, rows, columns, dim).
        """
        with device_precision(coarse.device):
            return torch.cat([self(to_unit(part).contiguous()) for part in coarse.split(FRAMES_PER_PASS)])

    def describe(self) -> dict[str, Any]:
        """Say, for an export, which pretrained encoder this is."""
        stamp = fingerprint([self.dino.embeddings.cls_token, *self.dino.embeddings.patch_embeddings.parameters()])
        return {**asdict(self.spec), "name": locator(self.spec.name), "fingerprint": stamp}

    @classmethod
    def last_block(cls, name: str, cell: int) -> Self:
        """Load, frozen, the encoder whose features are a DINO's ordinary output."""
        with loading(name):
            depth = AutoConfig.from_pretrained(name, trust_remote_code=False).num_hidden_layers
        return cls(EncoderSpec(name, [depth - 1], cell, final_norm=True)).requires_grad_(False).eval()

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        """Load, frozen, the encoder that an export was trained with."""
        encoder = cls(EncoderSpec.described(description))
        if encoder.describe()["fingerprint"] != description["fingerprint"]:
            raise UserError(f"{description['name']} has changed since this model was trained; restore it.")
        return encoder.requires_grad_(False).eval()


def _cut(config: Any, spec: EncoderSpec) -> Any:
    """Drop the blocks after the last one needed, and whatever is random in training mode."""
    if not spec.blocks or not all(0 <= block < config.num_hidden_layers for block in spec.blocks):
        raise UserError(f"{spec.name} has blocks 0 to {config.num_hidden_layers - 1}; fix `blocks`.")
    config.num_hidden_layers = max(spec.blocks) + 1
    config.out_features = config.out_indices = None
    # DINOv3 would rescale its RoPE coordinates from the global generator, and differ from its frozen twin.
    config.pos_embed_rescale = config.pos_embed_shift = config.pos_embed_jitter = None
    config.drop_path_rate = 0.0
    return config


def _load(spec: EncoderSpec) -> Any:
    """Weights stay in fp32: fp16 gives DINOv3-L only NaNs, and bf16 would round its RoPE frequencies."""
    with loading(spec.name):
        config = AutoConfig.from_pretrained(spec.name, trust_remote_code=False)
    return load_pretrained(AutoModel, spec.name, config=_cut(config, spec), dtype=torch.float32)
