"""Wan's latents: its VAE with normalised latents, in fp32 or bf16, and the tiny decoder that can stand in for it."""

import copy
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from c2r.console import say_once
from c2r.errors import UserError
from c2r.priors.base import PriorShape
from c2r.priors.wan.tiny_decoder import TinyDecoder, download, published_file
from c2r.runtime.precision import frozen_dtype, full_precision, has_fast_bf16

MAX_BF16_ERROR = 1 / 255
"""The root mean square by which a video that is encoded and decoded in bf16 may differ from one in fp32."""
PROBE_SHAPE = (5, 128, 128)
PREVIEW_LATENTS = 9
"""A preview shows a window's first two seconds."""


class LatentCodec:
    """Videos are floats, and latents are normalised. The arithmetic is rounded as in diffusers' pipelines."""

    def __init__(self, vae: Any, shape: PriorShape) -> None:
        self.vae, self.shape = vae, shape
        self.tiny_decoder: TinyDecoder | None = None
        """If set, it does all the decoding."""

    @torch.no_grad()
    def encode(self, video: Tensor) -> Tensor:
        """Encode (batch, 3, frames, height, width) in [-1, 1]."""
        mean, std = self._statistics(video.device)
        with full_precision(video.device):
            latents = self.vae.encode(video.to(self.vae.dtype)).latent_dist.mode()
        return (latents.float() - mean) * (1 / std)

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        """Return (batch, frames, 3, height, width) in [0, 1]."""
        with full_precision(latents.device):
            if self.tiny_decoder:
                return self.tiny_decoder(latents)
            mean, std = self._statistics(latents.device)
            video = self.vae.decode((latents.float() / (1 / std) + mean).to(self.vae.dtype), return_dict=False)[0]
        return (video.transpose(1, 2).float() * 0.5 + 0.5).clamp(0, 1)

    @torch.no_grad()
    def preview(self, latents: Tensor) -> Tensor:
        """Decode the start of a video quickly: with a tiny decoder, or else only its first frame."""
        if decoder := self.tiny_decoder or self._preview_decoder:
            return decoder(latents[:, :, :PREVIEW_LATENTS])
        return self.decode(latents[:, :, :1])

    def load_tiny_decoder(self, file: str | Path | None, device: torch.device) -> TinyDecoder:
        """Load this file, or else the published one."""
        path = Path(file) if file else download(published_file(self.vae.config))
        decoder = TinyDecoder.from_file(path, self.shape.latent_channels, self.shape.pixels_per_latent)
        return decoder.to(device, frozen_dtype(device))

    def use_bf16_if_accurate(self) -> None:
        """Switch the VAE to bf16 and channels-last, if its device is quick at that and a trial shows little error."""
        if not has_fast_bf16(device := self.vae.device):
            return
        trial = LatentCodec(_in_bf16(copy.deepcopy(self.vae)), self.shape)
        knots = torch.rand(1, 3, 2, 12, 12, generator=torch.Generator().manual_seed(0))
        probe = F.interpolate(knots.to(device), PROBE_SHAPE, mode="trilinear") * 2 - 1
        exact, rounded = (codec.decode(codec.encode(probe)) for codec in (LatentCodec(self.vae, self.shape), trial))
        if (exact - rounded).square().mean().sqrt() < MAX_BF16_ERROR:
            _in_bf16(self.vae)

    @cached_property
    def _preview_decoder(self) -> TinyDecoder | None:
        try:
            return self.load_tiny_decoder(None, self.vae.device) if published_file(self.vae.config) else None
        except UserError as error:
            say_once(f"Previews show one frame only. {error}")
            return None

    def _statistics(self, device: torch.device) -> Tensor:
        config = self.vae.config
        return torch.tensor([config.latents_mean, config.latents_std], device=device).view(2, -1, 1, 1, 1)


def _in_bf16(vae: nn.Module) -> nn.Module:
    for layer in vae.bfloat16().modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            layout = torch.channels_last if isinstance(layer, nn.Conv2d) else torch.channels_last_3d
            layer.weight.data = layer.weight.data.contiguous(memory_format=layout)
    return vae
