"""Distil a small prior to a few unguided steps, as LoRAs: a stand-in for the published ones of a large Wan.

One step of the student, from a noise level to the next, learns to land where several guided steps of the prior do.
As with the published LoRAs, no control is involved.
"""

import itertools
from collections import OrderedDict
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn

from c2r.data.batches import CachedClips
from c2r.data.seeds import generator_for
from c2r.files import staged
from c2r.priors.base import open_prior
from c2r.priors.sampling import EXPERT_NAMES, Lora, Sampling
from c2r.runtime.placement import Placement
from c2r.training.base import Trainable
from c2r.training.flow import RectifiedFlow
from c2r.training.optimizer import Optimization


def distilled_loras(folder: Path) -> list[Lora]:
    """List what `Distillation` exports for a prior of two experts."""
    return [Lora(folder / f"{name}.safetensors", expert=name) for name in EXPERT_NAMES]


class Distillation(Trainable[CachedClips]):
    """Trains a LoRA on every linear layer of each expert."""

    run_name = "distillation"

    def __init__(
        self,
        prior: str,
        text_length: int,
        sampling: Sampling,
        rank: int = 16,
        num_teacher_steps: int = 4,
        teacher_guidance: float = 1.0,
        optimization: Optimization | None = None,
        export_dir: Path | None = None,
    ) -> None:
        """Build the LoRAs, which start as no change.

        Args:
            prior: A Wan of two experts.
            text_length: Tokens in a prompt.
            sampling: The student's `sigmas` and `shift`.
            rank: Of each LoRA.
            num_teacher_steps: The prior's Euler steps for each of the student's.
            teacher_guidance: Their classifier-free guidance, which the student then has built in.
            optimization: The optimiser and its schedule.
            export_dir: Where `fit` writes a file for each expert.
        """
        super().__init__(optimization, export_dir)
        self.hold_frozen(source=open_prior(prior))
        self.text_length, self.sampling, self.is_student = text_length, sampling, False
        self.num_teacher_steps, self.teacher_guidance = num_teacher_steps, teacher_guidance
        expert = self.frozen["source"].empty(torch.float32).experts[0]
        self.layers = {name: layer for name, layer in expert.named_modules() if isinstance(layer, nn.Linear)}
        self.loras = nn.ModuleList(
            nn.ModuleList(_low_rank(layer, rank) for layer in self.layers.values()) for _ in EXPERT_NAMES
        )

    def place(self, placement: Placement) -> None:
        self.prior = self.frozen["source"].load(Placement(placement.device), self.text_length)
        self.flow = RectifiedFlow.for_sampling(self.prior, self.prior.shift, self.sampling)
        for expert, loras in zip(self.prior.experts.values(), self.loras, strict=True):
            for name, lora in zip(self.layers, loras.children(), strict=True):
                expert.get_submodule(name).register_forward_hook(partial(self._add, lora))

    def _add(self, lora: nn.Module, _layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output + lora(*inputs) if self.is_student else output

    def identity(self) -> Any:
        return [self.frozen["source"].fingerprint, self.sampling.sigmas, self.sampling.shift]

    def losses(self, batch: CachedClips) -> dict[str, Tensor]:
        steps = list(itertools.pairwise([*self.flow.levels, 0.0]))
        sigma, next_sigma = steps[self.global_step % len(steps)]
        x_0, text = batch.latents.float(), batch.text.float()
        noise = [torch.randn(x_0.shape[1:], generator=generator_for(seed, "flow")) for seed in batch.seed.tolist()]
        x_t = torch.lerp(x_0, torch.stack(noise).to(x_0), sigma)
        target = (x_t - self._teach(x_t, sigma, next_sigma, text)) / (sigma - next_sigma)
        self.is_student = True
        return {"loss": F.mse_loss(self._velocity(x_t, sigma, text), target)}

    @torch.no_grad()
    def _teach(self, x: Tensor, first: float, last: float, text: Tensor) -> Tensor:
        """Take the prior's own guided steps from one noise level to another."""
        self.is_student, empty = False, self.prior.encode_text([""] * len(x))
        for sigma, next_sigma in itertools.pairwise(torch.linspace(first, last, self.num_teacher_steps + 1).tolist()):
            unguided, prompted = (self._velocity(x, sigma, prompt) for prompt in (empty, text))
            x = x + (next_sigma - sigma) * torch.lerp(unguided, prompted, self.teacher_guidance)
        return x

    def _velocity(self, x: Tensor, sigma: float, text: Tensor) -> Tensor:
        expert = int(sigma < self.prior.sigma_range(0)[0])
        return self.prior.velocity(expert, x, x.new_full((len(x),), sigma), text)

    def preview(self, batch: CachedClips) -> dict[str, Tensor]:
        return {}

    def export(self, folder: Path) -> None:
        with staged(folder, overwrite=False) as unfinished:
            unfinished.mkdir()
            for loras, file in zip(self.loras, distilled_loras(unfinished), strict=True):
                weights = {
                    f"transformer.{name}.{key}": weight.cpu()
                    for name, lora in zip(self.layers, loras.children(), strict=True)
                    for key, weight in lora.state_dict().items()
                }
                save_file(weights, file.source)


def _low_rank(layer: nn.Linear, rank: int) -> nn.Module:
    """Build a LoRA under peft's names."""
    down, up = nn.Linear(layer.in_features, rank, bias=False), nn.Linear(rank, layer.out_features, bias=False)
    nn.init.zeros_(up.weight)
    return nn.Sequential(OrderedDict(lora_A=down, lora_B=up))
