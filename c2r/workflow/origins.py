"""`c2r train --from`: the exports that a run fine-tunes."""

from collections.abc import Sequence
from pathlib import Path

from c2r.errors import UserError
from c2r.exports.format import MANIFEST, locate_export, read_export
from c2r.workflow.workspace import OUTPUTS

STAGE_OF = {"model": "adapter", "bridge": "bridge"}
MADE_WITH = {"adapter": "prior", "bridge": "decoder"}
"""An export brings this part with it, so the run does not train one."""


def find_origins(names: Sequence[str], output: Path) -> dict[str, Path]:
    """Map `adapter` and `bridge` to their exports. A name is a folder, a hub id, or an earlier run's folder."""
    origins: dict[str, Path] = {}
    for folder in map(locate_export, names):
        if folder.resolve().is_relative_to(output.resolve()):
            raise UserError(f"--from {folder} is part of {output}, which this run writes; choose another --output.")
        parts = [part for kind in MADE_WITH if ((part := folder / OUTPUTS[kind]) / MANIFEST).is_file()]
        for export in parts or [folder]:
            manifest = read_export(export, *STAGE_OF)
            if origins.setdefault(STAGE_OF[manifest["kind"]], export) != export:
                raise UserError(f"--from names two exports of kind '{manifest['kind']}'; give one.")
            if expert := manifest.get("expert"):
                raise UserError(f"{export} has only the {expert} expert's adapters; join both with `c2r combine`.")
    return origins
