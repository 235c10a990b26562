"""Read a Wan LoRA under any of the usual names. diffusers' own converter drops tensors that it does not know."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from torch import Tensor

_KEY = re.compile(
    r"(?:(?:model\.)?diffusion_model\.|transformer\.|pipe\.(?:dit|vace)\.|base_model\.model\.|lora_unet_)?"
    r"(?P<layer>.+?)\.(?P<role>alpha|diff|diff_b|diff_m|lora[._](?:A|B|down|up)(?:\.default)?\.(?:weight|bias))"
)
_ROLES = {"lora_down": "lora_A", "lora.down": "lora_A", "lora_up": "lora_B", "lora.up": "lora_B", ".default": ""}
_WAN_NAMES = {
    "attn1": "self_attn",
    "attn2": "cross_attn",
    "to_out.0": "o",
    ".to_": ".",
    "ffn.net.0.proj": "ffn.0",
    "ffn.net.2": "ffn.2",
    "norm2": "norm3",
    "condition_embedder.time_proj": "time_projection.1",
    "condition_embedder.time_embedder": "time_embedding",
    "condition_embedder.text_embedder": "text_embedding",
    "linear_1": "0",
    "linear_2": "2",
    ".proj_in": ".before_proj",  # these two are in VACE's blocks
    ".proj_out": ".after_proj",
    "proj_out": "head.head",
    ".scale_shift_table": ".modulation",
    "scale_shift_table": "head.modulation",
}
"""Turns diffusers' name of a layer into Wan's own, when applied in order."""


@dataclass
class LoraWeights:
    """Everything in a LoRA's file, under diffusers' names.

    Args:
        factors: The low-rank matrices, as `load_lora_adapter` takes them.
        config: peft's settings, if diffusers saved the file.
        differences: What is added to whole parameters: lightx2v's `.diff`, `.diff_b` and `.diff_m`.
    """

    factors: dict[str, Tensor]
    config: dict[str, Any] | None
    differences: dict[str, Tensor]


def read_lora(path: Path, expert: Any) -> LoraWeights:
    """Raise a `ValueError` for any tensor that would go unused in this expert."""
    parameters, layers = dict(expert.named_parameters()), _layers(expert)
    found: dict[str, dict[str, Tensor]] = defaultdict(dict)
    with safe_open(path, "pt") as file:
        config = json.loads((file.metadata() or {}).get("lora_adapter_metadata", "null"))
        for key in file.keys():  # noqa: SIM118
            match = _KEY.fullmatch(key.replace(".diff_m", ".modulation.diff"))
            if not match or not (layer := layers.get(match["layer"].replace(".", "_"))):
                raise ValueError(f"no place for {key}")
            if (role := _replace(match["role"], _ROLES)) in found[layer]:
                raise ValueError(f"{key} is there twice")
            found[layer][role] = file.get_tensor(key)
            if not found[layer][role].float().isfinite().all():
                raise ValueError(f"{key} is not finite")
    if not found:
        raise ValueError("it holds no tensors")
    weights = LoraWeights({}, config, {})
    for layer, tensors in found.items():
        for role, name in {
            "diff": layer if layer in parameters else f"{layer}.weight",
            "diff_b": f"{layer}.bias",
        }.items():
            if (difference := tensors.pop(role, None)) is not None:
                if name not in parameters or difference.squeeze().shape != parameters[name].squeeze().shape:
                    raise ValueError(f"no place for {layer}.{role} of shape {list(difference.shape)}")
                weights.differences[name] = difference.reshape(parameters[name].shape)
        if tensors:
            weights.factors |= {f"transformer.{layer}.{role}": t for role, t in _factors(layer, tensors).items()}
    return weights


def _factors(layer: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Fold `alpha` into the second matrix."""
    alpha = tensors.pop("alpha", None)
    if tensors.keys() - {"lora_B.bias"} != {"lora_A.weight", "lora_B.weight"}:
        raise ValueError(f"{layer} does not have one down and one up matrix")
    scale = 1.0 if alpha is None else alpha.item() / len(tensors["lora_A.weight"])
    return {role: t.float() * scale if "lora_B" in role and scale != 1 else t for role, t in tensors.items()}


def _layers(expert: Any) -> dict[str, str]:
    """Map diffusers' and Wan's names of each layer to diffusers'. Dots are underscores, as musubi-tuner writes them."""
    layers = {re.sub(r"\.(weight|bias)$", "", name) for name, _ in expert.named_parameters()}
    return {alias.replace(".", "_"): layer for layer in layers for alias in (layer, _replace(layer, _WAN_NAMES))}


def _replace(name: str, replacements: dict[str, str]) -> str:
    for old, new in replacements.items():
        name = name.replace(old, new)
    return name
