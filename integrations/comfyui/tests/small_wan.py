"""The smallest Wan that ComfyUI recognises, in its format and in diffusers'."""

import av
import torch
from diffusers import AutoencoderKLWan, UniPCMultistepScheduler, WanPipeline, WanTransformer3DModel
from safetensors.torch import save_file
from transformers import UMT5EncoderModel

from c2r.priors.wan.lora_files import _WAN_NAMES
from tests import tiny

WIDTH, TEXT_WIDTH = 128, 4096


def write_wan(folder, files):
    """Write the pipeline to `folder`, and each of its experts to one of `files` under Wan's original names."""
    sizes = {"num_attention_heads": 1, "attention_head_dim": WIDTH, "ffn_dim": 64, "num_layers": 3}
    experts = [WanTransformer3DModel(**sizes, text_dim=TEXT_WIDTH) for _ in files]
    tokenizer, text_encoder = tiny.text_models()
    text_encoder.config.d_model = TEXT_WIDTH
    vae = AutoencoderKLWan(base_dim=4, dim_mult=[1, 1, 1, 1], num_res_blocks=1)
    scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3.0)
    parts = (tokenizer, UMT5EncoderModel(text_encoder.config), vae, scheduler, *experts)
    WanPipeline(*parts, boundary_ratio=0.875 if len(files) == 2 else None).save_pretrained(folder)
    for expert, file in zip(experts, files, strict=True):
        save_file({original_name(name): weight for name, weight in expert.state_dict().items()}, file)


def original_name(name):
    for ours, theirs in _WAN_NAMES.items():
        name = name.replace(ours, theirs)
    return name


def write_lora(path):
    layers = [f"diffusion_model.blocks.{block}.self_attn.{layer}" for block in (0, 2) for layer in "qvo"]
    factors = {"lora_A": (2, WIDTH), "lora_B": (WIDTH, 2)}
    save_file({f"{at}.{name}.weight": torch.randn(shape) / 8 for at in layers for name, shape in factors.items()}, path)


def write_lossless(path, frames):
    """In RGB, so that ComfyUI reads just these pixels."""
    with av.open(path, "w") as container:
        stream = container.add_stream("png", 16, width=frames.shape[2], height=frames.shape[1], pix_fmt="rgb24")
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
