"""Start a bridge or adapters from the weights of an export. The optimiser and the schedule start afresh."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from c2r.errors import UserError, one_line
from c2r.exports.bridge import load_bridge
from c2r.exports.format import read_export, read_weights
from c2r.exports.tensor_names import stable_parameters
from c2r.models.adapters import Adapters
from c2r.models.bridge import Bridge
from c2r.runtime.pretrained import fingerprint


def start_bridge(bridge: Bridge, folder: Path, encoder: dict[str, Any]) -> str:
    """Copy the shared layers, and the heads of the looks that both have. Return a fingerprint of the result."""
    _require_encoder(folder, read_export(folder, "bridge"), encoder, "give its own decoder as `model.decoder`")
    source = load_bridge(folder).bridge
    with _fitting(folder):
        bridge.backbone.load_state_dict(source.backbone.state_dict())
        bridge.context.load_state_dict(source.context.state_dict())
        for look in set(bridge.looks) & set(source.looks):
            bridge.heads[bridge.index(look)].load_state_dict(source.heads[source.index(look)].state_dict())
    return fingerprint(stable_parameters(source))


def start_adapters(adapters: Adapters, folder: Path, encoder: dict[str, Any], prior: str | None) -> str:
    """Load the adapters of the experts that train, and return their fingerprint.

    `prior` is the fingerprint that the export's prior must have, if any. Layers for stills may be new.
    """
    manifest = read_export(folder, "model")
    _require_encoder(folder, manifest, encoder, "give a `model.bridge` that has its encoder")
    if prior not in (None, manifest["prior"]["fingerprint"]):
        raise UserError(
            f"{folder} was trained on another prior; give its own as `model.prior` or, for a fine-tune or a "
            "distillation of that, add --model.allow_other_prior true."
        )
    weights = {name: t for name, t in read_weights(folder).items() if name.partition(".")[0] in adapters}
    new = {name: t for name, t in adapters.state_dict().items() if ".stills." in name and not manifest["stills"]}
    with _fitting(folder):
        adapters.load_state_dict(new | weights)
    return fingerprint(weights.values())


def _require_encoder(folder: Path, manifest: dict[str, Any], encoder: dict[str, Any], fix: str) -> None:
    stored = manifest["encoder"]
    if stored | {"name": None} != encoder | {"name": None}:  # the fingerprint tells, wherever the weights lie
        raise UserError(f"{folder} reads other features, from blocks {stored['blocks']} of {stored['name']}; {fix}.")


@contextmanager
def _fitting(folder: Path) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        fix = "give it as --from, which takes its sizes too, and do not override those"
        raise UserError(f"{folder} does not fit this config; {fix}. ({one_line(error, 200)})") from error
