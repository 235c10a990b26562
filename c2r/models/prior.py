"""The video prior: a stock diffusers `WanPipeline`, and what training and generation both ask of it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import torch
from diffusers import WanPipeline
from torch import Tensor

from c2r.errors import UserError
from c2r.models.guidance import projected_guidance
from c2r.models.placement import Placement
from c2r.models.precision import full_precision
from c2r.models.tensors import to_uint8, to_unit
from c2r.models.wan import EXPERT_PARTS, WanFolder

SIZE_MULTIPLE = 16
"""`WanPipeline` insists on this, whatever the VAE."""
REMEMBERED_TOKENS = 2**16
"""Of encoded prompts: 128 of Wan's."""


@dataclass
class Sampling:
    """How to sample, unless a call says otherwise.

    Args:
        num_inference_steps: Denoising steps.
        guidance_scale: Classifier-free guidance on the prompt; 1 turns it off and halves the work.
        negative_prompt: What guidance steers away from.
        guidance_scale_2: The low-noise expert's guidance, if it differs.
        shift: The shift of the noise levels. By default, the one that the prior's scheduler was saved with.
        size: Generated videos have about as many pixels as this width and height. By default, as in training.
        apg_momentum: If set, guidance is adaptive projected guidance with this momentum, as the predecessor's is.
        max_overlap_noise: The frames that a window shares with the last are never noised past this level. Below 1, the
            first steps see them, and so keep what the prompt left open, such as a colour.
    """

    num_inference_steps: int = 50
    guidance_scale: float = 5.0
    negative_prompt: str = ""
    guidance_scale_2: float | None = None
    shift: float | None = None
    size: tuple[int, int] | None = None
    apg_momentum: float | None = None
    max_overlap_noise: float = 1.0

    def scheduler(self, saved: Any) -> Any:
        """Return the scheduler to use, given the prior's own."""
        key = "flow_shift" if "flow_shift" in saved.config else "shift"  # UniPC's name, or Euler's
        return saved if self.shift is None else saved.from_config(saved.config, **{key: self.shift})


class VideoPrior:
    """Wan with one expert or two. Expert 0 takes the high noise levels. `experts` has those that are loaded."""

    def __init__(self, pipeline: WanPipeline, text_length: int, patch_size: int, is_sharded: bool = False) -> None:
        self.pipeline, self.text_length, self.scheduler = pipeline, text_length, pipeline.scheduler
        parts = (getattr(pipeline, part) for part in EXPERT_PARTS)
        self.experts: dict[int, Any] = {number: part for number, part in enumerate(parts) if part is not None}
        self.boundary: float | None = pipeline.config.boundary_ratio
        self.frames_per_latent: int = pipeline.vae_scale_factor_temporal
        self.size_multiple: int = max(SIZE_MULTIPLE, pipeline.vae_scale_factor_spatial * patch_size)
        # A rank that remembered a prompt would leave the others waiting for its shard of the text encoder.
        self._encode_prompt = lru_cache(maxsize=0 if is_sharded else REMEMBERED_TOKENS // text_length)(
            self._encode_prompt_uncached
        )
        pipeline.set_progress_bar_config(disable=True)

    @classmethod
    def load(cls, wan: WanFolder, text_length: int, placement: Placement, experts: list[int] | None = None) -> Self:
        """Load it frozen, with these experts or with all."""
        pipeline = wan.pipeline(placement, list(range(len(wan.parts))) if experts is None else experts)
        return cls(pipeline, text_length, wan.config["patch_size"][1], placement.mesh is not None)

    @property
    def device(self) -> torch.device:
        return next(self.pipeline.vae.parameters()).device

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
        mean, std = self._latent_statistics()
        with full_precision(video.device):
            return (self.pipeline.vae.encode(to_vae_input(video)).latent_dist.mode() - mean) / std

    @torch.no_grad()
    def decode_video(self, latents: Tensor) -> Tensor:
        """Undo `encode_video`."""
        mean, std = self._latent_statistics()
        with full_precision(latents.device):
            return to_uint8(self.pipeline.vae.decode(latents.float() * std + mean).sample.transpose(1, 2) / 2 + 0.5)

    def _latent_statistics(self) -> Tensor:
        config = self.pipeline.vae.config
        return torch.tensor([config.latents_mean, config.latents_std], device=self.device).view(2, -1, 1, 1, 1)

    def encode_text(self, prompts: Sequence[str]) -> Tensor:
        """Return (batch, text_length, dim), exactly as `WanPipeline` would."""
        return torch.cat([self._encode_prompt(prompt) for prompt in prompts])

    def _encode_prompt_uncached(self, prompt: str) -> Tensor:
        # Validation runs in inference mode, and training could not reuse a tensor that was made there.
        with torch.inference_mode(False), torch.no_grad(), full_precision(self.device):
            return self.pipeline.encode_prompt(
                prompt, do_classifier_free_guidance=False, max_sequence_length=self.text_length, device=self.device
            )[0]

    def velocity(self, expert: int, x_t: Tensor, sigma: Tensor, text: Tensor) -> Tensor:
        """Predict noise minus clean latents, at noise levels of shape (batch,)."""
        timestep = sigma * self.pipeline.scheduler.config.num_train_timesteps
        network = self.experts[expert]
        # An expert in bf16 keeps its sensitive layers in fp32, as it does in generation. Autocast would undo that.
        with nullcontext() if network.dtype == torch.float32 else full_precision(x_t.device):
            return network(x_t.to(network.dtype), timestep, text.to(network.dtype), return_dict=False)[0].float()

    def sample(
        self,
        text: Tensor,
        size: tuple[int, int],
        num_frames: int,
        sampling: Sampling,
        generator: torch.Generator | list[torch.Generator],
        start: Tensor | None = None,
        on_step: Callable[[float], None] = lambda _: None,
    ) -> Tensor:
        """Run the stock denoising loop.

        Args:
            text: From `encode_text`.
            size: Width and height.
            num_frames: 4k + 1.
            sampling: Steps and guidance.
            generator: The source of the noise.
            start: Frames that the video must begin with, uint8 (batch, 4j + 1, 3, height, width).
            on_step: Called after each step, with the share of them that are done.

        Returns:
            uint8 (batch, frames, 3, height, width).
        """
        channels = self.experts[0].config.in_channels
        noise = self.pipeline.prepare_latents(
            len(text), channels, size[1], size[0], num_frames, torch.float32, self.device, generator
        )
        self.pipeline.scheduler = sampling.scheduler(self.scheduler)
        pinned = noise[:, :, :0] if start is None else self.encode_video(start)

        def with_start(latents: Tensor, sigma: float) -> Tensor:
            """Put the first latents on the straight path from their noise to the known start."""
            known = torch.lerp(pinned, noise[:, :, : pinned.shape[2]], min(sigma, sampling.max_overlap_noise))
            return torch.cat([known, latents[:, :, known.shape[2] :]], dim=2)

        def after_step(pipeline: WanPipeline, step: int, _: Tensor, state: dict[str, Tensor]) -> dict[str, Tensor]:
            on_step((step + 1) / sampling.num_inference_steps)
            return {"latents": with_start(state["latents"], float(pipeline.scheduler.sigmas[step + 1]))}

        is_guided = sampling.guidance_scale > 1
        guidance: Any = nullcontext()
        if is_guided and sampling.apg_momentum is not None:
            guidance = projected_guidance(self.experts.values(), self.pipeline.scheduler, sampling.apg_momentum)
        with full_precision(self.device), guidance:
            video = self.pipeline(
                prompt_embeds=text,
                negative_prompt_embeds=self.encode_text([sampling.negative_prompt] * len(text)) if is_guided else None,
                width=size[0],
                height=size[1],
                num_frames=num_frames,
                num_inference_steps=sampling.num_inference_steps,
                guidance_scale=sampling.guidance_scale,
                guidance_scale_2=None if self.boundary is None else sampling.guidance_scale_2,
                latents=with_start(noise, 1.0),
                callback_on_step_end=after_step,
                output_type="pt",
            ).frames
        return to_uint8(video)


def to_vae_input(video: Tensor) -> Tensor:
    """Map uint8 (batch, frames, 3, height, width) to (batch, 3, frames, height, width) in [-1, 1]."""
    return to_unit(video).transpose(1, 2) * 2 - 1
