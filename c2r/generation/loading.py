"""Load an export for generating: check all that is cheap to check, and only then read Wan."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.distributed as dist
from diffusers import ContextParallelConfig

from c2r.console import say
from c2r.errors import UserError
from c2r.generation.presets import preset_loras
from c2r.models.adapters import NO_CONTEXT_PARALLEL
from c2r.models.controlled import ControlledWan
from c2r.models.exports import locate_export
from c2r.models.loras import Lora, add_loras
from c2r.models.manifest import ModelExport
from c2r.models.memory import Needs, arrange
from c2r.models.placement import Placement
from c2r.models.precision import best_device, free_memory, frozen_dtype
from c2r.models.prior import VideoPrior


@dataclass
class LoadOptions:
    """How to load a model.

    Args:
        prior: Where its prior is now, if not where it was in training. Another prior is refused.
        device: By default, a CUDA GPU if there is one.
        dtype: The prior's. By default bf16 on a GPU that has it, and fp32 elsewhere.
        preset: `paper`, `fast` or `lightning`, in place of the model's own sampling.
        loras: Wan LoRAs, which stack.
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
        return ModelExport(locate_export(model), self.prior, self.allow_other_prior)

    def load(self, export: ModelExport) -> ControlledWan:
        """Load its networks."""
        if self.context_parallel and export.manifest["num_reinjections"]:
            raise UserError(NO_CONTEXT_PARALLEL)
        wan, clip, sampling = export.wan, export.clip, export.sampling
        loras = [*preset_loras(self.preset, wan), *self.loras]
        others = sum(lora.file().stat().st_size * len(lora.experts(len(wan.parts))) for lora in loras)
        encoder, adapters = export.networks()
        others += sum(p.nbytes for p in (*encoder.parameters(), *adapters.parameters()))
        device = best_device(self.device)
        dtype = self.dtype or frozen_dtype(device)
        needs = Needs.of(wan, sampling.size or clip.size, clip.num_frames, dtype, self.fp8, others)
        offload, is_tiled = needs.choose(free := self._free(device), self.offload)
        if device.type == "cuda":
            sizes = f"about {needs.peak(offload, is_tiled) / 1e9:.0f} of {free / 1e9:.0f} GB free"
            if offload != "none":
                sizes += f", and {needs.main_memory / 1e9:.0f} GB of main memory"
            say(f"Offload: {offload}{', with the VAE tiled' * is_tiled}; {sizes}.")
        first_stop = device if offload == "none" and not self.fp8 else torch.device("cpu")
        prior = VideoPrior.load(wan, export.text_length, Placement(first_stop, dtype))
        add_loras(prior.experts, loras)
        for expert in prior.experts.values() if self.context_parallel else ():
            config = ContextParallelConfig(ulysses_degree=dist.get_world_size(), ulysses_anything=True)
            expert.enable_parallelism(config=config)
        arrange(prior.pipeline, list(prior.experts.values()), device, offload, is_tiled, self.fp8)
        return ControlledWan(encoder.to(device), prior, adapters.to(device), clip, sampling)

    def _free(self, device: torch.device) -> float:
        """Ranks that share a window must decode it alike, so they go by the one with the least."""
        free = torch.tensor(float(free_memory(device)), device=device)
        if self.context_parallel:
            if not dist.is_initialized() or dist.get_world_size() < 2:
                raise UserError("Context parallelism needs a process group of 2 or more; start it with torchrun.")
            dist.all_reduce(free, dist.ReduceOp.MIN)
        return free.item()
