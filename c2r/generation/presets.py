"""Decide how one call samples, from the model's own settings, a preset and the call's options."""

import dataclasses
from typing import Any

from c2r.generation.options import GenerationOptions
from c2r.priors.sampling import Sampling

STEPS = {"paper": 50, "fast": 12}
MAX_LAST_SIGMA = 0.25
"""Wan 2.2's own 40 steps at shift 12 start their last at 0.235."""
MIN_SHIFT = 3.0
"""The lowest that Wan is published with. Less would leave too few steps for the layout."""


def choose_sampling(defaults: Sampling, preset: str | None, options: GenerationOptions) -> Sampling:
    """Apply a preset, and then one call's options, to a model's own sampling."""
    overrides: dict[str, Any] = {
        "num_inference_steps": options.num_inference_steps or STEPS.get(preset or ""),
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
