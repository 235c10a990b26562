"""The export format: a folder of safetensors weights and a JSON manifest. Loading one runs no code."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from c2r.errors import UserError, one_line
from c2r.exports.migrations import migrate
from c2r.exports.tensor_names import loadable_state_dict
from c2r.files import parse_manifest, require_vacant, staged, write_json
from c2r.runtime.hub import download
from c2r.runtime.integrity import checksums, first_not_finite, first_zeroed, require_not_zeroed
from c2r.runtime.pretrained import loading

FORMAT_VERSION = 6
MANIFEST = "c2r.json"
WEIGHTS = "weights.safetensors"
EXPORTED_SUFFIXES = (".json", ".safetensors", ".model")
"""All that is pushed or fetched. The last is a SentencePiece vocabulary."""

NO_DERIVATIVES = "CC BY-NC-ND 4.0"
"""An export that inherits this may not be passed on."""

_LICENCES = {
    "facebook/dinov2-": "Apache-2.0",
    "facebook/dinov3-": "DINOv3 License",
    "google-t5/": "Apache-2.0",
    "Wan-AI/": "Apache-2.0",
    "lightx2v/Wan2.2-": "Apache-2.0",
    "Kijai/WanVideo_comfy/FastWan/": "Apache-2.0",
    "nyu-visionx/RAEv2-models": "CC BY-NC 4.0",
    "depth-anything/Depth-Anything-V2-Small": "Apache-2.0",
    "Qwen/Qwen3-VL-": "Apache-2.0",
}


def licences(*names: str) -> dict[str, str]:
    """Name the licence that an export inherits from each of these pretrained models."""
    inherited: dict[str, str] = {}
    for name in names:
        if Path(name, MANIFEST).is_file():  # an export passes on what it inherited
            inherited |= read_export(Path(name), "prior", "model")["licences"]
        elif export := _export_around(Path(name)):  # and so does a prior or a LoRA that is bundled in a model
            inherited |= read_export(export, "model", "bridge", "decoder", "prior")["licences"]
        else:
            known = (licence for prefix, licence in _LICENCES.items() if name.startswith(prefix))
            inherited[name] = next(known, "see that model's own terms")
    return inherited


def _export_around(path: Path) -> Path | None:
    """Return the export that has this folder, or this file's folder, as a part."""
    export = (path.parent if path.is_file() else path) / ".."
    return export if (export / MANIFEST).is_file() else None


@contextmanager
def write_export(folder: Path, kind: str, weights: dict[str, Tensor], **settings: Any) -> Iterator[Path]:
    """Write an export, yielding the unfinished folder so that parts can be added to it."""
    require_vacant(folder)
    with staged(folder) as partial:
        partial.mkdir()
        if weights:
            save_file({name: t.cpu().contiguous() for name, t in weights.items()}, partial / WEIGHTS)
        yield partial
        # An export inside this one, such as a bridge's decoder, has checksums of its own.
        paths = sorted(path for path in partial.rglob("*.safetensors") if not path.with_name(MANIFEST).exists())
        for path in paths:
            if name := first_not_finite(path):
                raise UserError(f"{folder} was not written: {name} is not finite. Train again with a lower rate.")
        crc32 = dict(zip((path.relative_to(partial).as_posix() for path in paths), checksums(paths), strict=True))
        write_json(partial / MANIFEST, {"format_version": FORMAT_VERSION, "kind": kind, **settings, "crc32": crc32})
        for path in paths:  # safetensors makes files that only their owner can read
            shutil.copymode(partial / MANIFEST, path)


def locate_export(name: str | os.PathLike[str]) -> Path:
    """Return an export's folder. A string that is no folder but looks like `owner/name` is a hub id."""
    path = Path(name)
    if isinstance(name, str) and len(path.parts) == 2 and not path.parent.exists():
        with loading(name):
            return download(name, [f"*{suffix}" for suffix in EXPORTED_SUFFIXES])
    return path


def read_export(folder: Path, *kinds: str) -> dict[str, Any]:
    """Read the manifest of an export of one of these kinds."""
    fix = f"give the {kinds[0]} folder that `c2r fit` or `c2r demo` exported"
    if not (folder / MANIFEST).is_file():
        raise UserError(f"{folder} has no {MANIFEST}; {fix}.")
    return migrate(parse_manifest((folder / MANIFEST).read_bytes(), folder / MANIFEST, kinds, FORMAT_VERSION, fix))


def verify_weights(folder: Path, use_checksums: bool = True) -> None:
    """Refuse damaged weight files in one folder: an export's, or a part of a prior, which may lie inside an export."""
    expected, manifest = _recorded_checksums(folder) if use_checksums else ({}, None)
    path = folder
    try:
        for path, found in zip(expected, checksums(list(expected)), strict=True):
            if found != expected[path]:
                raise UserError(
                    f"{path} is damaged (its checksum differs); copy or export it again. "
                    f"If you changed it on purpose, remove `crc32` from {manifest}."
                )
        for path in () if expected else sorted(folder.glob("[!.]*.safetensors")):
            if path.name != WEIGHTS:
                with safe_open(path, "pt") as file:
                    require_not_zeroed(path, {name: file.get_slice(name) for name in file.keys()})  # noqa: SIM118
            elif name := first_not_finite(path) or first_zeroed(load_file(path)):
                raise UserError(f"{path} is damaged ({name} is zeroed or not finite); copy or export it again.")
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path} is damaged or incomplete; copy or export it again. ({one_line(error)})") from error


def _recorded_checksums(folder: Path) -> tuple[dict[Path, int], Path | None]:
    """Return the checksums of a folder's files and the manifest that has them, which is up to two folders above."""
    folder = folder.absolute()
    for root in (folder, *folder.parents[:2]):
        if (root / MANIFEST).is_file():
            crc32 = read_export(root, "model", "bridge", "decoder", "prior").get("crc32") or {}
            return {root / name: n for name, n in crc32.items() if (root / name).parent == folder}, root / MANIFEST
    return {}, None


def verify_export(folder: Path) -> None:
    """Verify every part of an export before it is passed on."""
    for part in (folder, *sorted(path for path in folder.rglob("*") if path.is_dir())):
        verify_weights(part)


def read_weights(folder: Path) -> dict[str, Tensor]:
    """Read an export's tensors, verified."""
    verify_weights(folder)
    return _read_unverified(folder)


def _read_unverified(folder: Path) -> dict[str, Tensor]:
    try:
        return load_file(folder / WEIGHTS)
    except (OSError, SafetensorError) as error:
        raise UserError(f"{folder / WEIGHTS} is damaged; copy or export it again. ({one_line(error)})") from error


def load_weights(network: nn.Module, folder: Path) -> None:
    """Load every weight or fail: adapters start at zero, so a missed one would look like the plain prior."""
    try:
        network.load_state_dict(loadable_state_dict(network, _read_unverified(folder)))
    except RuntimeError as error:
        raise UserError(f"{folder / WEIGHTS} does not fit; copy or export it again. ({one_line(error)})") from error
    verify_weights(folder)  # last, since naming a missing tensor says more than a checksum does
