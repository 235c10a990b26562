"""Give stills to a stock Wan transformer, by hooks on its inputs, so that one text-to-video loop serves every model.

There are three ways. TI2V-5B takes a clean first latent frame at timestep 0. I2V-A14B takes a mask and the latents of
a mostly grey clip as 20 more channels. And any Wan takes extra latent frames, once a LoRA has taught it to read them.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from c2r.priors.base import Prior, PriorShape, pool_to_grid
from c2r.priors.stills import Stills
from c2r.runtime.tensors import to_unit

KEPT_SHARE = 0.5
"""A latent is known if more than this share of its pixels are kept."""

type Inputs = tuple[tuple[()], dict[str, Tensor]]
"""What a forward pre-hook returns. Wan is always called with keywords."""


class KnownLatents:
    """Pins the latents of known pixels during sampling, as in latent inpainting. It needs no training.

    Args:
        prior: Encodes the pixels.
        noise: The latents that sampling starts from.
        start: As for `Prior.sample`, as is `kept`.
        kept: Where both give a latent, `start` wins.
        max_noise: Known latents are never noised past this level.
    """

    def __init__(
        self, prior: Prior, noise: Tensor, start: Tensor | None, kept: Tensor | None, max_noise: float
    ) -> None:
        self.noise, self.max_noise = noise, max_noise
        self.clean, self.is_known = torch.zeros_like(noise), torch.zeros_like(noise[:, :1], dtype=torch.bool)
        if kept is not None:
            pixels, matte = kept.tensor_split([3], dim=2)
            self.clean[:] = prior.encode_video(pixels)
            self.is_known = pool_to_grid(to_unit(matte), noise.shape[2:]) > KEPT_SHARE
        if start is not None:
            first = prior.encode_video(start)
            self.clean[:, :, : first.shape[2]], self.is_known[:, :, : first.shape[2]] = first, True

    def __call__(self, latents: Tensor, sigma: float) -> Tensor:
        """Put the known latents on the straight path from their noise to their clean values."""
        return torch.where(self.is_known, torch.lerp(self.clean, self.noise, min(sigma, self.max_noise)), latents)


def with_first_frame(inputs: dict[str, Tensor], shape: PriorShape, first: Tensor, is_known: Tensor) -> Inputs:
    """Put clean (batch, channels, 1, rows, columns) latents in the first frame of the videos where `is_known`."""
    x, timestep = inputs["hidden_states"], inputs["timestep"]
    head = torch.where(is_known.view(-1, 1, 1, 1, 1), first.to(x.dtype), x[:, :, :1])
    per_frame = x[0, 0, 0].numel() // shape.patch_size**2
    is_clean = is_known[:, None] & (torch.arange(x.shape[2] * per_frame, device=x.device) < per_frame)
    timesteps = timestep.view(len(x), -1) * ~is_clean
    return (), inputs | {"hidden_states": torch.cat([head, x[:, :, 1:]], dim=2), "timestep": timesteps}


def masked_clip(stills: Stills, num_frames: int, shape: PriorShape) -> tuple[Tensor, Tensor]:
    """Return the VAE's input, grey but for the keyframes, and its mask, with a latent's frames folded into channels."""
    is_frame = stills.frames[..., None] == torch.arange(
        num_frames, device=stills.frames.device
    )  # (batch, places, time)
    is_known, places = is_frame.max(1)
    videos = torch.arange(len(places), device=places.device)[:, None]
    clip = (stills.images[videos, places].transpose(1, 2).float() / 255 * 2 - 1) * is_known[:, None, :, None, None]
    repeated = torch.cat([is_known[:, :1].expand(-1, shape.frames_per_latent - 1), is_known], dim=1)
    return clip, repeated.unflatten(1, (-1, shape.frames_per_latent)).transpose(1, 2)[..., None, None].float()


def with_channels(inputs: dict[str, Tensor], condition: Tensor | None, num_channels: int) -> Inputs:
    """Fill the input up to the transformer's channels: with `condition`, or else with zeros."""
    x = inputs["hidden_states"]
    if condition is None:
        condition = x.new_zeros(len(x), num_channels - x.shape[1], *x.shape[2:])
    return (), inputs | {"hidden_states": torch.cat([x, condition.to(x.dtype)], dim=1)}


@contextmanager
def appended_frames(experts: Iterable[Any], latents: Tensor, stills: Stills, shape: PriorShape) -> Iterator[None]:
    """Append (batch, channels, places, rows, columns) latents to each input, and cut them from each output.

    A keyframe has the position in time of the frame that it shows, and a reference one after the last frame. Their
    timestep is 0 where Wan takes one for each token. Elsewhere that would cost 19 GB more at A14B's 720p.
    """
    count, per_frame = latents.shape[2], latents[0, 0, 0].numel() // shape.patch_size**2

    def append(_: Any, _arguments: Any, inputs: dict[str, Tensor]) -> Inputs:
        x, timestep = inputs["hidden_states"], inputs["timestep"]
        extra = F.pad(latents.to(x.dtype), (0, 0, 0, 0, 0, 0, 0, x.shape[1] - latents.shape[1]))
        timestep = F.pad(timestep, (0, count * per_frame)) if timestep.ndim == 2 else timestep
        return (), inputs | {"hidden_states": torch.cat([x, extra], dim=2), "timestep": timestep}

    def reposition(_: Any, _arguments: Any, tables: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        times = torch.arange(tables[0].shape[1] // per_frame, device=latents.device).repeat(len(latents), 1)
        times[:, -count:] = torch.where(
            stills.frames < 0, times[:, -count:], stills.latent_frames(shape.frames_per_latent)
        )
        return tuple(table[0].unflatten(0, (-1, per_frame))[times].flatten(1, 2) for table in tables)

    with ExitStack() as hooks:
        for expert in experts:
            hooks.enter_context(expert.register_forward_pre_hook(append, with_kwargs=True))
            hooks.enter_context(expert.rope.register_forward_hook(reposition))
            hooks.enter_context(expert.register_forward_hook(lambda _m, _i, output: (output[0][:, :, :-count],)))
        yield
