"""Start from an earlier take: turn its record back into a prompt and options."""

import os
from pathlib import Path
from typing import Any

from c2r.errors import UserError
from c2r.media.outputs import read_record

_NUMBER = (int, float)
SETTINGS: dict[str, Any] = {
    "prompt": str,
    "negative_prompt": str,
    "num_inference_steps": int,
    "guidance_scale": _NUMBER,
    "shift": _NUMBER,
    "seed": int,
    "strength": _NUMBER,
    "control_range": list,
    "control": (bool, str),
    "every_frame": bool,
    "hold_colour": bool,
    "layer": str,
    "size": list,
    "match_input": bool,
    "bit_depth": int,
}
"""The entries that are taken over, with their types in JSON. The frames that were redone belong to one job only."""
FILES = ("mask", "keep", "depth", "reference", "keyframes", "loras")
"""The entries for files, of which a record holds only names and hashes."""


def record_of(take: str | os.PathLike[str]) -> dict[str, Any]:
    """Read the record of a generated video, frame folder or sequence, which must have one."""
    if not (record := read_record(Path(take))):
        raise UserError(f"{take} has no record; give a video that c2r generated, without --no-record.")
    return record


def settings_like(take: str | os.PathLike[str] | dict[str, Any]) -> dict[str, Any]:
    """Return the `prompt` and the options that made a take, or a record, as `C2RPipeline.lazily` takes them."""
    record = take if isinstance(take, dict) else record_of(take)
    settings = {name: record[name] for name in SETTINGS if record.get(name) is not None}
    for name, value in settings.items():
        is_pair = isinstance(value, list) and len(value) == 2 and all(isinstance(one, _NUMBER) for one in value)
        if not isinstance(value, SETTINGS[name]) or (isinstance(value, list) and not is_pair):
            raise UserError(f"The take's record has {value!r:.50} as its {name}; start from another take.")
    if settings.get("guidance_scale", 1) <= 1:
        settings.pop("negative_prompt", None)
    if settings.get("guidance_scale") != record.get("guidance_scale_2"):  # the option sets both, so it was not given
        settings.pop("guidance_scale", None)
    return {name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()}
