"""What each LightningModule holds, and what one device's batch costs it."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

from c2r.metrics.perceptual import Perceptual
from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.bridge import Coarsener
from c2r.models.control import apply_control, attach_loras
from c2r.models.encoder import FRAMES_PER_PASS, EncoderSpec
from c2r.models.layers import ContextShape
from c2r.models.stills import StillSettings
from c2r.planning.meter import Cost, measure
from c2r.planning.networks import Networks, Settings
from c2r.priors.base import Prior
from c2r.priors.stills import Stills
from c2r.runtime.blocks import blocks_of
from c2r.runtime.settings import Runtime
from c2r.training.bridge import BridgeLoss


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


def adapter_workload(networks: Networks, model: Settings, data: Settings) -> Workload:
    """`C2RAdapterModule`."""
    runtime = _runtime(model)
    prior = networks.prior(model["prior"], torch.float32 if runtime.wan_dtype == "float32" else torch.bfloat16)
    if model["bridge"]:
        encoder, decoder, bridge = networks.bridge(model["bridge"])
        coarsen = partial(Coarsener(bridge, decoder, data["size"]), look=bridge.looks[0])
        bridge_networks: list[nn.Module] = [decoder, bridge]
    else:
        encoder, bridge_networks = networks.encoder(EncoderSpec(**model["encoder"])).requires_grad_(False), []
    experts = [prior.experts[0]] * (1 if model["expert"] else prior.shape.num_experts)
    with torch.device("meta"):
        shape = AdapterWidths(**model["widths"]), model["num_reinjections"], ContextShape.described(model["context"])
        settings = model["stills"] and StillSettings(**model["stills"])
        adapters = Adapters(range(len(experts)), encoder.dim, prior.shape, *shape, settings)
        grid = [side // encoder.spec.cell for side in reversed(data["size"])]
        control = torch.empty(data["batch_size"], data["num_frames"], *grid, encoder.dim)
    attach_loras(prior, adapters)
    if model["loras"] or model["distilled"]:
        networks.assumptions.append("The prior's LoRAs are left out; they add their files' size to the memory.")
    num_places = settings.num_places if settings else 0
    # A last frame is given within a whole clip. It changes no shape, so only the encoding of that clip is counted.
    encodes_twice = "last" in prior.shape.known_frames
    stills, known = _stills(data, num_places), _stills(data, 0 if encodes_twice else len(prior.shape.known_frames))
    runtime.apply(adapters["0"].children(), experts=experts[:1])
    costs: dict[str, Cost] = {}
    with ExitStack() as hooks:
        conditioning = apply_control(prior, adapters, control, None, stills, known)
        encoding = measure(lambda: hooks.enter_context(conditioning), in_bf16=False)  # the VAE encodes the stills
        costs["denoiser"] = measure(partial(denoise, prior, model, data))
    if stills or known:
        costs["stills"] = encoding
    if encodes_twice:
        costs["known frames"] = encoding_costs(prior, model, data)["vae"]
    video = _images(data, data["batch_size"] * data["num_frames"])
    frames, is_bridged = video[: data["num_frames"]][:FRAMES_PER_PASS], bridge_networks and not data["cached"]
    if data["cached"] != "features":
        cost = measure(lambda: encoder.control_features(coarsen(frames) if is_bridged else frames))
        costs["controls"] = cost.repeated(len(video) / len(frames))
    if not data["cached"]:
        costs |= encoding_costs(prior, model, data)
    unused = [prior.text_encoder, *bridge_networks[1:]]  # when training from a cache
    return Workload(
        [adapters],
        [*experts, prior.vae, prior.text_encoder, encoder, *bridge_networks],
        prior.shape.num_tokens(data["size"], data["num_frames"]) + num_places * prior.shape.num_tokens(data["size"], 1),
        costs,
        2 * video.nbytes + control.nbytes,
        offloaded=[prior.text_encoder] * runtime.offload_text_encoder + unused * bool(data["cached"]),
        denoisers=experts,
    )


def _runtime(model: Settings) -> Runtime:
    return Runtime(**(model["runtime"] or {}) | {"compile": False})


def _images(data: Settings, count: int) -> Tensor:
    return torch.empty(count, 3, *reversed(data["size"]), dtype=torch.uint8, device="meta")


def _stills(data: Settings, count: int) -> Stills | None:
    if not count:
        return None
    images = _images(data, data["batch_size"] * count).unflatten(0, (-1, count))
    return Stills(images, images.new_empty(images.shape[:2], dtype=torch.long))


def _cells(data: Settings, cell: int) -> int:
    return (data["size"][0] // cell) * (data["size"][1] // cell)


def denoise(prior: Prior, model: Settings, data: Settings) -> None:
    """Run one expert forward and backward on a device's batch."""
    shape, count, grid = prior.shape, data["batch_size"], prior.shape.latent_grid(data["size"], data["num_frames"])
    latents = torch.empty(count, shape.latent_channels, *grid, device="meta")
    text = latents.new_empty(count, model["text_length"], shape.text_width)
    prior.velocity(0, latents, latents.new_empty(count), text).mean().backward()


def encoding_costs(prior: Prior, model: Settings, data: Settings) -> dict[str, Cost]:
    """A causal VAE takes a clip one latent frame at a time, so the first three show what the rest will cost."""
    video = _images(data, data["batch_size"] * data["num_frames"]).unflatten(0, (data["batch_size"], -1))
    stride = prior.shape.frames_per_latent
    two, three = (measure(partial(prior.encode_video, video[:, : 1 + n * stride]), in_bf16=False) for n in (1, 2))
    flops = two.flops + (three.flops - two.flops) * ((data["num_frames"] - 1) / stride - 1)
    tokens = torch.empty(1, model["text_length"], dtype=torch.long, device="meta")
    text = measure(partial(prior.text_encoder, tokens), in_bf16=False)
    return {"vae": Cost(flops, three.peak_bytes + 4 * video.nbytes), "text": text.repeated(data["batch_size"])}
