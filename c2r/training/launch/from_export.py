"""`--from EXPORT`: the settings that make a config fine-tune an exported bridge or model."""

import re
from argparse import ArgumentError, ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from c2r.errors import UserError
from c2r.exports.format import locate_export, read_export
from c2r.exports.model import bundled_loras, prior_location
from c2r.training.launch.config_text import as_arguments

HELP = "--from EXPORT fine-tunes an exported bridge or model (a folder or a hub id), with a fresh schedule."


def inherited_settings(folder: Path) -> dict[str, Any]:
    """Return the settings that build the networks of an export, and start them from its weights."""
    manifest = read_export(folder, "model", "bridge")
    if manifest["kind"] == "bridge":
        settings = {key: manifest["shape"][key] for key in ("head_width", "num_colours", "context")}
        settings["decoder"] = folder / "decoder"
    else:
        settings = {key: manifest[key] for key in ("widths", "context", "stills", "num_reinjections", "sampling")}
        settings |= {
            "prior": prior_location(folder, manifest),
            "bundle_prior": manifest["prior"]["name"] is None,
            "text_length": manifest["prior"]["text_length"],
            "expert": manifest["expert"],
            "loras": [vars(lora) for lora in bundled_loras(folder, manifest)],
            "tied_share": 0,  # tying would overwrite one expert's trained adapters with the other's
        }
    return {f"model.{key}": value for key, value in {"init_from": folder, **settings}.items()}


def expand_from(arguments: Sequence[str]) -> list[str]:
    """Replace `--from` by its settings. They follow the first config, so that overlays and flags win over them."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--from", dest="export")
    try:
        options, rest = parser.parse_known_args(arguments)
    except ArgumentError as error:
        raise UserError(f"--from has no value. {HELP}") from error
    if options.export is None:
        return list(arguments)
    ends = (n + 1 + ("=" not in word) for n, word in enumerate(rest) if word.partition("=")[0] in ("--config", "-c"))
    if (end := next(ends, None)) is None:
        raise UserError("--from needs a config for the data and the schedule; add --config.")
    return [*rest[:end], *as_arguments(inherited_settings(locate_export(options.export))), *rest[end:]]


def explained(fault: str, arguments: Sequence[str]) -> str:
    """An unknown setting that the user never typed came from `--from`."""
    unknown = re.match(r"there is no setting `model\.(init_from|head_width|widths)\b", fault)
    if unknown and any(word.partition("=")[0] == "--from" for word in arguments):
        return "--from names an export of another kind than the config trains; give a bridge's or an adapter's own."
    return fault
