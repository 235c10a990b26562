"""Load a model for generating: check all that is cheap to check, and only then read the prior."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import cast

import torch
import torch.distributed as dist
from torch import nn

from c2r.console import say, say_once
from c2r.errors import UserError
from c2r.generation.methods.opening import OpenModel, open_model
from c2r.generation.methods.published import DEFAULT_MODEL, DEPTH_MODEL
from c2r.generation.methods.standalone import StandaloneModel
from c2r.generation.presets import PRESETS
from c2r.models.adapters import Adapters
from c2r.models.control import NO_CONTEXT_PARALLEL, attach_loras
from c2r.models.controlled import ControlledModel
from c2r.priors.base import Prior
from c2r.priors.sampling import Lora
from c2r.priors.standalone import StandalonePrior, StandaloneSettings
from c2r.runtime.blocks import blocks_of
from c2r.runtime.compiling import compile_blocks
from c2r.runtime.fp8 import quantize_blocks, why_no_fp8
from c2r.runtime.memory import MemoryEstimate, weight_bytes
from c2r.runtime.placement import Placement
from c2r.runtime.precision import best_device, free_memory, frozen_dtype
from c2r.runtime.speedups import Speedups

ACTIVATIONS_PER_WIDTH, ACTIVATIONS_PER_FFN = 18, 2
"""For each token: the values that a block, and the control tokens of two experts, hold at the peak."""


@dataclass
class LoadOptions:
    """How to load a model.

    Args:
        prior: Where its prior is now, if not where it was in training. Another prior is refused.
            For `editto`, a copy of VACE 14B.
        device: By default, a CUDA GPU if there is one. A large published model runs on the CPU only if that is named.
        dtype: The prior's. By default bf16 on a GPU that has it, and fp32 elsewhere.
        preset: `paper`, `cached`, `fast`, `lightning` or `draft`, in place of the model's own sampling.
        loras: LoRAs for the prior, which stack.
        offload: `none`, `model` or `blocks`. By default, the quickest that fits the GPU's free memory.
        fp8: Store the experts' weights in 8 bits.
        context_parallel: Share each window among the ranks of torch's process group. All must make the same calls.
        allow_other_prior: Accept a prior of the same shape with other weights, such as a fine-tune.
        depth_model: The hub id or folder of the model that estimates VACE's depth control.
        size: The largest width and height that will be generated, for choosing the offload. By default, the model's.
        compile: This and the next four are the fields of `Speedups`. By default, as the preset says on a GPU.
        attention: One of diffusers' attention back ends.
        fp8_compute: Multiply in FP8. By default, as the preset says.
        step_cache: The threshold below which blocks are skipped. By default, as the preset says.
        tiny_decoder: Decode roughly and quickly; true, or a file. By default, as the preset says.
    """

    prior: str | None = None
    device: str | torch.device | None = None
    dtype: torch.dtype | None = None
    preset: str | None = None
    loras: Sequence[Lora] = ()
    offload: str = "auto"
    fp8: bool = False
    context_parallel: bool = False
    allow_other_prior: bool = False
    depth_model: str = DEPTH_MODEL
    size: tuple[int, int] | None = None
    compile: bool | None = None
    attention: str | None = None
    fp8_compute: bool | None = None
    step_cache: float | None = None
    tiny_decoder: bool | str | Path | None = None

    @property
    def speedups(self) -> Speedups:
        """Those that were chosen."""
        return Speedups(**{field.name: getattr(self, field.name) for field in fields(Speedups)})

    def open(self, model: str | os.PathLike[str] | None = None) -> OpenModel:
        """Find and check a model, given its short name, folder or hub id. Nothing large is loaded."""
        if self.preset not in (None, *PRESETS):
            raise UserError(f"There is no preset '{self.preset}'; choose from {', '.join(PRESETS)}.")
        opened = open_model(DEFAULT_MODEL if model is None else model, self)
        if self.preset and (preset := PRESETS[self.preset]).distilled and opened.sampling.sigmas is None:
            try:
                sampling, loras = opened.prior.distilled()
            except UserError:
                if preset.num_steps is None:
                    raise
                say_once(f"c2r knows no few-step LoRA for this model, so it takes {preset.num_steps} plain steps.")
            else:
                opened.sampling, opened.loras = replace(sampling, size=opened.sampling.size), (*opened.loras, *loras)
        return opened

    def load(self, opened: OpenModel) -> ControlledModel | StandaloneModel:
        """Load its networks."""
        own, sampling = opened.own, opened.sampling
        if isinstance(own, StandaloneSettings):
            prior = self._load_prior(opened, own.size, own.num_frames, own.text_length)
            return StandaloneModel(cast(StandalonePrior, prior), own, sampling, self.depth_model)
        if self.context_parallel and (own.manifest["num_reinjections"] or own.stills):
            raise UserError(NO_CONTEXT_PARALLEL)
        encoder, adapters = own.networks()
        num_stills = own.stills.num_places if own.stills else 0
        size, num_frames = sampling.size or own.clip.size, own.clip.num_frames
        num_frames += num_stills * opened.prior.shape.frames_per_latent
        prior = self._load_prior(opened, size, num_frames, own.text_length, encoder, adapters)
        return ControlledModel(encoder.to(prior.device), prior, adapters.to(prior.device), own.clip, sampling)

    def _load_prior(
        self,
        opened: OpenModel,
        size: tuple[int, int],
        num_frames: int,
        text_length: int,
        encoder: nn.Module | None = None,
        adapters: Adapters | None = None,
    ) -> Prior:
        """Place the video model of any method, give it its LoRAs, and offload it as windows of this shape need."""
        source, loras = opened.prior, [*opened.loras, *self.loras]
        others = sum(lora.file().stat().st_size * len(lora.experts(source.shape.num_experts)) for lora in loras)
        others += weight_bytes(*filter(None, (encoder, adapters)))
        device = self._device()
        dtype = self.dtype or frozen_dtype(device)
        empty, free = source.empty(dtype), self._free(device)

        def plan(in_8_bits: bool | None) -> tuple[MemoryEstimate, str, bool]:
            memory = estimate_memory(empty, self.size or size, num_frames, self.fp8 or bool(in_8_bits), others)
            return memory, *memory.choose_offload(free, self.offload)

        speedups = self._settle_speedups(empty, adapters, device, streams_blocks=plan(True)[1] == "blocks")
        memory, offload, tile_vae = plan(speedups.fp8_compute)
        if device.type == "cuda":
            sizes = f"about {memory.peak(offload, tile_vae) / 1e9:.0f} of {free / 1e9:.0f} GB free"
            if offload != "none":
                sizes += f", and {memory.main_memory / 1e9:.0f} GB of main memory"
            say(f"Offload: {offload}{', with the VAE tiled' * tile_vae}; {sizes}.")
        fits = offload == "none" and not (self.fp8 or speedups.fp8_compute or tile_vae)
        prior = source.load(Placement(device if fits else torch.device("cpu"), dtype), text_length)
        if loras:
            prior.add_loras(loras)
        if adapters:
            attach_loras(prior, adapters)
        if self.context_parallel:
            prior.enable_context_parallel()
        speed_up(prior, encoder, speedups, device, home=device if offload == "none" else torch.device("cpu"))
        if not fits:
            prior.offload(device, offload, tile_vae, self.fp8 and not speedups.fp8_compute)
        return prior

    def _settle_speedups(
        self, empty: Prior, adapters: Adapters | None, device: torch.device, streams_blocks: bool
    ) -> Speedups:
        """Add the preset's speed-ups to the chosen ones, given the prior on the meta device."""
        defaults = PRESETS[self.preset].speedups if self.preset else Speedups()
        obstacles = empty.obstacles(self.speedups)
        if self.fp8 and not self.fp8_compute:
            obstacles["compile"] = obstacles["fp8_compute"] = "--fp8 converts each layer's weights as it runs"
        if device.type != "cuda":  # compiling for a CPU takes long and gains little
            defaults = replace(defaults, compile=False)
        if streams_blocks:
            obstacles["fp8_compute"] = "its weights cannot be offloaded block by block"
        wants_fp8 = defaults.fp8_compute if self.fp8_compute is None else self.fp8_compute
        if wants_fp8 and (cause := why_no_fp8(device)):
            obstacles["fp8_compute"] = cause
        if adapters and adapters.num_reinjections:
            obstacles["step_cache"] = "this model adds its control again between the blocks that would be skipped"
        if self.context_parallel:
            obstacles |= dict.fromkeys(("compile", "step_cache"), "several GPUs share each window")
        return self.speedups.settled(defaults, obstacles)

    def _device(self) -> torch.device:
        """A GPU that is named by number becomes the current one, on which diffusers makes its offloading streams."""
        number = None if self.device is None else torch.device(self.device).index
        if number is not None and 0 < (count := torch.cuda.device_count()) <= number:
            raise UserError(f"There is no {self.device}; give cuda:0 to cuda:{count - 1}.")
        device = best_device(self.device)
        if device.type == "cuda" and number is not None:
            torch.cuda.set_device(device)
        return device

    def _free(self, device: torch.device) -> float:
        """Ranks that share a window must decode it alike, so they go by the one with the least."""
        free = torch.tensor(float(free_memory(device)), device=device)
        if self.context_parallel:
            if not dist.is_initialized() or dist.get_world_size() < 2:
                raise UserError("Context parallelism needs a process group of 2 or more; start it with torchrun.")
            dist.all_reduce(free, dist.ReduceOp.MIN)
        return free.item()


def speed_up(
    prior: Prior, encoder: nn.Module | None, speedups: Speedups, device: torch.device, home: torch.device
) -> None:
    """Apply settled speed-ups to loaded networks. `home` is where the experts stay between their passes."""
    blocks = [block for expert in prior.experts.values() for block in blocks_of(expert)]
    if speedups.fp8_compute:
        quantize_blocks(blocks, device, home)
    if speedups.compile:
        compile_blocks([*blocks, *(blocks_of(encoder) if encoder else ())], dynamic=True)
    prior.speed_up(speedups, device)


def parse_lora(text: str, expert: str | None = None) -> Lora:
    """Parse `FILE` or `FILE:SCALE`."""
    match = re.fullmatch(r"(.+):(-?\d*\.?\d+)", text)
    return Lora(match[1], float(match[2]), expert) if match else Lora(text, expert=expert)


def estimate_memory(prior: Prior, size: tuple[int, int], num_frames: int, fp8: bool, others: float) -> MemoryEstimate:
    """Estimate one window, given a prior on the meta device and the bytes of the other networks."""
    shape, expert = prior.shape, prior.experts[0]
    itemsize = max(expert.parameters(), key=torch.numel).itemsize
    num_hints = max(0, len(blocks_of(expert)) - shape.num_blocks)  # VACE keeps the output of each control block
    per_token = (ACTIVATIONS_PER_WIDTH + num_hints) * shape.width + ACTIVATIONS_PER_FFN * shape.ffn_width
    return MemoryEstimate(
        expert=weight_bytes(expert) * (1.02 / itemsize if fp8 else 1),  # a few layers are not cast
        num_experts=shape.num_experts,
        num_blocks=shape.num_blocks + num_hints,
        text_encoder=weight_bytes(prior.text_encoder),
        resident=weight_bytes(prior.vae) + others,
        denoising=shape.num_tokens(size, num_frames) * per_token * itemsize,
        num_pixels=size[0] * size[1],
        num_frames=num_frames,
    )
