"""A folder for each run, whatever its logger, with the run's config in it."""

from functools import cached_property
from pathlib import Path

import yaml
from lightning import LightningModule, Trainer
from lightning.pytorch.cli import SaveConfigCallback
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

from c2r.files import clear_leftovers, write_text
from c2r.training.checkpoints.files import CHECKPOINT_NAME
from c2r.training.launch.config_text import storable
from c2r.training.logger import without_secrets


class RunTrainer(Trainer):
    """Lightning's Trainer, with a `log_dir` of its own for each run."""

    run_name = "lightning_logs"
    """With a logger that numbers no folders, such as W&B's, runs go in `default_root_dir/run_name/version_N`."""

    @cached_property
    def _layout(self) -> TensorBoardLogger | CSVLogger:
        if isinstance(self.logger, TensorBoardLogger | CSVLogger):
            return self.logger
        return CSVLogger(self.default_root_dir, self.run_name)  # used only for its paths

    @property
    def log_dir(self) -> str:
        """This run's folder. It is broadcast, so every rank must read it."""
        return self.strategy.broadcast(self._layout.log_dir)

    @property
    def runs_dir(self) -> Path:
        """The folder of this config's `version_N` folders."""
        return Path(self._layout.root_dir)

    def earlier_checkpoints(self) -> list[Path]:
        """List the checkpoints of this config's runs, oldest first."""
        paths = {*self.runs_dir.glob(CHECKPOINT_NAME), *self.runs_dir.glob(f"*/{CHECKPOINT_NAME}")}
        if self._layout is not self.logger:  # where checkpoints of format 2 lie, with such a logger
            paths |= set(Path(self.default_root_dir).glob(CHECKPOINT_NAME))
        return sorted(paths, key=lambda path: (path.stat().st_mtime_ns, path))

    def clear_leftovers(self) -> None:
        """Remove the half-written checkpoints of killed runs. Skip the folders of `predict`, which takes no lock."""
        for folder in self.runs_dir.glob("version_*"):
            if not (folder / "predictions").exists():
                clear_leftovers(folder)


class SaveConfig(SaveConfigCallback):
    """Writes `config.yaml` whole, and without passwords, and logs the same settings as hyperparameters."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        path = Path(trainer.log_dir or ".") / self.config_filename
        if trainer.is_global_zero:
            write_text(path, text := storable(self.parser.dump(self.config, skip_none=False)))
            for logger in trainer.loggers if self.config.trainer.enable_autolog_hparams else ():
                logger.log_hyperparams(without_secrets(yaml.safe_load(text)))
