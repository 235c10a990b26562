"""Wan with shapes but no weights, and the shapes of the published models."""

from typing import Any, NamedTuple

import torch
from accelerate import init_empty_weights
from diffusers import (
    AutoencoderKLWan,
    UniPCMultistepScheduler,
    WanPipeline,
    WanTransformer3DModel,
    WanVACETransformer3DModel,
)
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


class WanConfigs(NamedTuple):
    """The configs of an expert and of the VAE, and the pipeline's setting that marks TI2V-5B."""

    expert: dict[str, Any]
    num_experts: int
    vae: dict[str, Any]
    expand_timesteps: bool = False


_14B = {"num_attention_heads": 40, "num_layers": 40, "ffn_dim": 13824}
_5B = {"num_attention_heads": 24, "num_layers": 30, "ffn_dim": 14336, "in_channels": 48, "out_channels": 48}
_5B_VAE = {
    **{
        "base_dim": 160,
        "decoder_base_dim": 256,
        "z_dim": 48,
        "is_residual": True,
        "in_channels": 12,
        "out_channels": 12,
    },
    **{"patch_size": 2, "scale_factor_spatial": 16, "latents_mean": [0.0] * 48, "latents_std": [1.0] * 48},
}
PUBLISHED = {
    "Wan-AI/Wan2.2-T2V-A14B-Diffusers": WanConfigs(_14B, 2, {}),
    "Wan-AI/Wan2.2-I2V-A14B-Diffusers": WanConfigs(_14B | {"in_channels": 36}, 2, {}),
    "Wan-AI/Wan2.2-TI2V-5B-Diffusers": WanConfigs(_5B, 1, _5B_VAE, expand_timesteps=True),
    "Wan-AI/Wan2.1-T2V-14B-Diffusers": WanConfigs(_14B, 1, {}),
    "Wan-AI/Wan2.1-T2V-1.3B-Diffusers": WanConfigs(
        {"num_attention_heads": 12, "num_layers": 30, "ffn_dim": 8960}, 1, {}
    ),
}
"""Their shapes, but not the statistics of their latents. All have UMT5-XXL, and diffusers' defaults for the rest."""


def vae_class(config: dict[str, Any]) -> Any:
    """Return Wan's own VAE, or the installed stand-in that a config names."""
    name = config.get("_class_name", AutoencoderKLWan.__name__)
    return AutoencoderKLWan if name == AutoencoderKLWan.__name__ else load_plugin("vaes", name)


def empty_expert(config: dict[str, Any], dtype: torch.dtype) -> Any:
    """Build a frozen expert whose weights have shapes and types, as `from_pretrained` gives them, but no memory."""
    with init_empty_weights(include_buffers=False):
        expert = (WanVACETransformer3DModel if "vace_layers" in config else WanTransformer3DModel).from_config(config)
    for name, parameter in expert.named_parameters():
        if not set(name.split(".")) & set(expert._keep_in_fp32_modules):
            parameter.data = parameter.data.to(dtype)
    return expert.requires_grad_(False).eval()


def empty_wan(configs: WanConfigs, text: Any, dtype: torch.dtype) -> WanPrior:
    """Build a frozen prior on the meta device. `text` is the config of its text encoder."""
    with torch.device("meta"):
        vae = vae_class(configs.vae).from_config(configs.vae).requires_grad_(False)
        text_encoder = AutoModelForTextEncoding.from_config(text, dtype=dtype).requires_grad_(False).eval()
        expert = empty_expert(configs.expert, dtype)
    shape = wan_shape(expert.config, configs.num_experts, vae.config, configs.expand_timesteps)
    return WanPrior(WanPipeline(None, text_encoder, vae, UniPCMultistepScheduler(), expert), shape, text_length=1)
