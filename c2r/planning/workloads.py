"""What each LightningModule holds, and what one device's batch costs it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

from c2r.models.adapters import Adapters, AdapterWidths, after_patch_embedding
from c2r.models.blocks import blocks_of
from c2r.models.bridge import Coarsener
from c2r.models.encoder import FRAMES_PER_PASS, EncoderSpec
from c2r.models.layers import ContextShape
from c2r.models.perceptual import Perceptual
from c2r.planning.meter import Cost, measure
from c2r.planning.networks import EmptyWan, Networks, Settings
from c2r.training.bridge import BridgeLoss
from c2r.training.hint import Hint, HintSettings
from c2r.training.prior import PATCH_SIZE
from c2r.training.runtime import Runtime


@dataclass
class Workload:
    """One module's networks and costs."""

    trainable: list[nn.Module]
    frozen: list[nn.Module]
    tokens: int
    """In one sample."""
    costs: dict[str, Cost]
    """The parts of one device's batch, which run one after another."""
    batch_bytes: int
    """The batch, and what is made from it and kept while the parts run."""
    offloaded: list[nn.Module] = field(default_factory=list)
    denoisers: list[nn.Module] = field(default_factory=list)


def decoder_workload(networks: Networks, model: Settings, data: Settings) -> Workload:
    """`DecoderRecipe`."""
    encoder, decoder = networks.recipe_decoder(model)
    images = _images(data, data["batch_size"])
    decoder.requires_grad_(True)
    cost = measure(lambda: decoder(encoder.control_features(images)).abs().mean().backward())
    return Workload([decoder], [encoder], _cells(data, encoder.spec.cell), {"decoder": cost}, 6 * images.nbytes)


def bridge_workload(networks: Networks, model: Settings, data: Settings) -> Workload:
    """`R2CBridge`."""
    (encoder, decoder, bridge), loss = networks.recipe_bridge(model), BridgeLoss(**model["loss"] or {})
    perceptual = [Perceptual(None)] if loss.lpips else []
    _runtime(model).apply([*blocks_of(bridge.backbone), *blocks_of(decoder), *perceptual])
    images = _images(data, data["batch_size"] * (2 if loss.consistency else 1))

    def step() -> None:
        real = images.float()
        features = bridge(real, bridge.looks[:1] * len(real))
        pixels = decoder(features)
        total = (features - encoder.control_features(images)).square().mean() + (pixels - real).abs().mean()
        for image in pixels[: loss.num_lpips_images].split(1) if perceptual else ():
            total = total + perceptual[0](image, real[:1]).sum()
        total.backward()

    tokens = _cells(data, encoder.spec.cell)
    frozen: list[nn.Module] = [encoder, decoder, *perceptual]
    frozen += [bridge.backbone, bridge.context] if model["extends"] else []
    return Workload([bridge], frozen, tokens, {"bridge": measure(step)}, 14 * images.nbytes)


def prior_workload(networks: Networks, model: Settings, data: Settings) -> Workload:
    """`PriorRecipe`."""
    wan = networks.recipe_wan(model, torch.float32)
    config = wan.expert.requires_grad_(True).config
    width = config.num_attention_heads * config.attention_head_dim
    settings = HintSettings(**model["hint"] or {})
    settings.context = ContextShape.described((model["hint"] or {}).get("context"))
    channels = wan.vae.analysis.in_features if settings.bridge else config.in_channels
    with torch.device("meta"):
        hint = Hint(channels, width, PATCH_SIZE, settings)
        hints = torch.empty(data["batch_size"], channels, *_latent_shape(wan, data)[1:])

    def step() -> None:
        with after_patch_embedding({wan.expert: partial(torch.add, hint(hints))}):
            _denoise(wan, model, data)

    costs = _encoding(wan, model, data) | {"denoiser": measure(step)}
    trainable, frozen = [*[wan.expert] * wan.num_experts, hint], [wan.vae, wan.text_encoder]
    if refining := wan.vae.refining:
        trainable.append(refining.requires_grad_(True))
        latents = hints.new_empty(model["codec"]["num_refined_clips"], *_latent_shape(wan, data))[: data["batch_size"]]
        costs["refiner"] = measure(lambda: wan.vae.synthesize(latents).mean().backward())
    if settings.bridge:
        frozen += networks.bridge(str(settings.bridge))[1:]
        networks.assumptions.append("The bridge's hints are remembered, so making them in the first epoch is left out.")
    video = _images(data, data["batch_size"] * data["num_frames"])
    return Workload(trainable, frozen, _tokens(wan, data), costs, video.nbytes)


def adapter_workload(networks: Networks, model: Settings, data: Settings) -> Workload:
    """`C2RAdapterModule`."""
    runtime = _runtime(model)
    wan = networks.wan(model["prior"], torch.float32 if runtime.wan_dtype == "float32" else torch.bfloat16)
    if model["bridge"]:
        encoder, decoder, bridge = networks.bridge(model["bridge"])
        coarsen = partial(Coarsener(bridge, decoder, data["size"]), look=bridge.looks[0])
        makers: list[nn.Module] = [decoder, bridge]
    else:
        encoder, makers = networks.encoder(EncoderSpec(**model["encoder"])).requires_grad_(False), []
    experts, config = [wan.expert] * (1 if model["expert"] else wan.num_experts), wan.expert.config
    with torch.device("meta"):
        width = config.num_attention_heads * config.attention_head_dim
        shape = AdapterWidths(**model["widths"]), model["num_reinjections"], ContextShape.described(model["context"])
        adapters = Adapters(range(len(experts)), encoder.dim, width, *shape)
        grid = [side // encoder.spec.cell for side in reversed(data["size"])]
        control = torch.empty(data["batch_size"], data["num_frames"], *grid, encoder.dim)
    runtime.apply(adapters["0"].children(), experts=[wan.expert])

    def step() -> None:
        with adapters.steering({0: wan.expert}, control):
            _denoise(wan, model, data)

    costs, video = {"denoiser": measure(step)}, _images(data, data["batch_size"] * data["num_frames"])
    frames = video[: data["num_frames"]][:FRAMES_PER_PASS]
    if data["cached"] != "features":
        made = measure(lambda: encoder.control_features(frames if data["cached"] or not makers else coarsen(frames)))
        costs["controls"] = made.repeated(len(video) / len(frames))
    if not data["cached"]:
        costs |= _encoding(wan, model, data)
    return Workload(
        [adapters],
        [*experts, wan.vae, wan.text_encoder, encoder, *makers],
        _tokens(wan, data),
        costs,
        2 * video.nbytes + control.nbytes,
        offloaded=[wan.text_encoder, *makers[1:]]
        if data["cached"]
        else [wan.text_encoder] * runtime.offload_text_encoder,
        denoisers=experts,
    )


WORKLOADS: dict[str, Callable[[Networks, Settings, Settings], Workload]] = {
    "DecoderRecipe": decoder_workload,
    "R2CBridge": bridge_workload,
    "PriorRecipe": prior_workload,
    "C2RAdapterModule": adapter_workload,
}


def _runtime(model: Settings) -> Runtime:
    return Runtime(**(model["runtime"] or {}) | {"compile": False})


def _images(data: Settings, count: int) -> Tensor:
    return torch.empty(count, 3, *reversed(data["size"]), dtype=torch.uint8, device="meta")


def _cells(data: Settings, cell: int) -> int:
    return (data["size"][0] // cell) * (data["size"][1] // cell)


def _latent_shape(wan: EmptyWan, data: Settings) -> list[int]:
    vae = wan.vae.config
    time = (data["num_frames"] - 1) // vae.scale_factor_temporal + 1
    return [vae.z_dim, time, *(side // vae.scale_factor_spatial for side in reversed(data["size"]))]


def _tokens(wan: EmptyWan, data: Settings) -> int:
    return torch.Size(_latent_shape(wan, data)[1:]).numel() // torch.Size(wan.expert.config.patch_size).numel()


def _denoise(wan: EmptyWan, model: Settings, data: Settings) -> None:
    expert, count = wan.expert, data["batch_size"]
    latents = torch.empty(count, *_latent_shape(wan, data), dtype=expert.dtype, device="meta")
    text = latents.new_empty(count, model["text_length"], expert.config.text_dim)
    expert(latents, torch.empty(count, device="meta"), text, return_dict=False)[0].float().mean().backward()


def _encoding(wan: EmptyWan, model: Settings, data: Settings) -> dict[str, Cost]:
    """The VAE takes a clip four frames at a time, so its first nine show what the rest will cost."""
    video = _images(data, data["batch_size"] * data["num_frames"]).float().unflatten(0, (data["batch_size"], -1))
    five, nine = (measure(lambda n=n: wan.vae.encode(video[:, :n].transpose(1, 2)), in_bf16=False) for n in (5, 9))  # type: ignore[misc]
    flops = five.flops + (nine.flops - five.flops) * (data["num_frames"] - 5) / 4
    words = torch.empty(1, model["text_length"], dtype=torch.long, device="meta")
    text = measure(lambda: wan.text_encoder(words), in_bf16=False)
    return {"vae": Cost(flops, nine.peak_bytes + video.nbytes), "text": text.repeated(data["batch_size"])}
