"""The all-in-one node, in which c2r loads and runs the video model itself."""

import gc
from typing import Any

import numpy as np
import torch
from comfy import model_management
from comfy.utils import ProgressBar
from comfy_api.latest import io
from torch import Tensor

import c2r

from . import inputs

PRESETS = ("default", "paper", "cached", "fast", "lightning", "draft")
CONTROLS = ("default", "depth", "grey", "rgb")
PROGRESS_POINTS = 1000

_loaded: dict[tuple[Any, ...], "c2r.C2RPipeline"] = {}
"""At most one pipeline, under the arguments that loaded it. ComfyUI cannot unload it."""


class C2RGenerate(io.ComfyNode):
    """Coarse frames and a prompt in, as many photoreal frames out: `c2r generate`, for any model and any length."""

    @classmethod
    def define_schema(cls) -> io.Schema:
        model = "vace-1.3b, vace-14b, editto, a folder in models/c2r, a path, or a hub id."
        keep = "Saves loading the model for each run, but ComfyUI cannot use that memory meanwhile."
        return io.Schema(
            node_id="C2RGenerate",
            display_name="c2r Generate",
            category=inputs.CATEGORY,
            description=cls.__doc__,
            inputs=[
                io.Image.Input("images"),
                io.String.Input("name", default="vace-1.3b", tooltip=model),
                io.String.Input("prompt", multiline=True),
                io.String.Input("negative_prompt", multiline=True, tooltip="If empty, the model's."),
                io.Int.Input("seed", default=4321, min=0, max=2**64 - 1, control_after_generate=True),
                io.Combo.Input("preset", options=list(PRESETS)),
                io.Int.Input("steps", default=0, min=0, max=1000, tooltip="0 is the model's or the preset's."),
                io.Float.Input("cfg", default=0.0, min=0.0, max=100.0, step=0.1, tooltip="0 is the model's."),
                *inputs.size_inputs(),
                io.Float.Input("strength", default=-1.0, min=-1.0, max=10.0, step=0.01, tooltip="-1 is the model's."),
                *inputs.range_inputs(),
                io.Image.Input("reference", optional=True, tooltip="A picture whose look the video takes."),
                inputs.prior_input(),
                io.Boolean.Input("keep_loaded", default=False, advanced=True, tooltip=keep),
                io.Combo.Input("control", options=list(CONTROLS), tooltip="What a VACE model is shown of the input."),
            ],
            outputs=[io.Image.Output(display_name="images")],
        )

    @classmethod
    def fingerprint_inputs(cls, name: str, **_: object) -> str:
        return inputs.model_version(name)

    @classmethod
    def execute(
        cls, images: Tensor, name: str, prior: str, preset: str, prompt: str, keep_loaded: bool, **settings: Any
    ) -> io.NodeOutput:
        options, bar = _options(len(images), **settings), ProgressBar(PROGRESS_POINTS)

        def on_progress(share: float) -> None:
            model_management.throw_exception_if_processing_interrupted()
            bar.update_absolute(round(share * PROGRESS_POINTS))

        model_management.unload_all_models()
        try:
            pipeline = _pipeline(name, prior, preset, options["size"])
            frames = pipeline(inputs.to_frames(images), prompt, on_progress=on_progress, **options).frames
        finally:
            pipeline = None
            if not keep_loaded:
                _unload()
        return io.NodeOutput(torch.from_numpy(frames).float().div_(np.iinfo(frames.dtype).max))


def _options(
    num_frames: int,
    negative_prompt: str,
    seed: int,
    steps: int,
    cfg: float,
    width: int,
    height: int,
    strength: float,
    start_percent: float,
    end_percent: float,
    control: str,
    mask: Tensor | None = None,
    reference: Tensor | None = None,
) -> dict[str, Any]:
    """Translate the node's inputs to the pipeline's options."""
    if mask is not None:
        mask = inputs.checked_mask(mask, num_frames)[..., None].expand(-1, -1, -1, 3)
    return {
        "negative_prompt": negative_prompt or None,
        "seed": seed,
        "num_inference_steps": steps or None,
        "guidance_scale": cfg or None,
        "size": inputs.size_from(width, height),
        "strength": None if strength < 0 else strength,
        "control": control == "default" or control,
        "control_range": (start_percent, end_percent),
        "mask": None if mask is None else inputs.to_frames(mask),
        "reference": None if reference is None else inputs.to_frames(reference),
        "match_input": True,
        "bit_depth": 16,
        "record": False,
    }


def _pipeline(name: str, prior: str, preset: str, size: tuple[int, int] | None) -> "c2r.C2RPipeline":
    if (key := (inputs.find_model(name), inputs.model_version(name), prior, preset, size)) not in _loaded:
        _unload()
        device = model_management.get_torch_device()
        _loaded[key] = c2r.C2RPipeline.from_pretrained(
            key[0],
            inputs.find_prior(prior),
            device if device.type in ("cpu", "cuda") else None,
            preset=None if preset == "default" else preset,
            size=size,
        )
    return _loaded[key]


def _unload() -> None:
    _loaded.clear()
    gc.collect()
    model_management.soft_empty_cache()
