"""The record that a generated video carries: all that decided it, so that equal records mean equal videos.

Videos are passed around, so a record holds names and hashes, and no paths.
"""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from c2r.generation.inputs import CoarseInput
from c2r.generation.options import GenerationOptions
from c2r.media.video import OpenVideo

if TYPE_CHECKING:
    from c2r.priors.sampling import Sampling

NAMES = ("version", "model", "method", "input_name", "mask_name")
"""Entries that do not decide a video."""
SOURCES = ("reference", "keep", "into", "depth")
"""Entries with a name and a hash."""
EARLIER = {"match_input": False, "bit_depth": 8}
"""What records from before these options mean."""

_version = cache(version)


def video_record(coarse: CoarseInput, prompt: str, options: GenerationOptions, sampling: "Sampling") -> dict[str, Any]:
    """Describe one generation, apart from its model."""

    def described(video: OpenVideo | None) -> dict[str, Any] | None:
        return {"name": _name_of(video), "hash": _hash_once(video, coarse.cache.hashes)} if video else None

    sampled = ("negative_prompt", "num_inference_steps", "guidance_scale", "guidance_scale_2")
    sources = coarse.reference, coarse.keep, coarse.take, coarse.depth
    return {
        "prompt": prompt,
        **{name: value for name, value in vars(options).items() if name != "record"},
        **{name: getattr(sampling, name) for name in sampled},
        **{
            name: getattr(options, name) and list(getattr(options, name))
            for name in ("control_range", "size", "frames")
        },
        **{name: described(video) for name, video in zip(SOURCES, sources, strict=True)},
        "keyframes": {str(frame): described(still) for frame, still in sorted(coarse.keyframes.items())} or None,
        "mask": coarse.mask is not None and _hash_once(coarse.mask, coarse.cache.hashes),
        "mask_name": coarse.mask and _name_of(coarse.mask),
        "input": _hash_once(coarse.video, coarse.cache.hashes),
        "input_name": _name_of(coarse.video),
        "input_fps": float(coarse.video.info.fps),
        "fps": float(coarse.rate),
        "version": _version("c2r"),
    }


def differences(stored: dict[str, Any], expected: dict[str, Any]) -> list[str]:
    """Name the entries in which two records differ. Models and files go by their hashes, so they may be renamed."""
    stored, expected = _without_names(EARLIER | stored), _without_names(expected)
    return sorted(name for name in stored.keys() | expected.keys() if stored.get(name) != expected.get(name))


def _without_names(record: dict[str, Any]) -> dict[str, Any]:
    keyframes = {frame: still["hash"] for frame, still in (record.get("keyframes") or {}).items()}
    hashes = {name: (record.get(name) or {}).get("hash") for name in SOURCES}
    return record | dict.fromkeys(NAMES) | hashes | {"keyframes": keyframes}


def _name_of(video: OpenVideo) -> str | None:
    return Path(str(video)).absolute().name if video.paths else None


def _hash_once(video: OpenVideo, known: dict[OpenVideo, str]) -> str:
    if video not in known:
        if isinstance(video.source, np.ndarray):
            known[video] = hashlib.sha256(np.ascontiguousarray(video.source).data).hexdigest()[:16]
        else:
            known[video] = hash_files(*video.paths) + (f":{video.layer}" if video.layer else "")
    return known[video]


def hash_files(*paths: Path) -> str:
    """Identify these files by their content."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]
