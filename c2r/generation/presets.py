"""The presets, and how one call samples, from the model's own settings, a preset and the call's options."""

import dataclasses
from typing import Any

from c2r.generation.options import GenerationOptions
from c2r.priors.sampling import Sampling
from c2r.runtime.speedups import Speedups


@dataclasses.dataclass(frozen=True)
class Preset:
    """A trade of quality for speed.

    Args:
        num_steps: For a model that is not distilled. With None, such a model is refused.
        distilled: Add the LoRAs of the prior's published few-step distillation, and take its steps.
        speedups: Each applies where the model and the hardware allow it.
    """

    num_steps: int | None
    distilled: bool = False
    speedups: Speedups = dataclasses.field(default_factory=Speedups)


PRESETS = {
    "paper": Preset(50),
    "cached": Preset(50, speedups=Speedups(compile=True, fp8_compute=True, step_cache=0.08)),
    "fast": Preset(12),
    "lightning": Preset(None, distilled=True),
    "draft": Preset(8, distilled=True, speedups=Speedups(compile=True, fp8_compute=True, tiny_decoder=True)),
}
MAX_LAST_SIGMA = 0.25
"""Wan 2.2's own 40 steps at shift 12 start their last at 0.235."""
MIN_SHIFT = 3.0
"""The lowest that Wan is published with. Less would leave too few steps for the layout."""


def preset_steps(defaults: Sampling, preset: str | None) -> int | None:
    """Return a preset's number of steps. A distilled model keeps its own."""
    return PRESETS[preset].num_steps if preset and defaults.sigmas is None else None


def choose_sampling(defaults: Sampling, preset: str | None, options: GenerationOptions) -> Sampling:
    """Apply a preset, and then one call's options, to a model's own sampling."""
    overrides: dict[str, Any] = {
        "num_inference_steps": options.num_inference_steps or preset_steps(defaults, preset),
        "guidance_scale": options.guidance_scale,
        "guidance_scale_2": options.guidance_scale,
        "negative_prompt": options.negative_prompt,
        "shift": options.shift,
    }
    return dataclasses.replace(defaults, **{name: value for name, value in overrides.items() if value is not None})


def fitted_shift(defaults: Sampling, prior_shift: float, num_steps: int) -> float:
    """Lower a model's shift where, with so few steps, the last one would have too much noise to remove.

    The last of n steps starts at noise level s / (s + n − 1) for shift s: 0.20 for 50 steps at shift 12, but 0.52 for
    12 steps. It may start at `MAX_LAST_SIGMA`, or as high as it does with the model's own steps.
    """
    shift = defaults.shift or prior_shift
    if num_steps == defaults.num_inference_steps:
        return shift
    default_odds = shift / (defaults.num_inference_steps - 1) if defaults.num_inference_steps > 1 else 0
    odds = max(default_odds, MAX_LAST_SIGMA / (1 - MAX_LAST_SIGMA))
    return min(shift, max(MIN_SHIFT, odds * (num_steps - 1)))
