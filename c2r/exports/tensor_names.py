"""Stable tensor names for stored files: those of DINO's published checkpoint, in a fixed order.

transformers renames, splits and reorders a model's parameters between releases, and a state dict has the names of
the installed release. diffusers and c2r's own layers keep their published names, so only DINO's are converted.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from transformers.core_model_loading import revert_weight_conversion

from c2r.models.encoder import DinoEncoder

type Tensors = Mapping[str, Tensor]
type Layout = dict[str, list[str]]
"""For each stable name, the state dict's tensors that it stacks: one, or the two halves of a gated MLP's input."""

_INTERNAL_NAMES = {
    r"(dino\.)model\.layer\.": r"\1layer.",
    r"(dino\.encoder\..*)\.q_proj\.": r"\1.attention.query.",
    r"(dino\.encoder\..*)\.k_proj\.": r"\1.attention.key.",
    r"(dino\.encoder\..*)\.v_proj\.": r"\1.attention.value.",
    r"(dino\.encoder\..*)\.o_proj\.": r"\1.output.dense.",
    r"(dino\.encoder\..*)\.(gate|up)_proj\.": r"\1.weights_in.",
    r"(dino\.encoder\..*)\.down_proj\.": r"\1.weights_out.",
}
"""The names of transformers 5.17 to 5.27, which exports up to version 4 and checkpoints up to version 2 hold."""

_ORDER = (
    *("embeddings", "cls_token", "mask_token", "register_tokens", "position_embeddings", "patch_embeddings"),
    *("encoder", "layer", "norm1", "attention", "query", "key", "value", "output"),
    *("k_proj", "v_proj", "q_proj", "o_proj", "layer_scale1", "norm2", "mlp", "fc1", "fc2", "weights_in"),
    *("weights_out", "gate_proj", "up_proj", "down_proj", "layer_scale2", "weight", "bias"),
)
"""Sorts the parts of DINO's names. Stored fingerprints depend on it."""


def stable_state_dict(network: nn.Module) -> dict[str, Tensor]:
    """Return the state dict as it is stored."""
    return _to_stable(_layout(network), network.state_dict())


def stable_parameters(network: nn.Module) -> list[Tensor]:
    """Return the parameters in the stored order, for a fingerprint."""
    return list(_to_stable(_layout(network), dict(network.named_parameters())).values())


def loadable_state_dict(network: nn.Module, stored: Tensors) -> dict[str, Tensor]:
    """Convert stored tensors for `network.load_state_dict`. Those that it has no place for are left for it to name."""
    return _from_stable(_layout(network), stored)


def checkpoint_to_stable(checkpoint: dict[str, Any], module: nn.Module, optimizer: Optimizer | None) -> None:
    """Convert a Lightning checkpoint of `module` for storing, in place."""
    _convert_checkpoint(checkpoint, module, optimizer, _to_stable)


def checkpoint_from_stable(checkpoint: dict[str, Any], module: nn.Module, optimizer: Optimizer | None) -> None:
    """Convert a stored checkpoint for loading into `module`, in place. Only the optimizer's groups are read."""
    _convert_checkpoint(checkpoint, module, optimizer, _from_stable)


def _stable_name(name: str) -> str:
    for pattern, replacement in _INTERNAL_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _layout(network: nn.Module) -> Layout:
    dinos = {f"{path}.dino.".lstrip("."): m.dino for path, m in network.named_modules() if isinstance(m, DinoEncoder)}
    layout: Layout = {}
    for name in network.state_dict():
        prefix = next((prefix for prefix in dinos if name.startswith(prefix)), None)
        if prefix is None:
            layout[name] = [name]
        elif (dino := dinos[prefix]) is not None:
            layout |= _dino_layout(dino, prefix)
            dinos[prefix] = None
    return layout


def _dino_layout(dino: Any, prefix: str) -> Layout:
    """Send each tensor's number through the conversion of `save_pretrained`, which will know later renamings too."""
    names = list(dino.state_dict())
    layout: Layout = defaultdict(list)
    numbers = revert_weight_conversion(dino, {name: torch.tensor([n], device="cpu") for n, name in enumerate(names)})
    for name, parts in numbers.items():
        layout[_stable_name(prefix + name)] += [prefix + names[number] for number in parts.tolist()]

    def place(name: str) -> list[int]:
        return [int(p) if p.isdigit() else _ORDER.index(p) if p in _ORDER else len(_ORDER) for p in name.split(".")]

    return {name: layout[name] for name in sorted(layout, key=place)}


def _stack(parts: list[Tensor]) -> Tensor:
    """A scalar is an optimizer's step count, which the halves share."""
    return torch.cat(parts) if len(parts) > 1 and parts[0].ndim else parts[0]


def _to_stable(layout: Layout, tensors: Tensors) -> dict[str, Tensor]:
    return {name: _stack([tensors[part] for part in parts]) for name, parts in layout.items() if parts[0] in tensors}


def _from_stable(layout: Layout, stored: Tensors) -> dict[str, Tensor]:
    halves, tensors = defaultdict(list), {}
    for name in sorted(stored):
        halves[_stable_name(name)].append(stored[name])
    for name, stacked in halves.items():
        tensor, parts = _stack(stacked), layout.get(name, [name])
        for number, part in enumerate(parts):
            piece = tensor.tensor_split(len(parts))[number] if len(parts) > 1 and tensor.ndim else tensor
            tensors[part] = piece.clone() if len(parts) > 1 else tensor
    return tensors


def _convert_checkpoint(
    checkpoint: dict[str, Any],
    module: nn.Module,
    optimizer: Optimizer | None,
    conversion: Callable[[Layout, Tensors], dict[str, Tensor]],
) -> None:
    """An optimizer's state is numbered group by group, in the order of the state dict that is saved with it."""
    layout, before = _layout(module), checkpoint["state_dict"]
    convert, names = partial(conversion, layout), {parameter: name for name, parameter in module.named_parameters()}
    after = convert(before)
    if conversion is _from_stable:
        after = {name: after[name] for name in module.state_dict() if name in after} | after
    checkpoint["state_dict"] = after
    if optimizer is None or not checkpoint.get("optimizer_states"):
        return
    groups = [{names.get(parameter) for parameter in group["params"]} for group in optimizer.param_groups]

    def grouped(tensors: Tensors) -> list[list[str]]:
        own = {name: layout.get(_stable_name(name), [name])[0] for name in tensors}
        return [[name for name in tensors if own[name] in group] for group in groups]

    saved, old_groups, new_groups = checkpoint["optimizer_states"][0], grouped(before), grouped(after)
    if [len(group["params"]) for group in saved["param_groups"]] != [len(group) for group in old_groups]:
        return  # of other parameters, which the optimizer itself refuses
    old_names = [name for group in old_groups for name in group]
    numbers = {name: n for n, name in enumerate(name for group in new_groups for name in group)}
    state: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for slot in dict.fromkeys(slot for entry in saved["state"].values() for slot in entry):  # such as `exp_avg`
        values = {old_names[n]: entry[slot] for n, entry in saved["state"].items() if slot in entry}
        for name, value in convert(values).items():
            state[numbers[name]][slot] = value
    param_groups = [
        group | {"params": [numbers[name] for name in members]}
        for group, members in zip(saved["param_groups"], new_groups, strict=True)
    ]
    checkpoint["optimizer_states"][0] = saved | {"state": dict(state), "param_groups": param_groups}
