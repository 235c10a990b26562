"""The GPU rows: the paper's networks at their true sizes."""

from pathlib import Path
from unittest.mock import patch

import torch
from torch.utils.checkpoint import noop_context_fn

from benchmarks.speed import networks
from benchmarks.speed.overhead import denoising
from benchmarks.speed.race import Race, psnr, require
from c2r.files import shipped
from c2r.models.adapters import AdapterWidths
from c2r.models.control import apply_control
from c2r.models.controlled import ClipShape, ControlledModel
from c2r.planning.plan import make_plan
from c2r.runtime.attention import KeptAttention
from c2r.runtime.blocks import blocks_of
from c2r.runtime.precision import best_device, device_precision
from c2r.runtime.settings import Runtime
from c2r.training.flow import RectifiedFlow
from c2r.training.launch.launcher import read_settings
from c2r.training.optimizer import Optimization

A14B, WIDTHS = "Wan-AI/Wan2.2-T2V-A14B-Diffusers", AdapterWidths(10240, 2560)
CLIPS = {"480p": ClipShape((832, 480), 81, 16), "720p": ClipShape((1280, 720), 81, 16)}
MAX_BYTES = 80e9

compile = False
"""`--compile` sets it."""


def gpu_bridge(_scratch: Path, _demo: Path) -> Race:
    """Real frames to pseudo-coarse ones at 720p, beside one frame at a time."""
    clip = CLIPS["720p"]
    coarsener = networks.coarsener(clip.size)
    Runtime(compile=compile).apply([], [*blocks_of(coarsener.bridge.backbone), *blocks_of(coarsener.decoder)])
    video = torch.randint(256, (clip.num_frames, 3, *clip.size[::-1]), dtype=torch.uint8, device=best_device())

    def agree(ours: torch.Tensor, expected: torch.Tensor) -> str:
        alike = psnr(ours.cpu().numpy(), expected.cpu().numpy())
        return require(alike > 30, f"alike to {alike:.1f} dB")

    return Race(
        lambda: coarsener(video, "look"),
        lambda: torch.cat([coarsener(frame, "look") for frame in video.split(1)]),
        agree,
        figures=lambda seconds: {"fps": round(len(video) / seconds, 1)},
    )


def gpu_forward(_scratch: Path, _demo: Path) -> Race:
    """Two steps of one pass each at 832×480×81, beside the stock pipeline."""
    race = denoising(_wan("480p", Runtime(compile=compile)), num_steps=2, rounds=2)
    race.figures = lambda seconds: {"seconds_a_pass": round(seconds / 2, 2)}
    return race


def gpu_step_480p(_scratch: Path, _demo: Path) -> Race:
    """One expert's training step, beside recomputing every block whole."""
    return _step("480p", Runtime(activation_checkpointing=True, compile=compile), rounds=2)


def gpu_step_720p(_scratch: Path, _demo: Path) -> Race:
    """The same, as configs/overlays/80gb.yaml runs it."""
    return _step("720p", Runtime(offload_activations=True, compile=compile), rounds=1)


def _wan(size: str, runtime: Runtime) -> ControlledModel:
    model = networks.controlled_wan(A14B, WIDTHS, CLIPS[size])
    runtime.apply(model.adapters["0"].children(), experts=model.prior.experts.values())
    return model


def _step(size: str, runtime: Runtime, rounds: int) -> Race:
    if torch.cuda.is_available():
        torch.cuda.set_per_process_memory_fraction(min(1.0, MAX_BYTES / torch.cuda.mem_get_info()[1]))
        torch.cuda.reset_peak_memory_stats()
    model, clip = _wan(size, runtime), CLIPS[size]
    (control, text), flow = networks.inputs(model), RectifiedFlow(model.prior, shift=12)
    latents = control.new_empty(1, 16, clip.num_frames // 4 + 1, clip.size[1] // 8, clip.size[0] // 8).normal_()
    optimizer = Optimization(learning_rate=0).build(model.adapters.parameters())  # so that all steps are alike

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        with device_precision(latents.device), apply_control(model.prior, model.adapters, control):
            loss = flow.losses(latents, text, [0], 0)["loss"]
        loss.backward()
        optimizer.step()
        return model.adapters["0"].fusion.out.weight.grad

    def baseline() -> torch.Tensor:
        with patch.object(KeptAttention, "contexts", lambda *_: noop_context_fn):
            return step()

    def agree(ours: torch.Tensor, expected: torch.Tensor) -> str:
        apart = (ours - expected).norm() / expected.norm()
        return require(apart < 0.02, f"gradients alike to {apart:.2%}")

    def figures(seconds: float) -> dict:
        """The rate counts a step's FLOPs as `c2r plan` does, with every block recomputed."""
        options = [f"--data.size={list(clip.size)}", f"--data.num_frames={clip.num_frames}"]
        plan = make_plan(read_settings([f"--config={shipped('configs/adapter/paper.yaml')}", *options]), 1)
        flops = plan["estimates"]["flops_by_part"]["denoiser"] / plan["global_batch_size"]
        found = {"tflops": float(f"{flops / seconds / 1e12:.4g}"), "device": "cpu"}
        if torch.cuda.is_available():
            found |= {"device": torch.cuda.get_device_name(), "gb": round(torch.cuda.max_memory_reserved() / 1e9, 1)}
        return found

    return Race(step, baseline, agree, rounds, figures)
