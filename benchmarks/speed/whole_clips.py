"""The GPU rows from file to file, with the model loaded, beside the stock pipeline's steps and decoding alone."""

import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

from benchmarks.speed import accelerated, networks
from benchmarks.speed.race import Race, now, require
from c2r import C2RPipeline
from c2r.generation.options import SEED
from c2r.generation.presets import PRESETS
from c2r.media.reader import probe
from c2r.media.writer import write_video
from c2r.models.adapters import AdapterWidths
from c2r.priors.sampling import Sampling
from c2r.priors.wan.distillations import DISTILLATIONS
from c2r.priors.wan.empty import PUBLISHED
from c2r.priors.wan.schedulers import fresh_scheduler
from c2r.priors.wan.tiny_decoder import TinyDecoder
from c2r.runtime.precision import frozen_dtype
from tests import tiny

TI2V_5B, WIDTHS_5B = "Wan-AI/Wan2.2-TI2V-5B-Diffusers", AdapterWidths(4096, 1536, fold=2)
TIMED_BLOCKS = 2


def gpu_draft(scratch: Path, _demo: Path) -> Race:
    """`--preset draft` on TI2V-5B."""
    sampling = DISTILLATIONS["TI2V-5B"].sampling
    return _whole_clip(scratch, TI2V_5B, WIDTHS_5B, "draft", sampling, rounds=3)


def gpu_four_steps(scratch: Path, _demo: Path) -> Race:
    """`--preset draft` on A14B. One expert takes all the steps, which costs the same as two."""
    sampling = DISTILLATIONS["T2V-A14B"].sampling
    return _whole_clip(scratch, accelerated.A14B, accelerated.WIDTHS, "draft", sampling, rounds=1)


def gpu_fast(scratch: Path, _demo: Path) -> Race:
    """`--preset fast` on A14B: 12 guided steps. Two blocks are timed, and scaled to the true depth."""
    sampling = Sampling(PRESETS["fast"].num_steps, 4.0, shift=3.0)
    return _whole_clip(scratch, accelerated.A14B, accelerated.WIDTHS, "fast", sampling, 1, TIMED_BLOCKS)


def _whole_clip(
    scratch: Path,
    name: str,
    widths: AdapterWidths,
    preset: str,
    sampling: Sampling,
    rounds: int,
    depth: int | None = None,
) -> Race:
    """The adapters add zeros, so both sides must reach about the same latents."""
    clip, speedups = accelerated.CLIPS["480p"], PRESETS[preset].speedups
    stock = networks.stock_wan(name, depth, whole=True)
    model = networks.controlled_wan(stock, widths, clip)
    model.sampling, prior, scheduler = sampling, model.prior, stock.scheduler
    arithmetic = accelerated.accelerate(model, speedups.fp8_compute)
    if speedups.tiny_decoder:
        decoder = TinyDecoder(prior.shape.latent_channels, prior.shape.pixels_per_latent)
        prior.codec.tiny_decoder = decoder.to(prior.device, frozen_dtype(prior.device))
    pipeline, source, output = C2RPipeline(model, preset), scratch / "work/coarse.mp4", scratch / "work/out.mp4"
    write_video(source, tiny.filmed("astronaut", clip.num_frames, clip.size), clip.fps)
    latents, decode, takes = {}, prior.codec.decode, itertools.count()

    def keep_and_decode(clean: torch.Tensor) -> torch.Tensor:
        latents["ours"] = clean
        return decode(clean)

    prior.codec.decode = keep_and_decode

    def ours() -> Path:
        pipeline.lazily(source, "a room" + " " * next(takes)).save(output)  # a new prompt, so it is encoded
        return output

    def baseline() -> Any:
        generator = torch.Generator().manual_seed(SEED)
        stock.scheduler = fresh_scheduler(scheduler, sampling, generator)
        return stock(
            "a room",
            width=clip.size[0],
            height=clip.size[1],
            num_frames=clip.num_frames,
            num_inference_steps=sampling.num_inference_steps,
            guidance_scale=sampling.guidance_scale,
            generator=generator,
            callback_on_step_end=lambda _pipeline, _step, _time, state: latents.update(stock=state["latents"]) or {},
            output_type="pt",
        ).frames

    def agree(written: Path, _frames: Any) -> str:
        apart = (latents["ours"].float() - latents["stock"]).norm() / latents["stock"].float().norm()
        return require(apart < 0.2 and probe(written).count == clip.num_frames, f"latents alike to {apart:.1%}")

    def figures(seconds: float) -> dict[str, Any]:
        vae = "tiny" if speedups.tiny_decoder else str(prior.vae.dtype).removeprefix("torch.")
        return {"fps": round(clip.num_frames / seconds, 1), "decoder": vae} | arithmetic

    race = Race(ours, baseline, agree, rounds, figures)
    if depth:
        race.scaled = _missing_blocks([stock.transformer, prior.experts[0]], PUBLISHED[name].expert["num_layers"])
    return race


def _missing_blocks(experts: Iterable[Any], true_depth: int) -> Callable[[], float]:
    """Time the experts' blocks. The function returns what the missing ones would have added since its last call."""
    marks: list[float] = []
    for expert in experts:
        expert.blocks[0].register_forward_pre_hook(lambda *_: marks.append(-now()))
        expert.blocks[-1].register_forward_hook(lambda *_: marks.append(now()))
        factor = true_depth / len(expert.blocks) - 1

    def seconds() -> float:
        total = sum(marks)
        marks.clear()
        return factor * total

    return seconds
