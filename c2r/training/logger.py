"""The default logger."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from lightning.pytorch.utilities import rank_zero_only


class RunLogger(TensorBoardLogger):
    """TensorBoard's events and a `metrics.csv` of the same scalars, both in `save_dir/name/version_N`."""

    def __init__(self, save_dir: str | Path, name: str = "lightning_logs", version: int | str | None = None) -> None:
        """Choose the folder.

        Args:
            save_dir: The folder of all logs.
            name: The folder of this config's runs. `fit` looks there for a checkpoint to resume.
            version: By default, the next free number.
        """
        super().__init__(save_dir, name, version, default_hp_metric=False)

    @cached_property
    def _table(self) -> CSVLogger:
        table = CSVLogger(self.log_dir, name="", version="")
        with warnings.catch_warnings(action="ignore"):  # that the folder is not empty
            _ = table.experiment
        return table

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        super().log_metrics(metrics, step)
        self._table.log_metrics(dict(metrics), step)

    @rank_zero_only
    def save(self) -> None:
        self.experiment.flush()
        self._table.save()

    @rank_zero_only
    def finalize(self, status: str) -> None:
        if self._experiment is not None:
            self._table.save()
            self._experiment.close()
