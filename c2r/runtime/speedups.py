"""The ways to generate faster, and how a user's choices, a preset's and a model's limits combine."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

from c2r.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Speedups:
    """The ways to generate faster. One that is None is left to the preset.

    Args:
        compile: Compile the blocks, and run the VAE in bf16 if that is accurate. The result changes only by rounding.
        attention: One of diffusers' attention back ends, such as `_flash_3` or `sage`, in place of torch's best.
        fp8_compute: Multiply in FP8 in the experts' linear layers, which halves their memory too.
        step_cache: Skip an expert's later blocks while its first block's output changes by less than this share.
        tiny_decoder: Decode with the published tiny decoder, or with the one in this file.
    """

    compile: bool | None = None
    attention: str | None = None
    fp8_compute: bool | None = None
    step_cache: float | None = None
    tiny_decoder: bool | str | Path | None = None

    def __post_init__(self) -> None:
        if self.step_cache is not None and not (math.isfinite(self.step_cache) and 0 <= self.step_cache <= 1):
            raise UserError(f"The step cache's threshold is {self.step_cache}; give 0 (off) to 1, such as 0.08.")

    def settled(self, defaults: "Speedups", obstacles: Mapping[str, str]) -> Self:
        """Fill in the defaults that can work. `obstacles` says why a field cannot, which refuses a user's choice."""
        chosen = {}
        for name in (field.name for field in fields(self)):
            if getattr(self, name) and name in obstacles:
                raise UserError(f"--{name.replace('_', '-')} cannot be used: {obstacles[name]}; leave it out.")
            if getattr(self, name) is None and name not in obstacles:
                chosen[name] = getattr(defaults, name)
        return replace(self, **chosen)
