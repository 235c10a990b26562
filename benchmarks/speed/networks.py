"""The published networks at their true shapes, built in memory with random weights."""

from typing import Any

import torch
from diffusers import UniPCMultistepScheduler, WanPipeline
from transformers import AutoConfig

from c2r.mini.codec import BlockCodec
from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.bridge import Bridge, Coarsener
from c2r.models.controlled import ClipShape, ControlledModel
from c2r.models.encoder import DinoEncoder
from c2r.models.rae import PublishedDecoder, WindowedDecoder
from c2r.planning import published
from c2r.priors.sampling import Sampling
from c2r.priors.wan.empty import PUBLISHED, empty_expert
from c2r.priors.wan.prior import WanPrior, wan_shape
from c2r.runtime.precision import best_device, has_fast_bf16


def fill_at_random(weights: dict[str, Any]) -> None:
    """Zeros would run faster than real weights do."""
    for name, weight in weights.items():
        local = weight.to_local() if hasattr(weight, "to_local") else weight
        is_gain = "norm" in name and name.endswith("weight")
        local.normal_(float(is_gain), weight.shape[1:].numel() ** -0.5 if weight.ndim > 1 else 0.02)


def encoder() -> DinoEncoder:
    """Build DINOv3-L."""
    spec = PublishedDecoder().features()
    with best_device():
        return DinoEncoder(spec, AutoConfig.for_model(**published.TRANSFORMERS[spec.name])).eval()


def coarsener(size: tuple[int, int]) -> Coarsener:
    """Build the paper's bridge, with one look, and RAEv2's decoder."""
    with best_device():
        decoder = WindowedDecoder({}, {}, **published.RAE_DECODER, overlap=1)
        whole = Coarsener(Bridge(encoder(), ["look"], 2048, 0), decoder, size)
    return whole.to(best_device()).requires_grad_(False).eval()


def controlled_wan(name: str, widths: AdapterWidths, clip: ClipShape) -> ControlledModel:
    """Build one expert with untrained adapters. A linear codec stands in for the VAE, whose time would hide theirs."""
    device = best_device()
    expert = empty_expert(PUBLISHED[name][0], torch.bfloat16 if has_fast_bf16(device) else torch.float32)
    rope = expert.rope.to(device)
    del expert.rope
    fill_at_random(expert.to_empty(device=device).state_dict())
    expert.rope = rope
    codec = BlockCodec(16, [0.0] * 16, [1.0] * 16, scale_factor_spatial=8).to(device)
    scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True)
    shape = wan_shape(expert.config, 1, codec.config)
    prior, dino = WanPrior(WanPipeline(None, None, codec, scheduler, expert), shape, 512), encoder().to("meta")
    adapters = Adapters([0], dino.dim, shape, widths).to(device)
    return ControlledModel(dino, prior, adapters, clip, Sampling())


def inputs(model: ControlledModel) -> tuple[torch.Tensor, torch.Tensor]:
    """Return random control features and text for one clip."""
    (width, height), cell, device = model.clip.size, model.encoder.spec.cell, model.prior.device
    control = torch.randn(1, model.clip.num_frames, height // cell, width // cell, model.encoder.dim, device=device)
    expert = model.prior.experts[0]
    return control, torch.randn(1, model.prior.text_length, expert.config.text_dim, device=device, dtype=expert.dtype)
