"""Mark a checkpoint, and refuse one that the module cannot load."""

from typing import Any

from torch import Tensor

from c2r.errors import UserError

CHECKPOINT_VERSION = 3


def require_finite(weights: dict[str, Tensor], consequence: str) -> None:
    """Refuse weights that hold a NaN or an infinity."""
    for name, tensor in weights.items():
        if not tensor.isfinite().all():
            raise UserError(f"The weight {name} is not finite, so {consequence}.")


def stamp(checkpoint: dict[str, Any], module: Any) -> None:
    """Mark a checkpoint's format and owner."""
    checkpoint.setdefault("c2r", {}).update(format_version=CHECKPOINT_VERSION, module=type(module).__name__)


def require_version(checkpoint: dict[str, Any]) -> None:
    """Refuse a checkpoint of a later release."""
    if (version := checkpoint.get("c2r", {}).get("format_version", 0)) > CHECKPOINT_VERSION:
        raise UserError(f"This checkpoint has format version {version}; upgrade c2r.")


def verify(checkpoint: dict[str, Any], module: Any) -> None:
    """Refuse a checkpoint that lacks any weight that trains, or has any other."""
    shapes = [{key: t.shape for key, t in state.items()} for state in (checkpoint["state_dict"], module.state_dict())]
    if different := sorted(key for key, _ in shapes[0].items() ^ shapes[1].items()):
        raise UserError(
            f"This checkpoint does not fit this {type(module).__name__} (at {different[0]}); "
            "use the config it was trained with."
        )
    require_finite(checkpoint["state_dict"], "this checkpoint is of no use; give an earlier one as --ckpt_path")
