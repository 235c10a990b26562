"""The default logger, and the masking of secrets in what any logger receives."""

import re
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import TensorBoardLogger

from c2r.errors import hide_secrets

_SECRET_NAME = re.compile(r"(.*_)?(api_key|access_key|password|secret|secret_key|token)", re.IGNORECASE)


class RunLogger(TensorBoardLogger):
    """TensorBoard's events in `save_dir/name/version_N`, where `fit` looks for a checkpoint to resume.

    `Monitor` adds a `CSVLogger` to it, which writes `metrics.csv` in the same folder.
    """

    def __init__(self, save_dir: str | Path, name: str = "lightning_logs", version: int | str | None = None) -> None:
        super().__init__(save_dir, name, version, default_hp_metric=False, flush_secs=10)


def without_secrets(value: Any) -> Any:
    """Mask the credentials in URLs, and settings with a name like `api_key`, throughout nested hyperparameters."""
    match value:
        case dict():
            return {k: "***" if v and _SECRET_NAME.fullmatch(str(k)) else without_secrets(v) for k, v in value.items()}
        case list():
            return list(map(without_secrets, value))
    return hide_secrets(value) if isinstance(value, str) else value
