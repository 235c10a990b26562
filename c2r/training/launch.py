"""`fit`, `validate`, `test` and `predict`, through LightningCLI."""

import pickle
import warnings
from collections.abc import Sequence
from typing import Any

from jsonargparse import ArgumentError, set_parsing_settings
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from c2r.data.stream import ShardDataModule
from c2r.errors import UserError, one_line
from c2r.models.precision import best_device, has_fast_bf16
from c2r.training.base import Trainable
from c2r.training.callbacks import PredictionWriter, StepProgress, TimedCheckpoint


class _CLI(LightningCLI):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(TimedCheckpoint, "checkpoint")

    def before_instantiate_classes(self) -> None:
        config = self.config[self.subcommand]
        if self.subcommand != "fit" and not config.ckpt_path:
            raise UserError(f"`{self.subcommand}` would run untrained weights; add --ckpt_path with a last.ckpt.")
        self.trainer_defaults["callbacks"] = [PredictionWriter()]
        if config.trainer.enable_progress_bar is not False:
            self.trainer_defaults["callbacks"].append(StepProgress())


def launch(arguments: Sequence[str]) -> LightningCLI:
    """Run a command line such as `["fit", "--config", "configs/bridge/mini.yaml"]`."""
    # Together with "omegaconf+", this resolves interpolations after all the files are stacked.
    set_parsing_settings(omegaconf_absolute_to_relative_paths=True)
    parser: dict[str, Any] = {"parser_mode": "omegaconf+", "exit_on_error": False}
    defaults = {
        "precision": "bf16-mixed" if has_fast_bf16(best_device()) else "32-true",
        "accelerator": best_device().type,
        "devices": 1,
        "check_val_every_n_epoch": None,
        "val_check_interval": 1000,
        "num_sanity_val_steps": 0,
        "enable_model_summary": False,
    }
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "LightningCLI's args parameter")
            return _CLI(
                Trainable,
                ShardDataModule,
                subclass_mode_model=True,
                subclass_mode_data=True,
                trainer_defaults=defaults,
                seed_everything_default=0,
                auto_configure_optimizers=False,
                parser_kwargs=parser,
                args=list(arguments),
            )
    except ArgumentError as error:
        raise UserError(one_line(error)) from error
    except pickle.UnpicklingError as error:
        raise UserError("--ckpt_path holds more than weights, so it is not loaded; give a c2r last.ckpt.") from error
    except ValueError as error:
        # jsonargparse wraps whatever a constructor raises in a page about types.
        cause: BaseException | None = error
        while cause and not isinstance(cause, UserError):
            cause = cause.__cause__
        if cause:
            raise cause from None
        raise
