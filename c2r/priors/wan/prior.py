"""A loaded Wan: the `Prior` protocol on a stock diffusers `WanPipeline`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from diffusers import ContextParallelConfig, FirstBlockCacheConfig, WanPipeline
from torch import Tensor, nn

from c2r.errors import UserError, one_line
from c2r.priors.base import Prior, PriorShape
from c2r.priors.sampling import Lora, Sampling
from c2r.priors.stills import ABSENT, Stills
from c2r.priors.wan.conditioning import (
    Inputs,
    KnownLatents,
    appended_frames,
    masked_clip,
    with_channels,
    with_first_frame,
)
from c2r.priors.wan.guidance import projected_guidance
from c2r.priors.wan.loras import add_loras
from c2r.priors.wan.schedulers import fresh_scheduler, saved_shift, watch_estimates
from c2r.priors.wan.tiny_decoder import published_file
from c2r.priors.wan.vae import LatentCodec
from c2r.runtime.blocks import blocks_of
from c2r.runtime.offloading import offload_blocks, offload_layers
from c2r.runtime.precision import full_precision
from c2r.runtime.speedups import Speedups
from c2r.runtime.tensors import to_uint8, to_unit

EXPERT_PARTS = ("transformer", "transformer_2")
CACHED_TOKENS = 2**16
"""Of encoded prompts: 128 at Wan's length."""


def wan_shape(expert: Any, num_experts: int, vae: Any, expand_timesteps: bool = False) -> PriorShape:
    """Read the shape from the configs of a transformer and a VAE. Wan 2.1's VAE states no scale factors."""
    pixels_per_latent, patch_size = vae.get("scale_factor_spatial", 8), expert["patch_size"][1]
    is_image_to_video = expert["in_channels"] > vae["z_dim"]
    return PriorShape(
        num_experts,
        num_blocks=expert["num_layers"],
        width=expert["num_attention_heads"] * expert["attention_head_dim"],
        ffn_width=expert["ffn_dim"],
        text_width=expert["text_dim"],
        latent_channels=vae["z_dim"],
        frames_per_latent=vae.get("scale_factor_temporal", 4),
        pixels_per_latent=pixels_per_latent,
        patch_size=patch_size,
        size_multiple=max(16, pixels_per_latent * patch_size),  # `WanPipeline` insists on 16, whatever the VAE
        known_frames=("first", "last") if is_image_to_video else ("first",) if expand_timesteps else (),
        num_projections=2 * 4 * expert["num_layers"],  # query, key, value and output, of self- and cross-attention
    )


class WanPrior(Prior):
    """Wan 2.1 or 2.2, with any of its experts. Image-to-video models run in the text-to-video pipeline too."""

    experts: dict[int, Any]
    vae: Any

    def __init__(self, pipeline: WanPipeline, shape: PriorShape, text_length: int, is_sharded: bool = False) -> None:
        self.pipeline, self.shape, self.text_length = pipeline, shape, text_length
        self.vae, self.text_encoder, self.scheduler = pipeline.vae, pipeline.text_encoder, pipeline.scheduler
        parts = (getattr(pipeline, part) for part in EXPERT_PARTS)
        self.experts = {number: part for number, part in enumerate(parts) if part is not None}
        self.boundary: float | None = pipeline.config.boundary_ratio
        self.shift, self.codec = saved_shift(self.scheduler), LatentCodec(self.vae, shape)
        # No prompt cache under FSDP: a cache hit on one rank would skip an all-gather and hang the others.
        cache = lru_cache(maxsize=0 if is_sharded else CACHED_TOKENS // text_length)
        self._encode_prompt = cache(self._encode_prompt_uncached)
        pipeline.set_progress_bar_config(disable=True)
        self._known: Any = None
        for expert in self.experts.values() if shape.known_frames else ():
            expert.register_forward_pre_hook(self._add_known_frames, with_kwargs=True)

    def _add_known_frames(self, expert: Any, _arguments: Any, inputs: dict[str, Tensor]) -> Inputs | None:
        if "last" in self.shape.known_frames:
            return with_channels(inputs, self._known, expert.config.in_channels)
        return self._known and with_first_frame(inputs, self.shape, *self._known)

    @contextmanager
    def with_known_frames(self, stills: Stills, num_frames: int) -> Iterator[Tensor | None]:
        is_known = None
        if "last" in self.shape.known_frames:
            clip, mask = masked_clip(stills, num_frames, self.shape)
            latents = self.codec.encode(clip)
            self._known = torch.cat([mask.expand(-1, -1, -1, *latents.shape[3:]), latents], dim=1)
        else:
            is_known, places = (stills.frames == 0).max(1)
            self._known = self.encode_video(stills.images[torch.arange(len(places)), places, None]), is_known
        try:
            yield is_known
        finally:
            self._known = None

    def with_extra_frames(self, stills: Stills) -> AbstractContextManager[None]:
        latents = self.encode_video(stills.images.flatten(0, 1)[:, None]).unflatten(0, stills.frames.shape)
        latents = latents[:, :, :, 0] * (stills.frames != ABSENT)[..., None, None, None]
        return appended_frames(self.experts.values(), latents.transpose(1, 2), stills, self.shape)

    def attention_projections(self, expert: int) -> list[nn.Module]:
        attentions = [attention for block in self.experts[expert].blocks for attention in (block.attn1, block.attn2)]
        return [layer for one in attentions for layer in (one.to_q, one.to_k, one.to_v, one.to_out[0])]

    def control_layer(self, expert: int) -> nn.Module:
        return self.experts[expert].patch_embedding

    def sigma_range(self, expert: int) -> tuple[float, float]:
        if self.boundary is None:
            return 0.0, 1.0
        return (self.boundary, 1.0) if expert == 0 else (0.0, self.boundary)

    def encode_video(self, video: Tensor) -> Tensor:
        return self.codec.encode(to_vae_input(video))

    def decode_video(self, latents: Tensor) -> Tensor:
        return to_uint8(self.codec.decode(latents))

    def encode_text(self, prompts: Sequence[str]) -> Tensor:
        return torch.cat([self._encode_prompt(prompt) for prompt in prompts])

    def _encode_prompt_uncached(self, prompt: str) -> Tensor:
        # Validation runs in inference mode, and training could not reuse a tensor that was made there.
        with torch.inference_mode(False), torch.no_grad(), full_precision(self.device):
            return self.pipeline.encode_prompt(
                prompt, do_classifier_free_guidance=False, max_sequence_length=self.text_length, device=self.device
            )[0]

    def velocity(self, expert: int, x_t: Tensor, sigma: Tensor, text: Tensor) -> Tensor:
        timestep = sigma * self.pipeline.scheduler.config.num_train_timesteps
        network = self.experts[expert]
        # An expert in bf16 keeps its sensitive layers in fp32, as it does in generation. Autocast would undo that.
        with nullcontext() if network.dtype == torch.float32 else full_precision(x_t.device):
            inputs = {"hidden_states": x_t.to(network.dtype), "encoder_hidden_states": text.to(network.dtype)}
            return network(**inputs, timestep=timestep, return_dict=False)[0].float()

    def sample(
        self,
        text: Tensor,
        size: tuple[int, int],
        num_frames: int,
        sampling: Sampling,
        generator: torch.Generator | list[torch.Generator],
        start: Tensor | None = None,
        on_step: Callable[[float], None] = lambda _: None,
        kept: Tensor | None = None,
        on_preview: Callable[[Tensor], None] | None = None,
    ) -> Tensor:
        noise = self._noise(len(text), size, num_frames, generator)
        self.pipeline.scheduler = fresh_scheduler(self.scheduler, sampling, generator)
        known = KnownLatents(self, noise, start, kept, sampling.max_overlap_noise)
        latents = self._denoise(text, known(noise, 1.0), size, num_frames, sampling, known, on_step, on_preview)
        return self.codec.decode(latents)

    def _noise(
        self, batch: int, size: tuple[int, int], num_frames: int, generator: torch.Generator | list[torch.Generator]
    ) -> Tensor:
        return self.pipeline.prepare_latents(
            batch, self.shape.latent_channels, size[1], size[0], num_frames, torch.float32, self.device, generator
        )

    def _denoise(
        self,
        text: Tensor,
        latents: Tensor,
        size: tuple[int, int],
        num_frames: int,
        sampling: Sampling,
        constrain: Callable[[Tensor, float], Tensor],
        on_step: Callable[[float], None],
        on_preview: Callable[[Tensor], None] | None,
        **arguments: Any,
    ) -> Tensor:
        """Run the stock pipeline, whose scheduler must be fresh. `constrain` gets latents and their noise level."""
        scheduler = self.pipeline.scheduler
        if on_preview:
            first = -self.shape.latent_grid(size, num_frames)[0]  # VACE's reference comes before the video
            watch_estimates(scheduler, lambda clean: on_preview(to_uint8(self.codec.preview(clean[:, :, first:]))))

        def after_step(_pipeline: Any, step: int, _: Tensor, state: dict[str, Tensor]) -> dict[str, Tensor]:
            on_step((step + 1) / len(scheduler.timesteps))
            return {"latents": constrain(state["latents"], float(scheduler.sigmas[step + 1]))}

        is_guided = sampling.guidance_scale > 1
        guidance: Any = nullcontext()
        if is_guided and sampling.apg_momentum is not None:
            guidance = projected_guidance(self.experts.values(), scheduler, sampling.apg_momentum)
        with full_precision(self.device), guidance, ExitStack() as on_exit:
            on_exit.push(lambda failure, *_: failure and self.pipeline.maybe_free_model_hooks())  # empties step caches
            return self.pipeline(
                prompt_embeds=text,
                negative_prompt_embeds=self.encode_text([sampling.negative_prompt] * len(text)) if is_guided else None,
                width=size[0],
                height=size[1],
                num_frames=num_frames,
                num_inference_steps=sampling.num_inference_steps,
                guidance_scale=sampling.guidance_scale,
                guidance_scale_2=None if self.boundary is None else sampling.guidance_scale_2,
                latents=latents,
                callback_on_step_end=after_step,
                output_type="latent",
                **arguments,
            ).frames

    def add_loras(self, loras: Sequence[Lora]) -> None:
        add_loras(self.experts, loras, self.shape.num_experts)

    def enable_context_parallel(self) -> None:
        for expert in self.experts.values():
            config = ContextParallelConfig(ulysses_degree=dist.get_world_size(), ulysses_anything=True)
            expert.enable_parallelism(config=config)

    def obstacles(self, speedups: Speedups) -> dict[str, str]:
        found = {}
        if not 1 < len(blocks_of(self.experts[0])) == self.shape.num_blocks:
            found["step_cache"] = "it needs a plain stack of several blocks, which VACE and one-block models are not"
        if not published_file(self.vae.config) and not isinstance(speedups.tiny_decoder, str | Path):
            found["tiny_decoder"] = "none is published for this model's VAE"
        return found

    def speed_up(self, speedups: Speedups, device: torch.device) -> None:
        for expert in self.experts.values():
            if speedups.attention:
                try:
                    expert.set_attention_backend(speedups.attention)
                except (ValueError, RuntimeError, ImportError, OSError) as error:
                    cause = one_line(error, 400)
                    raise UserError(f"--attention {speedups.attention} cannot be used; {cause}") from error
            if speedups.step_cache:
                expert.enable_cache(FirstBlockCacheConfig(threshold=speedups.step_cache))
        if file := speedups.tiny_decoder:
            self.codec.tiny_decoder = self.codec.load_tiny_decoder(None if file is True else file, device)
        if speedups.compile:
            self.vae.to(device)
            self.codec.use_bf16_if_accurate()

    def offload(self, device: torch.device, mode: str, tile_vae: bool, fp8: bool) -> None:
        """The VAE, which is small, always stays on the device."""
        pipeline = self.pipeline
        for expert in self.experts.values() if fp8 else ():
            expert.enable_layerwise_casting(torch.float8_e4m3fn)
        if tile_vae and hasattr(self.vae, "enable_tiling"):
            self.vae.enable_tiling()
        if mode == "none":
            pipeline.to(device)
        elif mode == "model":
            pipeline.model_cpu_offload_seq = pipeline.model_cpu_offload_seq.removesuffix("->vae")
            pipeline._exclude_from_cpu_offload = ["vae"]  # diffusers has no public way to say this
            # Given no index, diffusers would take GPU 0, and not this rank's.
            pipeline.enable_model_cpu_offload(device=torch.empty(0, device=device).device)
        else:
            self.vae.to(device)
            offload_layers(self.text_encoder, device)
            for expert in self.experts.values():
                offload_blocks(expert, device)


def to_vae_input(video: Tensor) -> Tensor:
    """Map uint8 (batch, frames, 3, height, width) to (batch, 3, frames, height, width) in [-1, 1]."""
    return to_unit(video).transpose(1, 2) * 2 - 1
