"""Other people's models that have a short name here. Nothing heavy is imported, so that help can list them."""

from dataclasses import dataclass, field
from typing import Any

DEFAULT_MODEL = "vace-1.3b"
WAN_LICENCE = "Apache-2.0"
DEPTH_MODEL = "depth-anything/Depth-Anything-V2-Small-hf"
"""Apache-2.0. The larger ones are for non-commercial use."""


@dataclass(frozen=True)
class PublishedModel:
    """A pipeline on the hub, perhaps with a LoRA.

    Args:
        title: What it is, and whose.
        repository: The pipeline's hub id.
        licence: The strictest among its parts.
        lora: As `owner/repository/path`.
        settings: The fields of `StandaloneSettings` in which it differs from its pipeline.
        sampling: Likewise, of `Sampling`.
    """

    title: str
    repository: str
    licence: str = WAN_LICENCE
    lora: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    sampling: dict[str, Any] = field(default_factory=dict)


_VACE_14B = "Wan-AI/Wan2.1-VACE-14B-diffusers"
PUBLISHED_MODELS = {
    "vace-1.3b": PublishedModel("Alibaba's Wan 2.1 VACE 1.3B", "Wan-AI/Wan2.1-VACE-1.3B-diffusers"),
    "vace-14b": PublishedModel("Alibaba's Wan 2.1 VACE 14B", _VACE_14B),
    "editto": PublishedModel(
        "Bai et al.'s sim-to-real LoRA on Wan 2.1 VACE 14B",
        _VACE_14B,
        licence="CC BY-NC-SA 4.0, for non-commercial use only",
        lora="QingyanBai/Ditto_models/models/ditto_sim2real.safetensors",
        settings={"method": "editto", "control": "rgb", "num_frames": 73},  # as in its own script
        sampling={"shift": 5.0},
    ),
}


def describe(name: str) -> str:
    """Say in one line whose model it is, and under what terms."""
    return f"{name} is {PUBLISHED_MODELS[name].title}, and not C2R#. Its licence is {PUBLISHED_MODELS[name].licence}."
