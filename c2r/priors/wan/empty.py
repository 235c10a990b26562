"""Wan with shapes but no weights, and the shapes of the published models."""

from typing import Any

import torch
from accelerate import init_empty_weights
from diffusers import AutoencoderKLWan, UniPCMultistepScheduler, WanPipeline, WanTransformer3DModel
from transformers import AutoModelForTextEncoding

from c2r.plugins import load_plugin
from c2r.priors.wan.prior import WanPrior, wan_shape

UMT5_XXL = {
    "model_type": "umt5",
    "vocab_size": 256384,
    "d_model": 4096,
    "d_ff": 10240,
    "num_layers": 24,
    "num_heads": 64,
}

_14B = {"num_attention_heads": 40, "num_layers": 40, "ffn_dim": 13824}
PUBLISHED: dict[str, tuple[dict[str, Any], int]] = {
    "Wan-AI/Wan2.2-T2V-A14B-Diffusers": (_14B, 2),
    "Wan-AI/Wan2.1-T2V-14B-Diffusers": (_14B, 1),
    "Wan-AI/Wan2.1-T2V-1.3B-Diffusers": ({"num_attention_heads": 12, "num_layers": 30, "ffn_dim": 8960}, 1),
}
"""An expert's config, and the number of experts. All have UMT5-XXL, and diffusers' defaults for the rest."""


def vae_class(config: dict[str, Any]) -> Any:
    """Return Wan's own VAE, or the installed stand-in that a config names."""
    name = config.get("_class_name", AutoencoderKLWan.__name__)
    return AutoencoderKLWan if name == AutoencoderKLWan.__name__ else load_plugin("vaes", name)


def empty_expert(config: dict[str, Any], dtype: torch.dtype) -> Any:
    """Build a frozen expert whose weights have shapes and types, as `from_pretrained` gives them, but no memory."""
    with init_empty_weights(include_buffers=False):
        expert = WanTransformer3DModel.from_config(config)
    for name, parameter in expert.named_parameters():
        if not set(name.split(".")) & set(expert._keep_in_fp32_modules):
            parameter.data = parameter.data.to(dtype)
    return expert.requires_grad_(False).eval()


def empty_wan(expert: dict[str, Any], num_experts: int, vae: dict[str, Any], text: Any, dtype: torch.dtype) -> WanPrior:
    """Build a frozen prior on the meta device, from the configs of its parts."""
    with torch.device("meta"):
        autoencoder = vae_class(vae).from_config(vae).requires_grad_(False)
        text_encoder = AutoModelForTextEncoding.from_config(text, dtype=dtype).requires_grad_(False).eval()
        transformer = empty_expert(expert, dtype)
    pipeline = WanPipeline(None, text_encoder, autoencoder, UniPCMultistepScheduler(), transformer)
    return WanPrior(pipeline, wan_shape(transformer.config, autoencoder.config, num_experts), text_length=1)
