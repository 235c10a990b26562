"""The record that a generated video carries: all that decided it, so that equal records mean equal videos.

Videos are passed around, so a record holds names and hashes, and no paths.
"""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from c2r.generation.inputs import CoarseInput
from c2r.generation.options import GenerationOptions
from c2r.media.sequences import FrameFolder
from c2r.media.video import OpenVideo
from c2r.priors.sampling import Sampling


def video_record(coarse: CoarseInput, prompt: str, options: GenerationOptions, sampling: Sampling) -> dict[str, Any]:
    """Describe one generation, apart from its model."""
    sampled = ("negative_prompt", "num_inference_steps", "guidance_scale", "guidance_scale_2")
    return {
        "prompt": prompt,
        **{name: value for name, value in vars(options).items() if name != "record"},
        **{name: getattr(sampling, name) for name in sampled},
        "control_range": list(options.control_range),
        "input": _hash_video(coarse.video),
        "input_fps": float(coarse.video.info.fps),
        "mask": coarse.mask is not None and _hash_video(coarse.mask),
        "fps": float(coarse.rate),
        "reference": coarse.reference and _describe_still(coarse.reference),
        "keyframes": {str(frame): _describe_still(still) for frame, still in sorted(coarse.keyframes.items())} or None,
    }


def differences(stored: dict[str, Any], expected: dict[str, Any]) -> list[str]:
    """Name the entries in which two records differ. Models and stills go by their hashes, so they may be renamed."""
    stored, expected = _without_names(stored), _without_names(expected)
    return sorted(name for name in stored.keys() | expected.keys() if stored.get(name) != expected.get(name))


def _without_names(record: dict[str, Any]) -> dict[str, Any]:
    keyframes = {frame: still["hash"] for frame, still in (record.get("keyframes") or {}).items()}
    return record | {
        "model": None,
        "method": None,
        "reference": (record.get("reference") or {}).get("hash"),
        "keyframes": keyframes,
    }


def _describe_still(still: OpenVideo) -> dict[str, str | None]:
    return {"name": still.paths[0].name if still.paths else None, "hash": _hash_video(still)}


def _hash_video(video: OpenVideo) -> str:
    if isinstance(video.source, np.ndarray):
        return hashlib.sha256(np.ascontiguousarray(video.source).data).hexdigest()[:16]
    return hash_files(*video.source.files) if isinstance(video.source, FrameFolder) else hash_files(video.source)


def hash_files(*paths: Path) -> str:
    """Identify these files by their content."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]
