"""DINO features on a grid."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

from c2r.errors import UserError
from c2r.models.precision import device_precision
from c2r.models.pretrained import fingerprint, loading, locator
from c2r.models.tensors import to_unit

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
    """

    name: str
    blocks: list[int]
    cell: int


class DinoEncoder(nn.Module):
    """The mean of some blocks' patch tokens, each after a LayerNorm without affine."""

    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__()
        self.spec = spec
        with loading(spec.name):
            config = AutoConfig.from_pretrained(spec.name, trust_remote_code=False)
            if not spec.blocks or not all(0 <= block < config.num_hidden_layers for block in spec.blocks):
                raise UserError(f"{spec.name} has blocks 0 to {config.num_hidden_layers - 1}; fix `blocks`.")
            config.num_hidden_layers = max(spec.blocks) + 1
            config.out_features = config.out_indices = None
            self.dino, report = AutoModel.from_pretrained(
                spec.name,
                config=config,
                use_safetensors=True,
                trust_remote_code=False,
                dtype=torch.float32,
                output_loading_info=True,
            )
        if report["missing_keys"]:
            raise UserError(f"{spec.name} lacks {min(report['missing_keys'])}; download it again.")
        self.dim: int = config.hidden_size
        self.patch_size: int = config.patch_size
        # Neither takes part in the features, and DDP rejects parameters that never get a gradient.
        self.dino.embeddings.mask_token.requires_grad_(False)
        self.dino.layernorm = nn.Identity()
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
        states = self.dino(images, output_hidden_states=True).hidden_states
        # State 0 is the embedding. Class and register tokens come before the patches.
        patches = [states[block + 1][:, -rows * columns :].float() for block in self.spec.blocks]
        features = torch.stack([F.layer_norm(tokens, (self.dim,)) for tokens in patches]).mean(0)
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
    def from_description(cls, description: dict[str, Any]) -> Self:
        """Load, frozen, the encoder that an export was trained with."""
        encoder = cls(EncoderSpec(description["name"], description["blocks"], description["cell"]))
        if encoder.describe()["fingerprint"] != description["fingerprint"]:
            raise UserError(f"{description['name']} has changed since this model was trained; restore it.")
        return encoder.requires_grad_(False).eval()
