"""Coarse video in, photoreal video out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from c2r.errors import UserError
    from c2r.exports.standalone import C2RAdapters
    from c2r.generation.pipeline import C2RPipeline
    from c2r.models.control import ControlScale
    from c2r.priors.sampling import Lora
    from c2r.training.adapter import C2RAdapterModule
    from c2r.training.bridge import R2CBridge

__all__ = ["C2RAdapterModule", "C2RAdapters", "C2RPipeline", "ControlScale", "Lora", "R2CBridge", "UserError"]

_MODULES = {
    "C2RAdapterModule": "c2r.training.adapter",
    "C2RAdapters": "c2r.exports.standalone",
    "C2RPipeline": "c2r.generation.pipeline",
    "ControlScale": "c2r.models.control",
    "Lora": "c2r.priors.sampling",
    "R2CBridge": "c2r.training.bridge",
    "UserError": "c2r.errors",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `c2r --help` does not wait for torch."""
    if name not in _MODULES:
        raise AttributeError(f"module 'c2r' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
