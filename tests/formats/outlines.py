"""Stored files as outlines: everything in them, but with each tensor reduced to its shape and type."""

import json

import torch
from safetensors.torch import load_file, save_file

from tests import tiny


def pattern(shape, dtype="float32"):
    """Values that are the same on every machine, and positive, as Adam's second moments must be."""
    return ((torch.arange(torch.Size(shape).numel()) * 37 % 101 + 1) / 2048).view(shape).to(getattr(torch, dtype))


def write_pretrained(root):
    """Write a DINO and a Wan whose fingerprints are always the same."""
    tiny.write_dino(root / "dino")
    tiny.write_wan(root / "wan")
    for path in root.rglob("*.safetensors"):
        save_file({name: pattern(tensor.shape) for name, tensor in load_file(path).items()}, path, {"format": "pt"})


def published(tensors):
    """Give DINOv2's attention the names of its published checkpoint."""
    names = {
        "q_proj": "attention.query",
        "k_proj": "attention.key",
        "v_proj": "attention.value",
        "o_proj": "output.dense",
    }
    return {".".join(names.get(part, part) for part in name.split(".")): t for name, t in tensors.items()}


def outline(value):
    if isinstance(value, torch.Tensor):
        return f"tensor {str(value.dtype).removeprefix('torch.')} {list(value.shape)}"
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items()}
    return [outline(item) for item in value] if isinstance(value, list | tuple) else value


def fill(value, root):
    """Undo `outline`, and put `root` where a path was."""
    if isinstance(value, str) and value.startswith("tensor "):
        _, dtype, shape = value.split(" ", 2)
        return pattern(json.loads(shape), dtype)
    if isinstance(value, dict):
        return {int(key) if key.isdigit() else key: fill(item, root) for key, item in value.items()}
    if isinstance(value, list):
        return [fill(item, root) for item in value]
    return value.replace("$ROOT", str(root)) if isinstance(value, str) else value
