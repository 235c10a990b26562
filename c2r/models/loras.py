"""Wan LoRAs, through diffusers' own loader, but never loaded in part or to no effect."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from diffusers import WanPipeline
from huggingface_hub import hf_hub_download

from c2r.errors import UserError, one_line
from c2r.models.pretrained import loading
from c2r.models.wan import EXPERT_NAMES


@dataclass(frozen=True)
class Lora:
    """One LoRA.

    Args:
        source: A .safetensors file, or one on the hub as `owner/repository/path`.
        scale: Its strength.
        expert: `high_noise` or `low_noise`. By default it applies to all.
    """

    source: str | Path
    scale: float = 1.0
    expert: str | None = None

    def experts(self, count: int) -> list[int]:
        """Say which of so many experts it applies to."""
        if self.expert is None:
            return list(range(count))
        if count < len(EXPERT_NAMES) or self.expert not in EXPERT_NAMES:
            raise UserError(f"{self.source} is for a {self.expert} expert, which this model lacks; name no expert.")
        return [EXPERT_NAMES.index(self.expert)]

    def file(self) -> Path:
        """Find it, or download it."""
        path = Path(self.source)
        if path.suffix != ".safetensors" or not math.isfinite(self.scale):
            raise UserError(f"{path} at strength {self.scale} is no LoRA; give a .safetensors file and a number.")
        if path.is_file():
            return path
        if len(path.parts) < 3 or Path(path.parts[0]).exists():
            raise UserError(f"{path} does not exist; give a LoRA's file, or owner/repository/file on the hub.")
        with loading(repository := "/".join(path.parts[:2])):
            return Path(hf_hub_download(repository, "/".join(path.parts[2:])))


def add_loras(experts: Mapping[int, Any], loras: Sequence[Lora]) -> None:
    """Stack LoRAs on their experts. They stay unmerged, since bf16 and fp8 weights would round small changes away."""
    scales: dict[int, dict[str, float]] = {number: {} for number in experts}
    for place, lora in enumerate(loras):
        path, name = lora.file(), f"lora_{place}"
        try:
            with loading(lora.source):
                options = {"weight_name": path.name, "use_safetensors": True, "return_lora_metadata": True}
                weights, metadata = WanPipeline.lora_state_dict(str(path.parent), **options)
            for number in lora.experts(len(experts)):
                _require_fit(weights, experts[number])
                experts[number].load_lora_adapter(dict(weights), adapter_name=name, metadata=metadata)
                scales[number][name] = lora.scale
        except (KeyError, IndexError, ValueError, RuntimeError) as error:
            fix = "give a LoRA that was made for this Wan"
            raise UserError(f"{lora.source} does not fit; {fix}. ({one_line(error, 200)})") from error
    for number, named in scales.items():
        if named:
            experts[number].set_adapters(list(named), list(named.values()))
            experts[number].requires_grad_(False).eval()


def _require_fit(weights: Mapping[str, Any], expert: Any) -> None:
    """For a weight that has no place, diffusers would only warn."""
    layers = {f"transformer.{name}" for name, _ in expert.named_modules()}
    if strays := [key for key in weights if key.partition(".lora")[0] not in layers] if weights else ["any weight"]:
        raise ValueError(f"no place for {strays[0]}")
