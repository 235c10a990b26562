"""Join the exports of two experts that were trained apart."""

import shutil
from pathlib import Path
from typing import Any

from c2r.errors import UserError
from c2r.exports.format import read_export, read_weights, verify_export, write_export
from c2r.exports.model import BUNDLED_LORAS, BUNDLED_PRIOR
from c2r.priors.sampling import EXPERT_NAMES


def combine(first: Path, second: Path, output: Path) -> None:
    """Write one model from a `high_noise` and a `low_noise` export, given in either order."""
    manifests = {folder: read_export(folder, "model") for folder in (first, second)}
    folders = {manifest["expert"]: folder for folder, manifest in manifests.items()}
    if set(folders) != set(EXPERT_NAMES):
        contents = " and ".join(f"{folder} has {m['expert'] or 'every expert'}" for folder, m in manifests.items())
        raise UserError(f"{contents}; give one export of each of {' and '.join(EXPERT_NAMES)}.")
    high, low = (manifests[folders[name]] for name in EXPERT_NAMES)
    for part in ("encoder", "prior", "widths", "context", "stills", "num_reinjections", "clip"):
        # Two machines may keep the same weights at different paths; the fingerprints tell.
        one, other = (m[part] | {"name": None} if part in ("encoder", "prior") else m[part] for m in (high, low))
        if one != other:
            raise UserError(f"{first} and {second} differ in their `{part}`; train both from one config.")
    if _distillation(high) != _distillation(low):
        raise UserError(f"{first} and {second} differ in their `loras` or `sigmas`; train both from one config.")
    weights = read_weights(first) | read_weights(second)  # each name starts with its expert's number
    settings = {key: value for key, value in high.items() if key not in ("format_version", "kind", "crc32")}
    settings |= {"expert": None, "licences": high["licences"] | low["licences"]}
    with write_export(output, "model", weights, **settings) as partial:
        for part in [BUNDLED_PRIOR] * (high["prior"]["name"] is None) + [BUNDLED_LORAS] * bool(high["loras"]):
            verify_export(folders[EXPERT_NAMES[0]] / part)
            shutil.copytree(folders[EXPERT_NAMES[0]] / part, partial / part)


def _distillation(manifest: dict[str, Any]) -> list[Any]:
    """Identify the LoRAs that a model was trained with, and the few steps that it was trained for."""
    checksums = [crc32 for name, crc32 in manifest.get("crc32", {}).items() if name.startswith(BUNDLED_LORAS)]
    sampling = manifest["sampling"]
    return [manifest["loras"], checksums, sampling["sigmas"], sampling["sigmas"] and sampling["shift"]]
