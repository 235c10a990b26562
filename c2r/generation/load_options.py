"""Load an export for generating: check all that is cheap to check, and only then read the prior."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.distributed as dist

from c2r.console import say
from c2r.errors import UserError
from c2r.exports.format import locate_export
from c2r.exports.model import ModelExport
from c2r.generation.presets import STEPS
from c2r.models.control import NO_CONTEXT_PARALLEL, attach_loras
from c2r.models.controlled import ControlledModel
from c2r.priors.base import Prior
from c2r.priors.sampling import Lora
from c2r.runtime.memory import MemoryEstimate, weight_bytes
from c2r.runtime.placement import Placement
from c2r.runtime.precision import best_device, free_memory, frozen_dtype

ACTIVATIONS_PER_WIDTH, ACTIVATIONS_PER_FFN = 18, 2
"""For each token: the values that a block, and the control tokens of two experts, hold at the peak."""


@dataclass
class LoadOptions:
    """How to load a model.

    Args:
        prior: Where its prior is now, if not where it was in training. Another prior is refused.
        device: By default, a CUDA GPU if there is one.
        dtype: The prior's. By default bf16 on a GPU that has it, and fp32 elsewhere.
        preset: `paper`, `fast` or `lightning`, in place of the model's own sampling.
        loras: LoRAs for the prior, which stack.
        offload: `none`, `model` or `blocks`. By default, the quickest that fits the GPU's free memory.
        fp8: Store the experts' weights in 8 bits.
        context_parallel: Share each window among the ranks of torch's process group. All must make the same calls.
        allow_other_prior: Accept a prior of the same shape with other weights, such as a fine-tune.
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

    def open(self, model: str | os.PathLike[str]) -> ModelExport:
        """Find and check an export, given its folder or hub id. Nothing large is loaded."""
        if self.preset not in (None, "lightning", *STEPS):
            raise UserError(f"There is no preset '{self.preset}'; choose paper, fast or lightning.")
        export = ModelExport(locate_export(model), self.prior, self.allow_other_prior)
        if self.preset == "lightning":
            export.sampling = replace(export.prior.distilled()[0], size=export.sampling.size)
        return export

    def load(self, export: ModelExport) -> ControlledModel:
        """Load its networks."""
        if self.context_parallel and (export.manifest["num_reinjections"] or export.stills):
            raise UserError(NO_CONTEXT_PARALLEL)
        source, clip, sampling = export.prior, export.clip, export.sampling
        loras = [*(source.distilled()[1] if self.preset == "lightning" else ()), *self.loras]
        others = sum(lora.file().stat().st_size * len(lora.experts(source.shape.num_experts)) for lora in loras)
        encoder, adapters = export.networks()
        device = best_device(self.device)
        dtype, others = self.dtype or frozen_dtype(device), others + weight_bytes(encoder, adapters)
        num_frames = (
            clip.num_frames + (export.stills.num_places if export.stills else 0) * source.shape.frames_per_latent
        )
        memory = estimate_memory(source.empty(dtype), sampling.size or clip.size, num_frames, self.fp8, others)
        offload, tile_vae = memory.choose_offload(free := self._free(device), self.offload)
        if device.type == "cuda":
            sizes = f"about {memory.peak(offload, tile_vae) / 1e9:.0f} of {free / 1e9:.0f} GB free"
            if offload != "none":
                sizes += f", and {memory.main_memory / 1e9:.0f} GB of main memory"
            say(f"Offload: {offload}{', with the VAE tiled' * tile_vae}; {sizes}.")
        fits = offload == "none" and not (self.fp8 or tile_vae)
        prior = source.load(Placement(device if fits else torch.device("cpu"), dtype), export.text_length)
        if loras:
            prior.add_loras(loras)
        attach_loras(prior, adapters)
        if self.context_parallel:
            prior.enable_context_parallel()
        if not fits:
            prior.offload(device, offload, tile_vae, self.fp8)
        return ControlledModel(encoder.to(device), prior, adapters.to(device), clip, sampling)

    def _free(self, device: torch.device) -> float:
        """Ranks that share a window must decode it alike, so they go by the one with the least."""
        free = torch.tensor(float(free_memory(device)), device=device)
        if self.context_parallel:
            if not dist.is_initialized() or dist.get_world_size() < 2:
                raise UserError("Context parallelism needs a process group of 2 or more; start it with torchrun.")
            dist.all_reduce(free, dist.ReduceOp.MIN)
        return free.item()


def estimate_memory(prior: Prior, size: tuple[int, int], num_frames: int, fp8: bool, others: float) -> MemoryEstimate:
    """Estimate one window, given a prior on the meta device and the bytes of the other networks."""
    shape, expert = prior.shape, prior.experts[0]
    itemsize = max(expert.parameters(), key=torch.numel).itemsize
    per_token = ACTIVATIONS_PER_WIDTH * shape.width + ACTIVATIONS_PER_FFN * shape.ffn_width
    return MemoryEstimate(
        expert=weight_bytes(expert) * (1.02 / itemsize if fp8 else 1),  # a few layers are not cast
        num_experts=shape.num_experts,
        num_blocks=shape.num_blocks,
        text_encoder=weight_bytes(prior.text_encoder),
        resident=weight_bytes(prior.vae) + others,
        denoising=shape.num_tokens(size, num_frames) * per_token * itemsize,
        num_pixels=size[0] * size[1],
        num_frames=num_frames,
    )
