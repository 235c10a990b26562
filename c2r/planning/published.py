"""The shapes of the published models that the shipped configs name, so that planning needs no download."""

from typing import Any

TRANSFORMERS: dict[str, dict[str, Any]] = {
    "facebook/dinov2-small": {
        "model_type": "dinov2",
        "hidden_size": 384,
        "num_hidden_layers": 12,
        "num_attention_heads": 6,
        "image_size": 518,
        "patch_size": 14,
    },
    "facebook/dinov3-vitl16-pretrain-lvd1689m": {
        "model_type": "dinov3_vit",
        "hidden_size": 1024,
        "intermediate_size": 4096,
        "num_hidden_layers": 24,
        "num_attention_heads": 16,
        "num_register_tokens": 4,
    },
    "facebook/dinov3-vitb16-pretrain-lvd1689m": {
        "model_type": "dinov3_vit",
        "hidden_size": 768,
        "intermediate_size": 3072,
        "num_hidden_layers": 12,
        "num_attention_heads": 12,
        "num_register_tokens": 4,
    },
    "google-t5/t5-small": {"model_type": "t5"},
}

RAE_DECODER = {"dim": 1024, "width": 1152, "depth": 28, "mlp_width": 4096, "window": 16}
