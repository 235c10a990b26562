"""`c2r plan`'s memory and FLOP estimates for the small prior."""

import torch

from c2r.mini.codec import BlockCodec
from c2r.mini.hint import Hint, HintSettings
from c2r.mini.prior import PATCH_SIZE, CodecSettings, expert_config
from c2r.models.layers import ContextShape
from c2r.planning.meter import measure
from c2r.planning.networks import Networks, Settings, model_config
from c2r.planning.workloads import Workload, denoise, encoding_costs
from c2r.priors.wan.empty import WanConfigs, empty_wan
from c2r.priors.wan.prior import WanPrior


def empty_prior(model: Settings, dtype: torch.dtype) -> WanPrior:
    """Build what `PriorRecipe` trains, on the meta device."""
    text, codec = model_config(model["text_encoder"]), CodecSettings(**model["codec"] or {})
    text.num_layers = model["text_layers"] or text.num_layers
    sizes = (model[key] for key in ("num_layers", "num_heads", "head_dim", "ffn_dim"))
    vae = {"_class_name": BlockCodec.__name__, "z_dim": codec.channels, "refiner": codec.refiner}
    vae |= {"latents_mean": [0.0] * codec.channels, "latents_std": [1.0] * codec.channels}
    expert = expert_config(*sizes, codec.channels, text.d_model)  # type: ignore[call-arg]
    return empty_wan(WanConfigs(expert, 2, vae), text, dtype)


def prior_workload(networks: Networks, model: Settings, data: Settings) -> Workload:
    """Describe one training step of `PriorRecipe`."""
    prior, settings = empty_prior(model, torch.float32), HintSettings(**model["hint"] or {})
    settings.context = ContextShape.described((model["hint"] or {}).get("context"))
    shape, clip, count = prior.shape, (data["size"], data["num_frames"]), data["batch_size"]
    channels = prior.vae.analysis.in_features if settings.bridge else shape.latent_channels
    with torch.device("meta"):
        hint = Hint(channels, shape.width, PATCH_SIZE, settings)
        hints = torch.empty(count, channels, *shape.latent_grid(*clip))
    trainable = [*[prior.experts[0].requires_grad_(True)] * shape.num_experts, hint]
    frozen = [prior.vae, prior.text_encoder]

    def step() -> None:
        with hint.applied(prior, hints, list(range(count))):
            denoise(prior, model, data)

    costs = encoding_costs(prior, model, data) | {"denoiser": measure(step)}
    if refiner := prior.vae.refining:
        trainable.append(refiner.requires_grad_(True))
        latents = hints[: model["codec"]["num_refined_clips"], : shape.latent_channels]
        costs["refiner"] = measure(lambda: prior.vae.synthesize(latents).mean().backward())
    if settings.bridge:
        frozen += networks.bridge(str(settings.bridge))[1:]
        networks.assumptions.append("The bridge's hints are cached, so making them in the first epoch is left out.")
    video_bytes = count * data["num_frames"] * 3 * data["size"][0] * data["size"][1]
    return Workload(trainable, frozen, shape.num_tokens(*clip), costs, video_bytes)
