"""The nodes that add a c2r model to ComfyUI's own Wan, samplers and VAE."""

from dataclasses import dataclass

import torch
from comfy import model_management
from comfy.model_patcher import ModelPatcher
from comfy_api.latest import io
from torch import Tensor

import c2r

from . import inputs
from .patch import EXPERTS, ExpertControl, patched

MAX_WINDOWS = 2
"""ComfyUI's samplers make a clip in one piece. It may be so many times as long as the model's training clips."""
ENCODER_HEADROOM = 2 * 2**30
"""Bytes to free on the GPU for the encoder's activations and features."""

Model, Control = io.Custom("C2R_MODEL"), io.Custom("C2R_CONTROL")


@dataclass(frozen=True)
class EncodedVideo:
    """What a C2R_CONTROL link carries."""

    adapters: "c2r.C2RAdapters"
    features: Tensor
    num_frames: int
    """Of the input, before its last frame was held."""


class C2RLoadModel(io.ComfyNode):
    """Load a trained model's encoder and adapters. Its Wan is loaded by ComfyUI's own loaders."""

    @classmethod
    def define_schema(cls) -> io.Schema:
        name = io.String.Input("name", default="", tooltip="A folder in models/c2r, a path, or a hub id.")
        return io.Schema(
            node_id="C2RLoadModel",
            display_name="c2r Load Model",
            category=inputs.CATEGORY,
            description=cls.__doc__,
            inputs=[name, inputs.prior_input()],
            outputs=[Model.Output(display_name="c2r_model")],
        )

    @classmethod
    def fingerprint_inputs(cls, name: str, **_: object) -> str:
        return inputs.model_version(name)

    @classmethod
    def execute(cls, name: str, prior: str) -> io.NodeOutput:
        return io.NodeOutput(c2r.C2RAdapters.from_pretrained(inputs.find_model(name), inputs.find_prior(prior)))


class C2REncodeVideo(io.ComfyNode):
    """Turn coarse frames into control, and give an empty latent that fits it."""

    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="C2REncodeVideo",
            display_name="c2r Encode Video",
            category=inputs.CATEGORY,
            description=cls.__doc__,
            inputs=[Model.Input("c2r_model"), io.Image.Input("images"), *inputs.size_inputs()],
            outputs=[
                Control.Output(display_name="control"),
                io.Latent.Output(display_name="latent"),
                *(io.Int.Output(display_name=name) for name in ("width", "height", "length")),
            ],
        )

    @classmethod
    def execute(cls, c2r_model: "c2r.C2RAdapters", images: Tensor, width: int, height: int) -> io.NodeOutput:
        if len(images) > (limit := MAX_WINDOWS * c2r_model.clip.num_frames):
            raise c2r.UserError(
                f"There are {len(images)} frames, but the model was trained on {c2r_model.clip.num_frames}; give at "
                f"most {limit}, or use the c2r Generate node, which takes any length."
            )
        device = model_management.get_torch_device()
        model_management.free_memory(model_management.module_size(c2r_model.encoder) + ENCODER_HEADROOM, device)
        features = c2r_model.encode(inputs.to_frames(images), inputs.size_from(width, height), device)
        size, length = c2r_model.video_shape(features)
        shape = (1, c2r_model.shape.latent_channels, *c2r_model.shape.latent_grid(size, length))
        latent = {"samples": torch.zeros(shape, device=model_management.intermediate_device())}
        return io.NodeOutput(EncodedVideo(c2r_model, features, len(images)), latent, *size, length)


class C2RApplyControl(io.ComfyNode):
    """Make a Wan MODEL follow the coarse video. With two experts, apply it to each."""

    @classmethod
    def define_schema(cls) -> io.Schema:
        has_loras = "For a c2r model that was trained with LoRAs on its Wan: the MODEL has them."
        return io.Schema(
            node_id="C2RApplyControl",
            display_name="c2r Apply Control",
            category=inputs.CATEGORY,
            description=cls.__doc__,
            inputs=[
                io.Model.Input("model"),
                Control.Input("control"),
                io.Combo.Input("expert", options=["only", *EXPERTS], tooltip="Which expert the MODEL is."),
                io.Float.Input("strength", default=1.0, min=0.0, max=10.0, step=0.01, tooltip="1 is as trained."),
                *inputs.range_inputs(),
                io.Boolean.Input("has_loras", default=False, optional=True, advanced=True, tooltip=has_loras),
            ],
            outputs=[io.Model.Output()],
        )

    @classmethod
    def execute(
        cls,
        model: ModelPatcher,
        control: EncodedVideo,
        expert: str,
        strength: float,
        start_percent: float,
        end_percent: float,
        mask: Tensor | None = None,
        has_loras: bool = False,
    ) -> io.NodeOutput:
        adapters = control.adapters
        names = EXPERTS if adapters.shape.num_experts > 1 else ("only",)
        if expert not in names:
            raise c2r.UserError(f"The c2r model has {len(names)} expert(s); set `expert` to {' or '.join(names)}.")
        if start_percent >= end_percent:
            raise c2r.UserError(f"The range is {start_percent:g} to {end_percent:g}; give a start and a later end.")
        number = names.index(expert)
        loras = [f"{lora.source} at {lora.scale:g}" for lora in adapters.loras if number in lora.experts(len(names))]
        if loras and not has_loras:
            raise c2r.UserError(
                f"The c2r model was trained with {' and '.join(loras)}; load that onto the MODEL, and set `has_loras`."
            )
        if mask is not None:
            mask = inputs.checked_mask(mask, control.num_frames)[None, :, None]
        scale = c2r.ControlScale(strength, (start_percent, end_percent), mask)
        return io.NodeOutput(patched(model, ExpertControl(adapters, number, control.features, scale)))


class C2RSplitSigmas(io.ComfyNode):
    """Divide a schedule between two experts at the noise level where they met in training."""

    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="C2RSplitSigmas",
            display_name="c2r Split Sigmas",
            category=inputs.CATEGORY,
            description=cls.__doc__,
            inputs=[Model.Input("c2r_model"), io.Sigmas.Input("sigmas")],
            outputs=[
                io.Sigmas.Output(display_name="high_sigmas"),
                io.Sigmas.Output(display_name="low_sigmas"),
                io.Int.Output(display_name="step", tooltip="For end_at_step and start_at_step of KSampler (Advanced)."),
            ],
        )

    @classmethod
    def execute(cls, c2r_model: "c2r.C2RAdapters", sigmas: Tensor) -> io.NodeOutput:
        step = sum(c2r_model.expert_at(sigma) == 0 for sigma in sigmas[:-1].tolist())
        return io.NodeOutput(sigmas[: step + 1], sigmas[step:], step)
