"""An experiment's settings: its shipped file, and the user's stacked on it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from c2r.errors import UserError, one_line


def stack(base: Path, overlays: Sequence[Path]) -> Any:
    """Merge the files. An overlay may only have top-level keys that `base` has."""
    settings: Any = OmegaConf.load(base)
    for path in overlays:
        try:
            layer: Any = OmegaConf.load(path)
            if unknown := [key for key in layer if key not in settings]:
                raise UserError(f"{path} sets `{unknown[0]}`; choose from {', '.join(settings)}.")
            settings = OmegaConf.merge(settings, layer)
        except (OmegaConfBaseException, yaml.YAMLError, TypeError, UnicodeDecodeError) as error:
            raise UserError(f"{path} does not fit {base.name}: {one_line(error)}") from error
    return OmegaConf.to_container(settings)
