"""A fresh scheduler for each call of a stock Wan pipeline: the model's own, or that of a few-step distillation."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from torch import Tensor

from c2r.priors.sampling import Sampling


class FewStepScheduler(FlowMatchEulerDiscreteScheduler):
    """Euler steps from given noise levels. Wan's pipelines pass a scheduler neither levels nor a generator."""

    levels: list[float]
    generator: torch.Generator | list[torch.Generator]

    def set_timesteps(self, num_inference_steps: int, device: torch.device | None = None) -> None:
        """Another number of steps than there are levels is spread along the same curve."""
        places = np.arange(num_inference_steps) * len(self.levels) / num_inference_steps
        super().set_timesteps(sigmas=np.interp(places, range(len(self.levels) + 1), [*self.levels, 0]), device=device)

    def step(self, *arguments: Any, **options: Any) -> Any:
        return super().step(*arguments, **options, generator=self.generator)


def _shift_key(saved: Any) -> str:
    return "flow_shift" if "flow_shift" in saved.config else "shift"  # UniPC's, or Euler's


def saved_shift(saved: Any) -> float:
    """Return the shift that a scheduler was saved with."""
    return saved.config[_shift_key(saved)]


def fresh_scheduler(saved: Any, sampling: Sampling, generator: torch.Generator | list[torch.Generator]) -> Any:
    """Build the scheduler that `sampling` describes, given the one that the model was saved with."""
    shift = sampling.shift or saved_shift(saved)
    if sampling.sigmas is None:
        return saved.from_config(saved.config, **{_shift_key(saved): shift})
    scheduler = FewStepScheduler(shift=shift, stochastic_sampling=sampling.renoise)
    scheduler.levels, scheduler.generator = sampling.sigmas, generator
    return scheduler


def start_at(scheduler: Any, first_step: int) -> Any:
    """Make a scheduler leave out its first steps, whenever a pipeline sets them."""
    set_timesteps = scheduler.set_timesteps

    def set_later_timesteps(*arguments: Any, **options: Any) -> None:
        set_timesteps(*arguments, **options)
        scheduler.timesteps, scheduler.sigmas = scheduler.timesteps[first_step:], scheduler.sigmas[first_step:]
        scheduler.set_begin_index(0)  # it would look the step up by its timestep, which repeats at a high shift

    scheduler.set_timesteps = set_later_timesteps
    return scheduler


def watch_estimates(scheduler: Any, on_estimate: Callable[[Tensor], None]) -> None:
    """Before each step, pass on the clean latents that the guided velocity points to."""
    step = scheduler.step

    def watched(velocity: Tensor, timestep: Tensor, latents: Tensor, **options: Any) -> Any:
        on_estimate(latents - velocity * (timestep / scheduler.config.num_train_timesteps))
        return step(velocity, timestep, latents, **options)

    scheduler.step = watched
