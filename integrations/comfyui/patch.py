"""Join a c2r adapter to ComfyUI's own Wan: a patch on the first block's input, and a wrapper around each step."""

import math
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

from comfy.ldm.wan.model import WanModel
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import WrappersMP
from torch import Tensor

import c2r

EXPERTS = ("high_noise", "low_noise")
SCHEDULE_POINTS = 1000
"""ComfyUI's flow models have so many noise levels."""


def patched(model: ModelPatcher, control: "ExpertControl") -> ModelPatcher:
    """Return a clone of `model` that follows the control. No weight is changed, so LoRAs and quantisation hold."""
    _require_same_prior(model, control.adapters)
    model = model.clone()
    earlier = model.model_options["transformer_options"].get("patches_replace", {}).get("dit", {})
    for block in control.adapters.blocks:
        patch = BlockPatch(control, block, earlier.get(("double_block", block)))
        model.set_model_patch_replace(patch, "dit", "double_block", block)
    model.add_wrapper(WrappersMP.PREDICT_NOISE, control.around_step)
    return model


def _require_same_prior(model: ModelPatcher, adapters: "c2r.C2RAdapters") -> None:
    """Compare shapes only, since quantised weights and fine-tunes are welcome."""
    wan, shape = model.model.diffusion_model, adapters.shape
    fix = f"load {adapters.prior_name} in ComfyUI's format, or use the c2r Generate node"
    if type(wan) is not WanModel:
        raise c2r.UserError(f"The MODEL is a {type(wan).__name__}, and no plain Wan; {fix}.")
    latents = model.get_model_object("latent_format")
    for name, (found, trained) in {
        "width": (wan.dim, shape.width),
        "number of blocks": (wan.num_layers, shape.num_blocks),
        "number of latent channels": (wan.out_dim, shape.latent_channels),
        "latent size in pixels": (latents.spacial_downscale_ratio, shape.pixels_per_latent),
        "kind": ("I2V" if wan.in_dim > wan.out_dim else "T2V", "I2V" if "last" in shape.known_frames else "T2V"),
    }.items():
        if found != trained:
            raise c2r.UserError(f"The MODEL's {name} is {found}, but the c2r model was trained on {trained}; {fix}.")


class ExpertControl:
    """One expert's control. It takes memory on the model's device only while a sampler runs."""

    def __init__(self, adapters: "c2r.C2RAdapters", expert: int, features: Tensor, scale: "c2r.ControlScale") -> None:
        self.adapters, self.expert, self.features, self.scale = adapters, expert, features, scale
        self.progress = 0.0
        self.on_device: dict[Any, Callable[..., Tensor]] = {}
        self.blocks_seen: set[int] = set()

    def around_step(self, predict: Any, x: Tensor, sigma: Tensor, options: dict[str, Any], seed: int | None) -> Tensor:
        """Wrap the guider's prediction, which may take one pass of the model or several."""
        self._require_fit(x, options["transformer_options"]["sample_sigmas"])
        self.progress = _progress(predict.class_obj.model_patcher.get_model_object("model_sampling"), float(sigma[0]))
        prediction = predict(x, sigma, options, seed)
        if lost := set(self.adapters.blocks) - self.blocks_seen:
            raise c2r.UserError(f"A later node replaced c2r's patch on block {min(lost)}; apply the control after it.")
        return prediction

    def _require_fit(self, latents: Tensor, sigmas: Tensor) -> None:
        size, num_frames = self.adapters.video_shape(self.features)
        if latents.shape[2:] != self.adapters.shape.latent_grid(size, num_frames):
            raise c2r.UserError(
                f"The latent does not fit the control, which is {size[0]}×{size[1]} with {num_frames} frames; take the "
                "latent, or its width, height and length, from c2r Encode Video."
            )
        if outside := [sigma for sigma in sigmas[:-1].tolist() if self.adapters.expert_at(sigma) != self.expert]:
            raise c2r.UserError(
                f"The {EXPERTS[self.expert]} adapter would take a step from noise level {outside[0]:.3f}, but the "
                f"experts meet at {self.adapters.boundary}; divide the steps with c2r Split Sigmas."
            )

    def before_block(self, block: int, tokens: Tensor, options: dict[str, Any]) -> Tensor:
        """Return the block's controlled input."""
        grid = options["grid_sizes"]
        if tokens.shape[1] != math.prod(grid) or "context_window" in options:
            raise c2r.UserError("c2r's patch works with neither reference latents nor context windows; remove them.")
        if tokens.device not in self.on_device:
            self.on_device[tokens.device] = self.adapters.control(self.expert, self.features, self.scale, tokens.device)
        self.blocks_seen.add(block)
        return self.on_device[tokens.device](block, tokens, grid, self.progress)

    def reset(self) -> None:
        """End a sampler's run."""
        self.on_device.clear()
        self.blocks_seen.clear()


def _progress(sampling: Any, sigma: float) -> float:
    """Invert `percent_to_sigma`. A sampler sees only its own expert's steps, so they cannot be counted."""
    shares = [point / SCHEDULE_POINTS for point in range(1, SCHEDULE_POINTS)]
    rounding = 1e-6  # the samplers' noise levels are in fp32
    return bisect_left(shares, True, key=lambda s: sampling.percent_to_sigma(s) < sigma - rounding) / SCHEDULE_POINTS


class BlockPatch:
    """ComfyUI keeps one patch for each block, so this one passes every call on to the patch that it displaced."""

    def __init__(self, control: ExpertControl, block: int, earlier: Any) -> None:
        self.control, self.block, self.earlier = control, block, earlier

    def __call__(self, inputs: dict[str, Any], extra: dict[str, Any]) -> dict[str, Tensor]:
        inputs = inputs | {"img": self.control.before_block(self.block, inputs["img"], inputs["transformer_options"])}
        return extra["original_block"](inputs) if self.earlier is None else self.earlier(inputs, extra)

    def to(self, device_or_dtype: Any) -> "BlockPatch":
        if hasattr(self.earlier, "to"):
            self.earlier = self.earlier.to(device_or_dtype)
        return self

    def models(self) -> list[ModelPatcher]:
        return self.earlier.models() if hasattr(self.earlier, "models") else []

    def cleanup(self) -> None:
        self.control.reset()
        if hasattr(self.earlier, "cleanup"):
            self.earlier.cleanup()
