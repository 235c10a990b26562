"""Run, save and load either kind of pixel decoder. Each records the encoder whose features it reads."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from c2r.models.conv_decoder import ConvDecoder
from c2r.models.encoder import FRAMES_PER_PASS
from c2r.models.exports import load_weights, read_export, write_export
from c2r.models.precision import device_precision
from c2r.models.rae import PublishedDecoder, WindowedDecoder
from c2r.models.tensors import to_uint8

type PixelDecoder = ConvDecoder | WindowedDecoder


@torch.no_grad()
def draw(decoder: PixelDecoder, features: Tensor) -> Tensor:
    """Map (frames, rows, columns, dim) to uint8 (frames, 3, height, width)."""
    with device_precision(features.device):
        return torch.cat([to_uint8(decoder(part.float())) for part in features.split(FRAMES_PER_PASS)])


def save_decoder(decoder: PixelDecoder, folder: Path) -> None:
    """Export."""
    described = {name: getattr(decoder, name) for name in ("architecture", "encoder", "shape", "licences")}
    with write_export(folder, "decoder", decoder.state_dict(), **described):
        pass


def empty_decoder(manifest: dict[str, Any]) -> PixelDecoder:
    """Build the frozen decoder that a manifest describes, on the meta device."""
    kind = WindowedDecoder if manifest["architecture"] == WindowedDecoder.architecture else ConvDecoder
    with torch.device("meta"):
        return kind(manifest["encoder"], manifest["licences"], **manifest["shape"]).requires_grad_(False).eval()


def load_decoder(source: Path | PublishedDecoder) -> PixelDecoder:
    """Load an export or a published decoder, frozen."""
    if isinstance(source, PublishedDecoder):
        return WindowedDecoder.from_published(source)
    decoder = empty_decoder(read_export(Path(source), "decoder")).to_empty(device="cpu")
    load_weights(decoder, Path(source))
    return decoder
