"""`fit`, `validate`, `test` and `predict`, through LightningCLI."""

import json
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from types import NoneType
from typing import Any, Union, get_args

import torch
from jsonargparse import ArgumentError, Namespace, set_parsing_settings
from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from torch._dynamo.exc import ShortenTraceback

from c2r.data.loading import ShardDataModule
from c2r.data.seeds import derive_seed
from c2r.errors import UserError, causes, faulty_setting, one_line
from c2r.models.precision import best_device, has_fast_bf16
from c2r.training.base import Trainable
from c2r.training.callbacks import PredictionWriter, StepProgress
from c2r.training.checkpoints import TimedCheckpoint, checked_checkpoint
from c2r.training.logger import RunLogger
from c2r.training.strategies import prepare_trainer

NO_CONFIG = "Say what to run, as in --config configs/bridge/mini.yaml."
_THE_JOB = ("model.", "data.", "seed_everything", "trainer.max_steps", "trainer.max_epochs", "trainer.accumulate_")
_NOT_THE_JOB = (
    *(f"model.{key}" for key in ("class_path", "bridge", "prior", "decoder", "extends", "export_dir", "bundle_prior")),
    *("model.runtime", "model.sampling", "model.hint.bridge", "data.path", "data.num_workers"),
)


class Launcher(LightningCLI):
    """LightningCLI with c2r's defaults. Creating one runs the command."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        with ExitStack() as self.held:
            super().__init__(*arguments, **options)

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(TimedCheckpoint, "checkpoint")
        # A limit of 1 is one batch, and 1.0 is all. The order of Lightning's hint, which decides how 1 is read,
        # depends on which equal union `typing` happened to cache first.
        for action in parser._actions:
            if get_args(getattr(action, "_typehint", None)) == (float, int, NoneType):
                action._typehint = Union[int, float, None]  # type: ignore[attr-defined]  # noqa: UP007

    @property
    def settings(self) -> Namespace:
        """The command's stacked and resolved config."""
        return self.config[self.config.subcommand]

    def _parse_ckpt_path(self) -> None:
        """Lightning would take settings from the file, among them classes to import. This only checks it."""
        self.ckpt_path = self.settings.ckpt_path
        if self.ckpt_path and self.ckpt_path not in ("last", "best", "hpc"):  # which Lightning resolves
            self.ckpt_path = self.held.enter_context(checked_checkpoint(str(self.ckpt_path)))

    def _prepare_subcommand_kwargs(self, subcommand: str) -> dict[str, Any]:
        return super()._prepare_subcommand_kwargs(subcommand) | {"ckpt_path": self.ckpt_path}

    def before_instantiate_classes(self) -> None:
        if self.subcommand != "fit" and not self.settings.ckpt_path:
            raise UserError(f"`{self.subcommand}` would run untrained weights; add --ckpt_path with a last.ckpt.")
        self.trainer_defaults["callbacks"] = [PredictionWriter()]
        if self.settings.trainer.enable_progress_bar is not False:
            self.trainer_defaults["callbacks"].append(StepProgress())

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        if self.settings.trainer.logger in (None, True):
            kwargs.setdefault("logger", RunLogger(self.settings.trainer.default_root_dir or "."))
        try:
            trainer = super().instantiate_trainer(**kwargs)
        except (ValueError, MisconfigurationException) as error:  # such as more devices than the machine has
            raise UserError(f"The `trainer` settings do not fit: {one_line(error)}") from error
        prepare_trainer(trainer)
        return trainer

    def fit(self, **kwargs: Any) -> None:
        """Train, from where the same job last stopped."""
        checkpoint = self.config_init["fit"]["checkpoint"]
        checkpoint.job = self._job()
        self.trainer.fit(**kwargs | {"ckpt_path": kwargs["ckpt_path"] or checkpoint.find(self.trainer)})

    def _job(self) -> dict[str, str]:
        """List what decides the result of a run. Inputs count by their content, not by their paths."""
        settings = self.settings
        divided = ["data.batch_size"] if settings.data.init_args.global_batch_size else []
        job = {
            "frozen weights": self.model.identity(),
            "shards": [s["sha256"] for s in self.datamodule.index["shards"]],
        }
        for key, value in settings.items():
            name = key.replace(".init_args", "")
            if name.startswith(_THE_JOB) and not name.startswith((*_NOT_THE_JOB, *divided)):
                job[name] = value
        return {name: f"{derive_seed(json.dumps(value, default=str)):016x}" for name, value in job.items()}


class SettingsReader(Launcher):
    """Parses a command line, and builds nothing."""

    def instantiate_classes(self) -> None:
        pass

    def _run_subcommand(self, subcommand: str) -> None:
        pass


def read_settings(arguments: Sequence[str], reader: type[SettingsReader] = SettingsReader) -> dict[str, Any]:
    """Return the stacked and resolved config of `fit`, as plain values."""
    launcher = launch(["fit", *arguments], reader)
    return json.loads(launcher._parser("fit").dump(launcher.settings, "json", skip_none=False))


def launch(arguments: Sequence[str], launcher: type[Launcher] = Launcher) -> Launcher:
    """Run a command line such as `["fit", "--config", "configs/bridge/mini.yaml"]`."""
    # Together with "omegaconf+", this resolves interpolations after all the files are stacked.
    set_parsing_settings(omegaconf_absolute_to_relative_paths=True)
    parser: dict[str, Any] = {"parser_mode": "omegaconf+", "exit_on_error": False}
    defaults = {
        "precision": "bf16-mixed" if has_fast_bf16(best_device()) else "32-true",
        "accelerator": best_device().type,
        "devices": 1,
        "max_epochs": -1,  # not Lightning's 1,000
        "check_val_every_n_epoch": None,
        "val_check_interval": 1000,
        "num_sanity_val_steps": 0,
        "enable_model_summary": False,
        "inference_mode": False,  # FSDP gathers into buffers that outlive a validation
    }
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "LightningCLI's args parameter")
            return launcher(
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
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):  # which Lightning turns into a silent failure
            raise stop.__context__ from None
        raise
    except ArgumentError as error:
        is_bare = "arguments are required" in str(error) and len(arguments) == 1
        raise UserError(NO_CONFIG if is_bare else faulty_setting(error)) from error
    except torch.OutOfMemoryError as error:
        raise UserError(
            "The GPU ran out of memory; lower `data.batch_size`, or stack configs/cluster/fsdp.yaml. "
            "`c2r plan` estimates what a config needs."
        ) from error
    except ShortenTraceback as error:  # what a compiler's back end raises, as when there is no C compiler
        raise UserError(f"Compiling failed; add --model.runtime.compile false. ({one_line(error, 200)})") from error
    except ValueError as error:
        # jsonargparse wraps whatever a constructor raises in a page about types.
        for cause in causes(error):
            if isinstance(cause, UserError):
                raise cause from None
        raise
