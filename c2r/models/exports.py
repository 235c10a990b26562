"""The export format: a folder of safetensors weights and a JSON manifest. Loading one runs no code."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn

from c2r.errors import UserError, one_line
from c2r.files import read_manifest, require_vacant, staged, write_json
from c2r.models.pretrained import loading

FORMAT_VERSION = 1
MANIFEST = "c2r.json"
WEIGHTS = "weights.safetensors"

_LICENCES = {
    "facebook/dinov2-": "Apache-2.0",
    "facebook/dinov3-": "DINOv3 License",
    "google-t5/": "Apache-2.0",
    "Wan-AI/": "Apache-2.0",
}


def licences(*names: str) -> dict[str, str]:
    """Name the licence that an export inherits from each of these pretrained models."""
    inherited: dict[str, str] = {}
    for name in names:
        if Path(name, MANIFEST).is_file():  # a prior of our own passes on what it inherited
            inherited |= read_export(Path(name), "prior")["licences"]
        else:
            known = (licence for prefix, licence in _LICENCES.items() if name.startswith(prefix))
            inherited[name] = next(known, "see that model's own terms")
    return inherited


@contextmanager
def write_export(folder: Path, kind: str, network: nn.Module | None, **settings: Any) -> Iterator[Path]:
    """Write an export, yielding the unfinished folder so that parts can be added to it."""
    require_vacant(folder)
    with staged(folder) as partial:
        write_json(partial / MANIFEST, {"format_version": FORMAT_VERSION, "kind": kind, **settings})
        if network is not None:
            save_file({name: t.cpu().contiguous() for name, t in network.state_dict().items()}, partial / WEIGHTS)
        yield partial
        for weights in partial.rglob("*.safetensors"):  # safetensors makes files that only their owner can read
            shutil.copymode(partial / MANIFEST, weights)


def locate_export(name: str | os.PathLike[str]) -> Path:
    """Return an export's folder. A string that is no folder but looks like `owner/name` is a hub id."""
    path = Path(name)
    if isinstance(name, str) and len(path.parts) == 2 and not path.parent.exists():
        with loading(name):
            return Path(snapshot_download(name, allow_patterns=["*.json", "*.safetensors", "*.model"]))
    return path


def read_export(folder: Path, kind: str) -> dict[str, Any]:
    """Read the manifest of an export of this kind."""
    fix = f"give the {kind} folder that `c2r fit` or `c2r demo` exported"
    return read_manifest(folder / MANIFEST, (kind,), FORMAT_VERSION, fix)


def load_weights(network: nn.Module, folder: Path) -> None:
    """Load every weight or fail: adapters start at zero, so a missed one would look like plain Wan."""
    try:
        network.load_state_dict(load_file(folder / WEIGHTS))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise UserError(f"{folder / WEIGHTS} is damaged; copy or export it again. ({one_line(error)})") from error
