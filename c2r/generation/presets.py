"""Named ways to sample."""

import dataclasses
from typing import Any

from diffusers import FlowMatchEulerDiscreteScheduler

from c2r.errors import UserError
from c2r.models.loras import Lora
from c2r.models.prior import Sampling
from c2r.models.wan import EXPERT_NAMES, WanFolder

LIGHTNING = "lightx2v/Wan2.2-Lightning/Wan2.2-T2V-A14B-4steps-lora-rank64-Seko-V1.1"
STEPS = {"paper": 50, "fast": 12}
T2V_A14B = {"num_experts": 2, "boundary_ratio": 0.875, "width": 5120, "num_layers": 40, "in_channels": 16}


class EvenEuler(Sampling):
    """Euler steps of equal length before the shift, which is what the four-step LoRA was trained on."""

    def scheduler(self, saved: Any) -> Any:
        scheduler = FlowMatchEulerDiscreteScheduler(shift=self.shift)
        scheduler.sigma_min = 1 / self.num_inference_steps  # otherwise the last step would start at almost no noise
        return scheduler


def apply_preset(name: str | None, own: Sampling, wan: WanFolder) -> tuple[Sampling, list[Lora]]:
    """Return the sampling, given the model's own, and the LoRAs that it needs."""
    if name is None:
        return own, []
    if name in STEPS:
        return dataclasses.replace(own, num_inference_steps=STEPS[name]), []
    if name != "lightning":
        raise UserError(f"There is no preset '{name}'; choose paper, fast or lightning.")
    found = {**wan.config, **wan.index, "num_experts": len(wan.parts), "width": wan.width}
    if any(found.get(key) != value for key, value in T2V_A14B.items()):
        raise UserError(f"The lightning preset is for Wan 2.2 T2V-A14B, which {wan.name} is not; leave it out.")
    loras = [Lora(f"{LIGHTNING}/{expert}_model.safetensors", expert=expert) for expert in EXPERT_NAMES]
    return EvenEuler(num_inference_steps=4, guidance_scale=1.0, shift=5.0, size=own.size), loras
