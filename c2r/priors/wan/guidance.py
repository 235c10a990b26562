"""Adaptive projected guidance (APG), by diffusers' formula, inside `WanPipeline`, which takes no guider.

The loop computes u + s (c − u) from two passes. APG wants c + (s − 1) d, where d is the running difference of the two
clean estimates, less its part along the conditional one. Handing the loop c − d in place of u gives just that.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from diffusers.guiders.adaptive_projected_guidance import MomentumBuffer, normalized_guidance
from torch import Tensor


@contextmanager
def projected_guidance(experts: Iterable[Any], scheduler: Any, momentum: float) -> Iterator[None]:
    """Use it around one guided call of `WanPipeline`, whose passes alternate: the prompt, then the negative."""
    pending: list[Tensor] = []
    buffer = MomentumBuffer(momentum)

    def after_pass(_: Any, _arguments: Any, inputs: dict[str, Any], output: tuple[Tensor]) -> tuple[Tensor]:
        pending.append(output[0].double())
        if len(pending) == 1:
            return (output[0].float(),)  # so that the loop's own sum is not rounded to bf16
        conditional, sigma = pending[0], float(scheduler.sigmas[scheduler.step_index or 0])
        x_t = inputs["hidden_states"][:, : conditional.shape[1], : conditional.shape[2]]  # without any stills
        clean, negative = (x_t.double() - sigma * pending.pop(0) for _ in range(2))
        guided = normalized_guidance(clean, negative, 1.0, buffer, eta=0.0, use_original_formulation=True)
        return ((conditional + (guided - clean) / sigma).float(),)

    with ExitStack() as hooks:
        for expert in experts:
            hooks.enter_context(expert.register_forward_hook(after_pass, with_kwargs=True))
        yield
