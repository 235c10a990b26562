"""Wan LoRAs, stacked on the experts, and never loaded in part or to no effect."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch.nn.functional as F
from safetensors import SafetensorError
from torch import Tensor, nn

from c2r.errors import UserError, one_line
from c2r.priors.sampling import Lora
from c2r.priors.wan.lora_files import LoraWeights, read_lora
from c2r.runtime.blocks import mix_in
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
        weight = expert.get_parameter(name)
        difference = scale * difference.to(weight.device).float()
        if not isinstance(layer := expert.get_submodule(path), nn.Linear):
            weight.data = (weight.float() + difference).to(weight.dtype)
            continue
        # As a buffer of the layer's parent it moves with the block, and is not cast to fp8 with the layer.
        parent_path, _, layer_name = path.rpartition(".")
        parent, buffer = expert.get_submodule(parent_path), f"{layer_name}_{kind}_difference"
        parent.register_buffer(buffer, getattr(parent, buffer, 0) + difference, persistent=False)
        mix_in(layer, _WithDifferences, parent=parent, differences=getattr(layer, "differences", {}) | {kind: buffer})


class _WithDifferences(nn.Module):
    """A mixin for a linear layer. `differences` names the parent's buffers for its `weight` and its `bias`."""

    parent: nn.Module
    differences: dict[str, str]

    def forward(self, x: Tensor) -> Tensor:
        output = super().forward(x)
        for kind, buffer in self.differences.items():
            difference = getattr(self.parent, buffer).to(x.dtype)
            output = output + (difference if kind == "bias" else F.linear(x, difference))
        return output
