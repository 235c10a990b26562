"""Denoising with control, beside the stock `WanPipeline`."""

from pathlib import Path

import torch
from diffusers import WanPipeline

from benchmarks.speed import networks
from benchmarks.speed.race import Race, require
from c2r import C2RPipeline
from c2r.models.adapters import AdapterWidths
from c2r.models.controlled import ClipShape, ControlledModel
from c2r.priors.sampling import Sampling
from c2r.runtime.tensors import to_uint8

WAN_SMALL = "Wan-AI/Wan2.1-T2V-1.3B-Diffusers"


def control_overhead(_scratch: Path, _demo: Path) -> Race:
    """Wan 1.3B with the single-GPU adapters, on 320 tokens."""
    stock, clip = networks.stock_wan(WAN_SMALL), ClipShape((128, 128), 17, 16)
    return denoising(networks.controlled_wan(stock, AdapterWidths(4096, 1536), clip), stock, 3, 7)


def control_overhead_mini(_scratch: Path, demo: Path) -> Race:
    """The demo's Wan has one block, so its adapters are a far larger share."""
    model = C2RPipeline.from_pretrained(demo / "model").model
    for adapter in model.adapters.values():
        for layer in (adapter.control.mlp.out, adapter.fusion.out):
            layer.weight.zero_(), layer.bias.zero_()
    return denoising(model, model.prior.pipeline, 200, 7)


def denoising(model: ControlledModel, stock: WanPipeline, num_steps: int, rounds: int, tolerance: float = 0.1) -> Race:
    """Steps of one pass each. The adapters add zeros, so the videos must be alike, to a mean of `tolerance` levels."""
    (control, text), sampling, clip = networks.inputs(model), Sampling(num_steps, 1.0), model.clip

    def baseline() -> torch.Tensor:
        video = stock(
            prompt_embeds=text,
            width=clip.size[0],
            height=clip.size[1],
            num_frames=clip.num_frames,
            num_inference_steps=num_steps,
            guidance_scale=1.0,
            generator=torch.Generator().manual_seed(0),
            output_type="pt",
        )
        return to_uint8(video.frames)

    def agree(ours: torch.Tensor, expected: torch.Tensor) -> str:
        apart = (ours.float() - expected).abs().mean()
        is_met = apart <= tolerance and ours.float().std() > max(1, 4 * tolerance)
        return require(is_met, f"steps: {num_steps}; the videos differ by {apart:.2f} levels in the mean")

    return Race(
        lambda: model.sample(control, text, sampling, torch.Generator().manual_seed(0)), baseline, agree, rounds
    )
