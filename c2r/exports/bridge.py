"""Save and load pixel decoders and bridges. Each records the encoder whose features it works with."""

from pathlib import Path
from typing import Any

import torch

from c2r.errors import UserError
from c2r.exports.format import licences, load_weights, read_export, write_export
from c2r.exports.tensor_names import stable_state_dict
from c2r.models.bridge import Bridge, Coarsener
from c2r.models.decoder import ConvDecoder, PixelDecoder
from c2r.models.encoder import DinoEncoder
from c2r.models.layers import ContextShape
from c2r.models.rae import PublishedDecoder, WindowedDecoder


def save_decoder(decoder: PixelDecoder, folder: Path) -> None:
    """Export a decoder."""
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
        return WindowedDecoder.from_published(source, licences(source.encoder))
    decoder = empty_decoder(read_export(Path(source), "decoder")).to_empty(device="cpu")
    load_weights(decoder, Path(source))
    return decoder


def save_bridge(coarsener: Coarsener, folder: Path) -> None:
    """Export the bridge, with a copy of its decoder."""
    shape = {
        "looks": coarsener.looks,
        "head_width": coarsener.bridge.head_width,
        "num_colours": coarsener.bridge.palettes.shape[1],
        "context": coarsener.bridge.context_shape,
    }
    with write_export(
        folder,
        "bridge",
        stable_state_dict(coarsener.bridge),
        shape=shape,
        size=coarsener.size,
        recipe=coarsener.recipe,
        encoder=coarsener.decoder.encoder,
        licences=coarsener.decoder.licences,
    ) as partial:
        save_decoder(coarsener.decoder, partial / "decoder")


def load_bridge(folder: Path) -> Coarsener:
    """Load an export, frozen."""
    manifest = read_export(folder, "bridge")
    decoder = load_decoder(folder / "decoder")
    if decoder.encoder != manifest["encoder"]:
        raise UserError(f"{folder / 'decoder'} reads another encoder's features; restore the bridge's own.")
    shape = manifest["shape"] | {"context": ContextShape.described(manifest["shape"]["context"])}
    bridge = Bridge(DinoEncoder.from_description(manifest["encoder"]), **shape)
    load_weights(bridge, folder)
    return Coarsener(bridge, decoder, tuple(manifest["size"]), manifest["recipe"]).requires_grad_(False).eval()
