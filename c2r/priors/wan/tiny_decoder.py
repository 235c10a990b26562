"""The decoders of TAEHV's `taew2_1` and `taew2_2` (MIT): rougher than Wan's VAE, and many times faster."""

from pathlib import Path
from typing import Any, Self

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from c2r.errors import UserError, one_line
from c2r.runtime.pretrained import loading

REPOSITORY = "lightx2v/Autoencoders"
FILES = {(16, 96): "taew2_1.safetensors", (48, 160): "taew2_2.safetensors"}
"""By the latent channels and the base width of the VAE that each imitates."""
STAGES = ((256, 128, 1), (128, 64, 2), (64, 64, 2))
"""Each doubles the rows and columns: its input and output channels, and how many frames it makes of one."""
LATENTS_PER_PASS = 7
"""Bounds the memory that a long window needs."""


def published_file(vae_config: Any) -> str:
    """Name the tiny decoder for a VAE. The name is empty if none is published."""
    return FILES.get((vae_config["z_dim"], vae_config.get("base_dim")), "")


def download(name: str) -> Path:
    """Fetch one of `FILES`, which have 23 MB each."""
    with loading(REPOSITORY):
        return Path(hf_hub_download(REPOSITORY, name))


class _CausalResidual(nn.Module):
    """Three convolutions over each frame and the one before it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.ModuleDict({key: _conv(width * (2 if key == "0" else 1), width) for key in "024"})

    def forward(self, frames: Tensor, before: Tensor) -> Tensor:
        """`frames` is (time, width, rows, columns), and `before` the one frame that precedes them."""
        first, second, third = self.conv.values()
        pairs = torch.cat([frames, torch.cat([before, frames[:-1]])], dim=1)
        return (frames + third(second(first(pairs).relu_()).relu_())).relu_()


class TinyDecoder(nn.Module):
    """Its layers are named by their places in the published file."""

    def __init__(self, latent_channels: int, pixels_per_latent: int) -> None:
        super().__init__()
        self.patch_size = pixels_per_latent // 2 ** len(STAGES)
        layers: dict[int, nn.Module] = {1: _conv(latent_channels, STAGES[0][0])}
        for place, (width, next_width, num_frames) in zip(range(3, 21, 6), STAGES, strict=True):
            layers |= {place + number: _CausalResidual(width) for number in range(3)}
            layers[place + 4] = nn.ModuleDict({"conv": nn.Conv2d(width, width * num_frames, 1, bias=False)})
            layers[place + 5] = _conv(width, next_width, bias=False)
        layers[22] = _conv(STAGES[-1][1], 3 * self.patch_size**2)
        self.decoder = nn.ModuleDict({str(place): layer for place, layer in layers.items()})
        self.to(memory_format=torch.channels_last)

    @classmethod
    def from_file(cls, path: Path, latent_channels: int, pixels_per_latent: int) -> Self:
        """Load it frozen. The file's encoder is not needed."""
        decoder = cls(latent_channels, pixels_per_latent)
        with loading(path):
            weights = {name: weight for name, weight in load_file(path).items() if name.startswith("decoder.")}
        try:
            decoder.load_state_dict(weights)
        except RuntimeError as error:
            fix = "give taew2_2 for TI2V-5B, and taew2_1 for any other Wan"
            raise UserError(f"{path} is no tiny decoder for this model; {fix}. ({one_line(error, 120)})") from error
        return decoder.requires_grad_(False).eval()

    def forward(self, latents: Tensor) -> Tensor:
        """Map normalised (batch, channels, time, rows, columns) to (batch, frames, 3, height, width) in [0, 1]."""
        videos = []
        for video in latents.transpose(1, 2).to(next(self.parameters()).dtype):
            last_frames: dict[nn.Module, Tensor] = {}
            frames = torch.cat([self._decode(part, last_frames) for part in video.split(LATENTS_PER_PASS)])
            videos.append(frames[len(frames) // len(video) - 1 :])  # the first latent frame holds one frame
        return torch.stack(videos).float()

    def _decode(self, latents: Tensor, last_frames: dict[nn.Module, Tensor]) -> Tensor:
        """Decode a run of latent frames. `last_frames` carries each residual block's last input to the next run."""
        layers: list[Any] = list(self.decoder.values())
        x = layers[0]((3 * torch.tanh(latents / 3)).contiguous(memory_format=torch.channels_last)).relu_()
        for first in range(1, len(layers) - 1, 5):
            *residuals, grow, narrow = layers[first : first + 5]
            for block in residuals:
                before, last_frames[block] = last_frames.get(block, torch.zeros_like(x[:1])), x[-1:].clone()
                x = block(x, before)
            # A 1×1 convolution commutes with nearest upsampling, and costs a quarter as much before it.
            x = grow.conv(x).reshape(-1, *x.shape[1:]).contiguous(memory_format=torch.channels_last)
            x = narrow(F.interpolate(x, scale_factor=2))
        return F.pixel_shuffle(layers[-1](x.relu_()), self.patch_size).clamp_(0, 1)


def _conv(in_channels: int, out_channels: int, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=bias)
