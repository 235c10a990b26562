"""The inputs that several nodes have, and their conversion to what c2r takes."""

from pathlib import Path

import folder_paths
import numpy as np
import torch
from comfy_api.latest import io
from torch import Tensor

import c2r

MODEL_FOLDER = "c2r"
CATEGORY = "c2r"


def find_model(name: str) -> str:
    """Prefer a folder in `models/c2r`. Any other name is c2r's to find: a path, a hub id or a published model."""
    if not (name := name.strip().strip('"')):  # Windows copies a path in quotes
        raise c2r.UserError("No model is named; give a folder in models/c2r, a path or a hub id.")
    folders = (Path(root, name) for root in folder_paths.get_folder_paths(MODEL_FOLDER))
    return str(next((folder for folder in folders if folder.is_dir()), name))


def model_version(name: str) -> str:
    """Return what changes when a model is exported again under the same name, so that ComfyUI loads it again."""
    manifest = Path(find_model(name), "c2r.json")
    return manifest.read_text("utf-8") if manifest.is_file() else name


def prior_input() -> io.Input:
    """Declare where the prior is."""
    return io.String.Input("prior", default="", advanced=True, tooltip="The model's diffusers Wan, if it has moved.")


def find_prior(name: str) -> str | None:
    """Like `find_model`. No name means the prior that the model itself names."""
    return find_model(name) if name.strip() else None


def size_inputs() -> list[io.Input]:
    """Declare the width and the height."""
    tooltip = "To generate at. With both at 0, the input's aspect at the model's pixel count."
    return [io.Int.Input(side, default=0, min=0, max=4096, step=16, tooltip=tooltip) for side in ("width", "height")]


def size_from(width: int, height: int) -> tuple[int, int] | None:
    """Leave the size to the model if neither side is given."""
    return (width, height) if width or height else None


def range_inputs() -> list[io.Input]:
    """Declare when and where control applies."""
    share = {"min": 0.0, "max": 1.0, "step": 0.001, "tooltip": "A share of all the steps, from 0 (the first) to 1."}
    return [
        io.Float.Input("start_percent", default=0.0, **share),
        io.Float.Input("end_percent", default=1.0, **share),
        io.Mask.Input("mask", optional=True, tooltip="Control applies where it is 1. One mask, or one for each frame."),
    ]


def checked_mask(mask: Tensor, num_frames: int) -> Tensor:
    """Return it as (1 or frames, height, width)."""
    mask = mask.reshape(-1, *mask.shape[-2:]).float().clamp(0, 1)
    if len(mask) not in (1, num_frames):
        raise c2r.UserError(f"There are {len(mask)} masks for {num_frames} frames; give one, or one for each frame.")
    if not mask.any():
        raise c2r.UserError(
            "The mask is empty, so nothing would be controlled. Load Image gives such a mask for a picture without "
            "transparency; use Convert Image to Mask, or disconnect it."
        )
    return mask


def to_frames(images: Tensor) -> np.ndarray:
    """Map an IMAGE batch to uint8 RGB, a frame at a time to spare memory."""
    return np.stack([(image[..., :3].float().clamp(0, 1) * 255).round().to("cpu", torch.uint8) for image in images])
