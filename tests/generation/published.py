"""Small random stand-ins for VACE, Editto's LoRA and a depth model, with the published classes and key names."""

import torch
import transformers
from diffusers import WanPipeline, WanVACEPipeline, WanVACETransformer3DModel
from safetensors.torch import save_file

EDITTO_LAYERS = {
    **{
        f"{theirs}_attn.{part}": f"{ours}.to_{'out.0' if part == 'o' else part}"
        for theirs, ours in (("self", "attn1"), ("cross", "attn2"))
        for part in "qkvo"
    },
    "ffn.0": "ffn.net.0.proj",
    "ffn.2": "ffn.net.2",
    "after_proj": "proj_out",
}


def write_vace(folder, wan, num_experts=1):
    """Around the other parts of the tiny Wan in the folder `wan`. Return the last expert."""
    base = WanPipeline.from_pretrained(wan, transformer_2=None)
    sizes = {"num_attention_heads": 2, "attention_head_dim": 24, "in_channels": 4, "out_channels": 4, "num_layers": 2}
    sizes |= {"text_dim": 16, "freq_dim": 16, "ffn_dim": 32, "vace_layers": [0, 1], "vace_in_channels": 2 * 4 + 64}
    experts = [WanVACETransformer3DModel(**sizes) for _ in range(num_experts)]
    parts = (base.tokenizer, base.text_encoder, base.vae, base.scheduler, *experts)
    WanVACEPipeline(*parts, boundary_ratio=0.875 if num_experts == 2 else None).save_pretrained(folder)
    return experts[-1]


def write_editto(path, expert):
    """Write a LoRA of the control branch as DiffSynth names it, and return it under diffusers' names."""
    published, renamed = {}, {}
    for block in range(len(expert.vace_blocks)):
        for theirs, ours in EDITTO_LAYERS.items():
            layer = expert.vace_blocks[block].get_submodule(ours)
            for role, shape in {"A": (2, layer.in_features), "B": (layer.out_features, 2)}.items():
                tensor = torch.randn(shape) / 3
                published[f"vace_blocks.{block}.{theirs}.lora_{role}.default.weight"] = tensor
                renamed[f"transformer.vace_blocks.{block}.{ours}.lora_{role}.weight"] = tensor
    save_file(published, path)
    return renamed


def write_depth_model(folder, dino):
    backbone = transformers.AutoConfig.from_pretrained(dino, out_indices=[1, 2, 3, 4], reshape_hidden_states=False)
    sizes = {"reassemble_hidden_size": 32, "neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8, "head_hidden_size": 8}
    config = transformers.DepthAnythingConfig(backbone_config=backbone, initializer_range=0.3, **sizes)
    transformers.DepthAnythingForDepthEstimation(config).save_pretrained(folder)
    transformers.DPTImageProcessor(size={"height": 56, "width": 56}).save_pretrained(folder)
