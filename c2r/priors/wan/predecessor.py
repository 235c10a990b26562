"""`c2r import-c2r`: the first C2R's two released files (arXiv 2601.22301), as an export of ours."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import torch
from diffusers.loaders.single_file_utils import convert_wan_transformer_to_diffusers
from huggingface_hub import save_torch_state_dict
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from c2r.errors import UserError
from c2r.exports.format import NO_DERIVATIVES, licences, write_export
from c2r.exports.model import BUNDLED_PRIOR, model_manifest
from c2r.files import require_vacant, require_writable, staged
from c2r.media.search import find_files
from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.controlled import ClipShape
from c2r.models.encoder import DinoEncoder
from c2r.priors.base import open_prior
from c2r.priors.sampling import Sampling
from c2r.priors.wan.empty import empty_expert
from c2r.priors.wan.source import WanSource
from c2r.runtime.pretrained import loading

REPOSITORY = "gonsaBRK/coarse2real"
PREFIX = "pipe.dit."
CLIP, CELL, TEXT_LENGTH, MAX_REINJECTIONS = ClipShape((832, 480), 81, 16), 16, 512, 13
NEGATIVE_PROMPT = (
    "色调艳丽，过曝，静态，细节模糊不清，字幕，风格，作品，画作，画面，静止，整体发灰，"
    "最差质量，低质量，JPEG压缩残留，丑陋的，残缺的，多余的手指，画得不好的手部，"
    "画得不好的脸部，畸形的，毁容的，形态畸形的肢体，手指融合，静止不动的画面，"
    "杂乱的背景，三条腿，背景人很多，倒着走"
)
"""Wan's default setting, which the predecessor keeps."""
SAMPLING = Sampling(50, 10.0, NEGATIVE_PROMPT, shift=5.0, apg_momentum=-0.5)

_LAYERS = {
    "dino_patch_adapter.ln": "control.mlp.norm",
    "dino_patch_adapter.mlp.0": "control.mlp.hidden",
    "dino_patch_adapter.mlp.2": "control.mlp.out",
    "dino_fusion_bridge.ln": "fusion.norm",
    "dino_fusion_bridge.fc1": "fusion.hidden",
    "dino_fusion_bridge.fc2": "fusion.out",
}
ADAPTER_KEYS = {
    **{f"dino_patch_adapter.temporal_downsample.convs.{n}.weight": f"0.control.time.{n}.taps" for n in (0, 1)},
    **{f"{old}.{part}": f"0.{new}.{part}" for old, new in _LAYERS.items() for part in ("weight", "bias")},
}


def import_c2r(source: Path, output: Path, base: str, encoder_name: str) -> None:
    """`base` is the diffusers Wan whose VAE, text encoder and scheduler go with the released transformer."""
    require_vacant(output)
    require_writable(output)
    adapter_file, backbone_file = _find(source)
    released = _read(adapter_file)
    _require_names(adapter_file, released, ADAPTER_KEYS)
    backbone = convert_wan_transformer_to_diffusers(_read(backbone_file))
    encoder = DinoEncoder.last_block(encoder_name, CELL)
    wan = open_prior(base)
    if not isinstance(wan, WanSource) or wan.shape.num_experts > 1:
        raise UserError(
            f"{base} has two experts, or is no Wan; give the Wan 2.1 that the predecessor was trained from."
        )
    _require_fit(backbone_file, backbone, empty_expert(wan.config(wan.parts[0]), torch.float32))

    weights = {name: released[key].float() for key, name in ADAPTER_KEYS.items()}
    weights |= {name: tensor.flatten(1).T for name, tensor in weights.items() if name.endswith("taps")}
    widths = AdapterWidths(*(len(weights[f"0.{part}.hidden.bias"]) for part in ("control.mlp", "fusion")))
    with torch.device("meta"):
        adapters = Adapters([0], encoder.dim, wan.shape, widths, min(MAX_REINJECTIONS, wan.shape.num_blocks // 3))
    _require_fit(adapter_file, weights, adapters)

    with staged(output) as finished:
        prior = finished.with_name(f"{finished.name}.prior")
        wan.copy(prior, _link_or_copy, without_experts=True)
        name = "diffusion_pytorch_model{suffix}.safetensors"
        save_torch_state_dict(backbone, prior / wan.parts[0], filename_pattern=name)
        manifest = model_manifest(adapters, encoder, CLIP, SAMPLING, open_prior(str(prior)), TEXT_LENGTH)
        manifest["prior"]["name"] = None
        terms = licences(encoder_name, base) | {REPOSITORY: NO_DERIVATIVES}
        with write_export(finished, "model", weights, **manifest, licences=terms) as partial:
            prior.rename(partial / BUNDLED_PRIOR)


def _find(source: Path) -> tuple[Path, Path]:
    """Know the adapter and the backbone by their keys, wherever in the folder they are and whatever they are called."""
    found: dict[str, list[Path]] = {"adapter": [], "backbone": []}
    for path in find_files(source, {".safetensors"}) if source.is_dir() else ():
        with loading(path), safe_open(path, "pt") as file:
            keys = [key.removeprefix(PREFIX) for key in file.keys()]  # noqa: SIM118
        if any(key.startswith("blocks.") and ".self_attn." in key for key in keys):
            found["backbone"] += [] if "-of-" in path.name else [path]  # those are the shards of Wan's own download
        elif any(key.startswith("dino_") for key in keys):
            found["adapter"].append(path)
    for role, paths in found.items():
        if len(paths) != 1:
            raise UserError(f"{source} has {len(paths)} {role} files; put just the two files of {REPOSITORY} in it.")
    return found["adapter"][0], found["backbone"][0]


def _read(path: Path) -> dict[str, Tensor]:
    return {key.removeprefix(PREFIX): tensor for key, tensor in load_file(path).items()}


def _require_names(path: Path, found: Mapping[str, object], expected: Mapping[str, object]) -> None:
    for fault, keys in {
        "lacks": expected.keys() - found.keys(),
        "has the extra key": found.keys() - expected.keys(),
    }.items():
        if keys:
            raise UserError(f"{path} {fault} {min(keys)}; download it again from {REPOSITORY}.")


def _require_fit(path: Path, weights: Mapping[str, Tensor], network: nn.Module) -> None:
    _require_names(path, weights, expected := network.state_dict())
    if wrong := [name for name, tensor in weights.items() if tensor.shape != expected[name].shape]:
        raise UserError(f"{path} has a {wrong[0]} of another shape; check --base and --encoder.")


def _link_or_copy(source: str, target: str) -> None:
    """The text encoder alone has over 20 GB. Safetensors are never rewritten in place, so they can be shared."""
    with suppress(OSError):
        if source.endswith(".safetensors"):
            return os.link(os.path.realpath(source), target)
    shutil.copyfile(source, target)
    return None
