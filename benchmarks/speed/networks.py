"""The published networks at their true shapes, built in memory with random weights."""

import copy
from typing import Any

import torch
from diffusers import AutoencoderKLWan, UniPCMultistepScheduler, WanPipeline
from transformers import AutoConfig, AutoModelForTextEncoding

from c2r.mini.codec import BlockCodec
from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.bridge import Bridge, Coarsener
from c2r.models.controlled import ClipShape, ControlledModel
from c2r.models.encoder import DinoEncoder
from c2r.models.rae import PublishedDecoder, WindowedDecoder
from c2r.planning import published
from c2r.priors.sampling import Sampling
from c2r.priors.wan.empty import PUBLISHED, UMT5_XXL, empty_expert
from c2r.priors.wan.prior import WanPrior, wan_shape
from c2r.runtime.precision import best_device, has_fast_bf16
from tests import tiny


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


def stock_wan(name: str, depth: int | None = None, whole: bool = False) -> WanPipeline:
    """Build diffusers' pipeline with one expert, cut to `depth` blocks.

    Unless it is `whole`, it has no text encoder, and a linear codec in place of the VAE, which would hide the rest.
    """
    device, configs = best_device(), PUBLISHED[name]
    dtype = torch.bfloat16 if has_fast_bf16(device) else torch.float32
    expert = empty_expert(configs.expert | ({"num_layers": depth} if depth else {}), dtype)
    rope = expert.rope.to(device)
    del expert.rope
    fill_at_random(expert.to_empty(device=device).state_dict())
    expert.rope = rope
    tokenizer = text_encoder = None
    with device:
        vae = (
            AutoencoderKLWan(**configs.vae) if whole else BlockCodec(16, [0.0] * 16, [1.0] * 16, scale_factor_spatial=8)
        )
        if whole:
            text_encoder = AutoModelForTextEncoding.from_config(AutoConfig.for_model(**UMT5_XXL), dtype=dtype).eval()
    if whole:
        tokenizer = tiny.text_models()[0]
    scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True)
    parts = (tokenizer, text_encoder, vae.to(device).requires_grad_(False).eval(), scheduler, expert)
    pipeline = WanPipeline(*parts, expand_timesteps=configs.expand_timesteps)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def controlled_wan(stock: WanPipeline, widths: AdapterWidths, clip: ClipShape) -> ControlledModel:
    """Build c2r's model, with untrained adapters, on the same weights. Changes to it leave `stock` as it is."""
    expert = empty_expert(stock.transformer.config, stock.transformer.proj_out.weight.dtype)
    expert.load_state_dict(stock.transformer.state_dict(), assign=True)
    expert.rope.to(stock.vae.device)
    parts = (stock.tokenizer, stock.text_encoder, copy.deepcopy(stock.vae), stock.scheduler, expert)
    shape = wan_shape(expert.config, 1, stock.vae.config, stock.config.expand_timesteps)
    prior = WanPrior(WanPipeline(*parts, expand_timesteps=stock.config.expand_timesteps), shape, 512)
    dino = encoder().to("meta" if stock.text_encoder is None else prior.device).requires_grad_(False)
    return ControlledModel(dino, prior, Adapters([0], dino.dim, shape, widths).to(prior.device), clip, Sampling())


def inputs(model: ControlledModel) -> tuple[torch.Tensor, torch.Tensor]:
    """Return random control features and text for one clip."""
    (width, height), cell, device = model.clip.size, model.encoder.spec.cell, model.prior.device
    control = torch.randn(1, model.clip.num_frames, height // cell, width // cell, model.encoder.dim, device=device)
    expert = model.prior.experts[0]
    return control, torch.randn(1, model.prior.text_length, expert.config.text_dim, device=device, dtype=expert.dtype)
