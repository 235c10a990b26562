"""The video prior: a stock diffusers `WanPipeline`, and what training and generation both ask of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import torch
from diffusers import WanPipeline
from torch import Tensor, nn

import c2r.models.codec  # noqa: F401  (diffusers loads a custom class only if its module is imported)
from c2r.errors import UserError
from c2r.models.precision import full_precision
from c2r.models.pretrained import fingerprint, loading
from c2r.models.tensors import to_uint8, to_unit

SIZE_MULTIPLE = 16
"""`WanPipeline` insists on this, whatever the VAE."""


@dataclass
class Sampling:
    """How to sample, unless a call says otherwise.

    Args:
        num_inference_steps: Denoising steps.
        guidance_scale: Classifier-free guidance on the prompt; 1 turns it off and halves the work.
        negative_prompt: What guidance steers away from.
    """

    num_inference_steps: int = 50
    guidance_scale: float = 5.0
    negative_prompt: str = ""


class VideoPrior:
    """Wan with one expert or two. Expert 0 takes the high noise levels."""

    def __init__(self, pipeline: WanPipeline, text_length: int) -> None:
        self.pipeline, self.text_length = pipeline, text_length
        self.experts: list[Any] = [e for e in (pipeline.transformer, pipeline.transformer_2) if e is not None]
        self.boundary: float | None = pipeline.config.boundary_ratio
        self.frames_per_latent: int = pipeline.vae_scale_factor_temporal
        config = self.experts[0].config
        self.width: int = config.num_attention_heads * config.attention_head_dim
        self.size_multiple: int = max(SIZE_MULTIPLE, pipeline.vae_scale_factor_spatial * config.patch_size[1])
        self._encode_prompt = lru_cache(maxsize=128)(self._encode_prompt_uncached)
        pipeline.set_progress_bar_config(disable=True)

    @classmethod
    def load(cls, name: str, text_length: int, dtype: torch.dtype = torch.float32) -> Self:
        """Load a diffusers folder or hub id, frozen. The VAE stays in fp32."""
        with loading(name):
            dtypes = {"default": dtype, "vae": torch.float32}
            pipeline = WanPipeline.from_pretrained(name, dtype=dtypes, use_safetensors=True)
        for component in pipeline.components.values():
            if isinstance(component, nn.Module):
                component.requires_grad_(False).eval()
        return cls(pipeline, text_length)

    @property
    def device(self) -> torch.device:
        return self.experts[0].device

    def to(self, device: torch.device) -> Self:
        """Move every network."""
        self.pipeline.to(device)
        self._encode_prompt.cache_clear()
        return self

    def fingerprint(self) -> str:
        """Identify the weights by the layers at each end of each expert, which is quick at any size."""
        return fingerprint(layer.weight for e in self.experts for layer in (e.patch_embedding, e.proj_out))

    def check_clip(self, size: tuple[int, int], num_frames: int) -> None:
        """Refuse a training shape that does not fill the token grid exactly."""
        if size[0] % self.size_multiple or size[1] % self.size_multiple:
            raise UserError(f"`size` is {list(size)}; make both sides multiples of {self.size_multiple}.")
        if (num_frames - 1) % self.frames_per_latent:
            raise UserError(f"`num_frames` is {num_frames}; make it {self.frames_per_latent}k + 1.")

    def sigma_range(self, expert: int) -> tuple[float, float]:
        """Return the noise levels that `WanPipeline` sends to an expert. The boundary is expert 0's."""
        if self.boundary is None:
            return 0.0, 1.0
        return (self.boundary, 1.0) if expert == 0 else (0.0, self.boundary)

    @torch.no_grad()
    def encode_video(self, video: Tensor) -> Tensor:
        """Map uint8 (batch, frames, 3, height, width) to normalised (batch, channels, time, rows, columns)."""
        vae = self.pipeline.vae
        with full_precision(video.device):
            latents = vae.encode(to_vae_input(video)).latent_dist.mode()
        mean, std = (latents.new_tensor(x).view(-1, 1, 1, 1) for x in (vae.config.latents_mean, vae.config.latents_std))
        return (latents - mean) / std

    def encode_text(self, prompts: Sequence[str]) -> Tensor:
        """Return (batch, text_length, dim), exactly as `WanPipeline` would."""
        return torch.cat([self._encode_prompt(prompt) for prompt in prompts])

    def _encode_prompt_uncached(self, prompt: str) -> Tensor:
        # Validation runs in inference mode, and training could not reuse a tensor that was made there.
        with torch.inference_mode(False), torch.no_grad(), full_precision(self.device):
            return self.pipeline.encode_prompt(
                prompt, do_classifier_free_guidance=False, max_sequence_length=self.text_length
            )[0]

    def velocity(self, expert: int, x_t: Tensor, sigma: Tensor, text: Tensor) -> Tensor:
        """Predict noise minus clean latents, at noise levels of shape (batch,)."""
        timestep = sigma * self.pipeline.scheduler.config.num_train_timesteps
        network = self.experts[expert]
        return network(x_t.to(network.dtype), timestep, text.to(network.dtype), return_dict=False)[0].float()

    def sample(
        self,
        text: Tensor,
        size: tuple[int, int],
        num_frames: int,
        sampling: Sampling,
        generator: torch.Generator | list[torch.Generator],
        start: Tensor | None = None,
    ) -> Tensor:
        """Run the stock denoising loop.

        Args:
            text: From `encode_text`.
            size: Width and height.
            num_frames: 4k + 1.
            sampling: Steps and guidance.
            generator: The source of the noise.
            start: Frames that the video must begin with, uint8 (batch, 4j + 1, 3, height, width).

        Returns:
            uint8 (batch, frames, 3, height, width).
        """
        channels = self.experts[0].config.in_channels
        noise = self.pipeline.prepare_latents(
            len(text), channels, size[1], size[0], num_frames, torch.float32, self.device, generator
        )
        is_guided = sampling.guidance_scale > 1
        with full_precision(self.device):
            video = self.pipeline(
                prompt_embeds=text,
                negative_prompt_embeds=self.encode_text([sampling.negative_prompt] * len(text)) if is_guided else None,
                width=size[0],
                height=size[1],
                num_frames=num_frames,
                num_inference_steps=sampling.num_inference_steps,
                guidance_scale=sampling.guidance_scale,
                latents=noise,
                callback_on_step_end=None if start is None else _Pin(self.encode_video(start), noise),
                output_type="pt",
            ).frames
        return to_uint8(video)


def to_vae_input(video: Tensor) -> Tensor:
    """Map uint8 (batch, frames, 3, height, width) to (batch, 3, frames, height, width) in [-1, 1]."""
    return to_unit(video).transpose(1, 2) * 2 - 1


class _Pin:
    """After each step, put the first latents back on the straight path from their noise to a known start."""

    def __init__(self, start: Tensor, noise: Tensor) -> None:
        self.start, self.noise = start, noise[:, :, : start.shape[2]].clone()

    def __call__(self, pipeline: WanPipeline, step: int, _: Tensor, state: dict[str, Tensor]) -> dict[str, Tensor]:
        pinned = torch.lerp(self.start, self.noise, float(pipeline.scheduler.sigmas[step + 1]))
        return {"latents": torch.cat([pinned, state["latents"][:, :, pinned.shape[2] :]], dim=2)}
