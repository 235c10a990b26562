"""Adaptive projected guidance (APG), inside Wan's stock loop.

The loop computes u + s (c − u) from two passes. APG wants c + (s − 1) d, where d is the running difference of the two
clean estimates, less its part along the conditional one. Handing the loop c − d in place of u gives just that.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor

EPSILON = 1e-6


@contextmanager
def projected_guidance(experts: Iterable[Any], scheduler: Any, momentum: float) -> Iterator[None]:
    """Use it around one guided call of `WanPipeline`, whose passes alternate: the prompt, then the negative."""
    waiting: list[Tensor] = []
    running: Tensor | float = 0.0

    def after_pass(_: Any, _arguments: Any, given: dict[str, Any], output: tuple[Tensor]) -> tuple[Tensor]:
        nonlocal running
        if not waiting:
            waiting.append(output[0].double())
            return (output[0].float(),)  # so that the loop's own sum is not rounded to bf16
        conditional, sigma = waiting.pop(), float(scheduler.sigmas[scheduler.step_index or 0])
        clean = given["hidden_states"].double() - sigma * conditional
        running = sigma * (output[0].double() - conditional) + momentum * running
        axes = tuple(range(1, clean.ndim))
        unit = clean / clean.square().sum(axes, keepdim=True).sqrt().clamp(min=EPSILON)
        across = running - (running * unit).sum(axes, keepdim=True) * unit
        return ((conditional + across / sigma).float(),)

    with ExitStack() as hooks:
        for expert in experts:
            hooks.enter_context(expert.register_forward_hook(after_pass, with_kwargs=True))
        yield
