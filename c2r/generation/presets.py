"""Decide how one call samples, from the model's own settings, a preset and the call's options."""

import dataclasses
from typing import Any

from diffusers import FlowMatchEulerDiscreteScheduler

from c2r.errors import UserError
from c2r.generation.options import GenerationOptions
from c2r.models.loras import Lora
from c2r.models.prior import Sampling
from c2r.models.wan import EXPERT_NAMES, WanFolder

LIGHTNING = "lightx2v/Wan2.2-Lightning/Wan2.2-T2V-A14B-4steps-lora-rank64-Seko-V1.1"
STEPS = {"paper": 50, "fast": 12}
T2V_A14B = {"num_experts": 2, "boundary_ratio": 0.875, "width": 5120, "num_layers": 40, "in_channels": 16}
MAX_LAST_SIGMA = 0.25
"""Wan 2.2's own 40 steps at shift 12 start their last at 0.235."""
MIN_SHIFT = 3.0
"""The lowest that Wan is published with. Less would leave too few steps for the layout."""


class EvenEuler(Sampling):
    """Euler steps of equal length before the shift, which is what the four-step LoRA was trained on."""

    def scheduler(self, saved: Any) -> Any:
        scheduler = FlowMatchEulerDiscreteScheduler(shift=self.shift)
        scheduler.sigma_min = 1 / self.num_inference_steps  # otherwise the last step would start at almost no noise
        return scheduler


def preset_loras(name: str | None, wan: WanFolder) -> list[Lora]:
    """Check that a preset suits this prior, and return the LoRAs that it needs."""
    if name is None or name in STEPS:
        return []
    if name != "lightning":
        raise UserError(f"There is no preset '{name}'; choose paper, fast or lightning.")
    found = {**wan.config, **wan.index, "num_experts": len(wan.parts), "width": wan.width}
    if any(found.get(key) != value for key, value in T2V_A14B.items()):
        raise UserError(f"The lightning preset is for Wan 2.2 T2V-A14B, which {wan.name} is not; leave it out.")
    return [Lora(f"{LIGHTNING}/{expert}_model.safetensors", expert=expert) for expert in EXPERT_NAMES]


def choose_sampling(own: Sampling, preset: str | None, options: GenerationOptions) -> Sampling:
    """Apply a preset, and then one call's options, to a model's own sampling."""
    if preset == "lightning":
        own = EvenEuler(num_inference_steps=4, guidance_scale=1.0, shift=5.0, size=own.size)
    overrides: dict[str, Any] = {
        "num_inference_steps": options.num_inference_steps or STEPS.get(preset or ""),
        "guidance_scale": options.guidance_scale,
        "guidance_scale_2": options.guidance_scale,
        "negative_prompt": options.negative_prompt,
        "shift": options.shift,
    }
    return dataclasses.replace(own, **{name: value for name, value in overrides.items() if value is not None})


def fitted_shift(own: Sampling, scheduler: Any, num_steps: int) -> float:
    """Lower a model's shift where, with so few steps, the last one would have too much noise to remove.

    The last of n steps starts at noise level s / (s + n − 1) for shift s: 0.20 for 50 steps at shift 12, but 0.52 for
    12 steps. It may start at `MAX_LAST_SIGMA`, or as high as it does with the model's own steps.
    """
    shift = own.shift or scheduler.config.get("flow_shift") or scheduler.config.shift  # UniPC's name, or Euler's
    if num_steps == own.num_inference_steps:
        return shift
    own_odds = shift / (own.num_inference_steps - 1) if own.num_inference_steps > 1 else 0
    odds = max(own_odds, MAX_LAST_SIGMA / (1 - MAX_LAST_SIGMA))
    return min(shift, max(MIN_SHIFT, odds * (num_steps - 1)))
