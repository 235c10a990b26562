"""The GPU rows for one network each, at true size. On CUDA they run compiled."""

from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.speed import networks
from benchmarks.speed.overhead import denoising
from benchmarks.speed.race import Race, psnr, require
from c2r.generation.load_options import speed_up
from c2r.models.adapters import AdapterWidths
from c2r.models.control import apply_control
from c2r.models.controlled import ClipShape, ControlledModel
from c2r.priors.wan.prior import WanPrior
from c2r.runtime.blocks import blocks_of
from c2r.runtime.fp8 import why_no_fp8
from c2r.runtime.precision import best_device, device_precision
from c2r.runtime.settings import Runtime
from c2r.runtime.speedups import Speedups
from c2r.training.flow import RectifiedFlow
from c2r.training.optimizer import Optimization

A14B, WIDTHS = "Wan-AI/Wan2.2-T2V-A14B-Diffusers", AdapterWidths(10240, 2560)
CLIPS = {"480p": ClipShape((832, 480), 81, 16), "720p": ClipShape((1280, 720), 81, 16)}
MAX_BYTES = 80e9


def gpu_bridge(_scratch: Path, _demo: Path) -> Race:
    """Real frames to pseudo-coarse ones at 720p, beside the same networks uncompiled and one frame at a time."""
    clip, device = CLIPS["720p"], best_device()
    ours, plain = (networks.coarsener(clip.size) for _ in range(2))
    plain.load_state_dict(ours.state_dict())
    Runtime(compile=device.type == "cuda").apply([*blocks_of(ours.bridge.backbone), *blocks_of(ours.decoder)])
    video = torch.randint(256, (clip.num_frames, 3, *clip.size[::-1]), dtype=torch.uint8, device=device)

    def agree(ours: torch.Tensor, expected: torch.Tensor) -> str:
        alike = psnr(ours.cpu().numpy(), expected.cpu().numpy())
        return require(alike > 30, f"alike to {alike:.1f} dB")

    return Race(
        lambda: ours(video, "look"),
        lambda: torch.cat([plain(frame, "look") for frame in video.split(1)]),
        agree,
        rounds=2,
        figures=lambda seconds: {"fps": round(len(video) / seconds, 1)},
    )


def gpu_forward(_scratch: Path, _demo: Path) -> Race:
    """One pass of A14B with control at 832×480×81, beside the stock pipeline."""
    return _forward(fp8_compute=False, tolerance=3)


def gpu_forward_fp8(_scratch: Path, _demo: Path) -> Race:
    """The same with FP8 arithmetic."""
    return _forward(fp8_compute=True, tolerance=10)


def _forward(fp8_compute: bool, tolerance: float) -> Race:
    stock = networks.stock_wan(A14B)
    model = networks.controlled_wan(stock, WIDTHS, CLIPS["480p"])
    arithmetic = accelerate(model, fp8_compute)
    return replace(denoising(model, stock, num_steps=1, rounds=2, tolerance=tolerance), figures=lambda _: arithmetic)


def accelerate(model: ControlledModel, fp8_compute: bool | None) -> dict[str, str]:
    """Apply what `--compile` would on this device, and return a figure that says which arithmetic that gave."""
    device = model.prior.device
    speedups = Speedups(compile=device.type == "cuda", fp8_compute=fp8_compute and not why_no_fp8(device))
    speed_up(model.prior, model.encoder, speedups, device, device)
    return {"arithmetic": "fp8" if speedups.fp8_compute else str(model.prior.experts[0].proj_out.weight.dtype)}


def gpu_step_480p(_scratch: Path, _demo: Path) -> Race:
    """One expert's training step within 80 GB, beside diffusers' own gradient checkpointing."""
    device, clip, stock = best_device(), CLIPS["480p"], networks.stock_wan(A14B)
    model = networks.controlled_wan(stock, WIDTHS, clip)
    depth = model.prior.shape.num_blocks
    runtime = Runtime(activation_checkpointing=True, compile=device.type == "cuda", kept_attention=depth)
    runtime.apply(model.adapters["0"].children(), experts=model.prior.experts.values())
    stock.transformer.enable_gradient_checkpointing()
    plain = WanPrior(stock, model.prior.shape, model.prior.text_length)
    control, text = networks.inputs(model)
    latents = control.new_empty(1, 16, *plain.shape.latent_grid(clip.size, clip.num_frames)).normal_()
    optimizer = Optimization(learning_rate=0).build(model.adapters.parameters())  # so that all steps are alike
    peaks = {}

    def step(prior: WanPrior) -> torch.Tensor:
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
        optimizer.zero_grad()
        with device_precision(device), apply_control(prior, model.adapters, control):
            loss = RectifiedFlow(prior, shift=12).losses(latents, text, [0], 0)["loss"]
        loss.backward()
        optimizer.step()
        peaks[prior] = torch.cuda.max_memory_allocated() if device.type == "cuda" else 0
        return model.adapters["0"].fusion.out.weight.grad

    def agree(ours: torch.Tensor, expected: torch.Tensor) -> str:
        apart = (ours - expected).norm() / expected.norm()
        return require(apart < 0.05 and peaks[model.prior] < MAX_BYTES, f"gradients alike to {apart:.2%}")

    def figures(seconds: float) -> dict:
        executed, recomputed = _step_flops(model)
        return {
            "executed_tflops": float(f"{executed / seconds / 1e12:.4g}"),
            "tflops": float(f"{recomputed / seconds / 1e12:.4g}"),
            "device": torch.cuda.get_device_name() if device.type == "cuda" else "cpu",
            "gb": round(peaks[model.prior] / 1e9, 1),
        }

    return Race(lambda: step(model.prior), lambda: step(plain), agree, 1, figures)


def _step_flops(model: ControlledModel) -> tuple[float, float]:
    """Count the blocks' FLOPs with self-attention kept, and with it recomputed, as `c2r plan` counts them.

    A frozen linear layer runs three times: forward, again, and for its input's gradient. Attention's backward pass
    is 2.5 forward ones.
    """
    shape = model.prior.shape
    tokens = shape.num_tokens(model.clip.size, model.clip.num_frames)
    linear = 2 * tokens * shape.width * (6 * shape.width + 2 * shape.ffn_width)
    attention, to_text = (4 * tokens * keys * shape.width for keys in (tokens, model.prior.text_length))
    executed = 3 * linear + 3.5 * attention + 4.5 * to_text
    return shape.num_blocks * executed, shape.num_blocks * (executed + attention)
