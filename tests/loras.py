"""A LoRA with all that the published few-step ones have."""

import json

import torch
from safetensors.torch import save_file


def write_full_lora(path, wan):
    """Give the attention of each block of this Wan low-rank factors and differences of its biases."""
    config = json.loads((wan / "transformer/config.json").read_bytes())
    width, generator = config["num_attention_heads"] * config["attention_head_dim"], torch.Generator().manual_seed(0)
    shapes = {"lora_down.weight": (2, width), "lora_up.weight": (width, 2), "diff_b": (width,)}
    layers = [f"blocks.{block}.self_attn.{part}" for block in range(config["num_layers"]) for part in "qvo"]
    weights = {
        f"diffusion_model.{layer}.{name}": torch.randn(shape, generator=generator) * width**-0.25
        for layer in layers
        for name, shape in shapes.items()
    }
    save_file(weights, path)
    return path
