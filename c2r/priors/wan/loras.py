"""Wan LoRAs, stacked on the experts, and never loaded in part or to no effect."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch.nn.functional as F
from safetensors import SafetensorError
from torch import Tensor, nn

from c2r.errors import UserError, one_line
from c2r.priors.sampling import Lora
from c2r.priors.wan.lora_files import LoraWeights, read_lora
from c2r.runtime.pretrained import loading


def add_loras(experts: Mapping[int, Any], loras: Sequence[Lora], num_experts: int | None = None) -> None:
    """Stack LoRAs on their experts. They stay unmerged, since bf16 and fp8 weights would round small changes away.

    `num_experts` is the prior's, where only some of them are loaded.
    """
    scales: dict[int, dict[str, float]] = {number: {} for number in experts}
    stack = [  # all are read before peft renames layers
        (lora, numbers, _read(lora, experts[numbers[0]]))
        for lora in loras
        if (numbers := [number for number in lora.experts(num_experts or len(experts)) if number in experts])
    ]
    for lora, numbers, content in stack:
        for number in numbers:
            _add_differences(experts[number], content.differences, lora.scale)
    for place, (lora, numbers, content) in enumerate(stack):
        for number in numbers if content.factors else ():
            with _fitting(lora), loading(lora.source):
                options = {"adapter_name": f"lora_{place}", "metadata": content.config}
                experts[number].load_lora_adapter(dict(content.factors), **options)
            scales[number][f"lora_{place}"] = lora.scale
    for number, named in scales.items():
        if named:
            experts[number].set_adapters(list(named), list(named.values()))
            experts[number].requires_grad_(False).eval()


@contextmanager
def _fitting(lora: Lora) -> Iterator[None]:
    try:
        yield
    except (ValueError, RuntimeError, TypeError, SafetensorError) as error:
        fix = "give a whole LoRA that was made for this Wan"
        raise UserError(f"{lora.source} does not fit; {fix}. ({one_line(error, 200)})") from error


def _read(lora: Lora, expert: Any) -> LoraWeights:
    with _fitting(lora):
        return read_lora(lora.file(), expert)


def _add_differences(expert: Any, differences: Mapping[str, Tensor], scale: float) -> None:
    """Only linear layers are stored in fp8, so their differences stay apart. Those of other layers are merged."""
    for name, difference in differences.items():
        path, _, kind = name.rpartition(".")
        if not difference.any():
            continue
        if isinstance(layer := expert.get_submodule(path), nn.Linear):
            layer.forward = partial(_with_difference, layer.forward, kind, scale * difference.float())  # type: ignore[method-assign]
        else:
            weight = expert.get_parameter(name)
            weight.data = (weight.float() + scale * difference.to(weight.device).float()).to(weight.dtype)


def _with_difference(forward: Callable[[Tensor], Tensor], kind: str, difference: Tensor, x: Tensor) -> Tensor:
    difference = difference.to(x.device, x.dtype, non_blocking=True)
    return forward(x) + (difference if kind == "bias" else F.linear(x, difference))
