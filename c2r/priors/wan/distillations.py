"""The published few-step distillations of Wan, each as LoRAs and the schedule that they were trained on."""

from typing import Any, NamedTuple

from c2r.priors.sampling import EXPERT_NAMES, Lora, Sampling


class Distillation(NamedTuple):
    """`model` has the entries of `model_index.json` and the fields of `PriorShape` that mark the model it is for."""

    model: dict[str, Any]
    sampling: Sampling
    loras: list[Lora]


def _for_each_expert(template: str) -> list[Lora]:
    return [Lora(template.format(expert), expert=expert) for expert in EXPERT_NAMES]


_A14B = {"num_experts": 2, "width": 5120, "num_blocks": 40}
_FOUR_STEPS = Sampling(4, 1.0, shift=5.0, sigmas=[1.0, 0.75, 0.5, 0.25])
DISTILLATIONS = {
    "T2V-A14B": Distillation(
        _A14B | {"boundary_ratio": 0.875, "known_frames": ()},
        _FOUR_STEPS,
        _for_each_expert("lightx2v/Wan2.2-Lightning/Wan2.2-T2V-A14B-4steps-lora-rank64-Seko-V1.1/{}_model.safetensors"),
    ),
    "I2V-A14B": Distillation(
        _A14B | {"boundary_ratio": 0.9, "known_frames": ("first", "last")},
        _FOUR_STEPS,
        _for_each_expert(
            "lightx2v/Wan2.2-Distill-Loras/wan2.2_i2v_A14b_{}_lora_rank64_lightx2v_4step_1022.safetensors"
        ),
    ),
    "TI2V-5B": Distillation(
        {"num_experts": 1, "width": 3072, "num_blocks": 30, "known_frames": ("first",)},
        Sampling(3, 1.0, shift=1.0, sigmas=[1.0, 0.757, 0.522], renoise=True),
        [Lora("Kijai/WanVideo_comfy/FastWan/Wan2_2_5B_FastWanFullAttn_lora_rank_128_bf16.safetensors")],
    ),
}
