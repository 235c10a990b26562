"""`fit`, `validate`, `test` and `predict`, through LightningCLI."""

import io
import json
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from jsonargparse import ArgumentError, Namespace, set_parsing_settings
from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from c2r.data.datamodule import ShardDataModule
from c2r.data.shards import read_index
from c2r.errors import UserError, causes, faulty_setting, one_line
from c2r.files import claimed
from c2r.runtime.precision import best_device, has_fast_bf16
from c2r.training.base import Trainable
from c2r.training.callbacks.progress import PredictionWriter, StepProgress
from c2r.training.checkpoints.callback import TimedCheckpoint
from c2r.training.checkpoints.files import checked_checkpoint
from c2r.training.checkpoints.identity import RunIdentity
from c2r.training.launch import from_export
from c2r.training.launch.config_text import ConfigParser, protect, restore, storable
from c2r.training.launch.run_folder import RunTrainer, SaveConfig
from c2r.training.lightning_internals import BaseCLI, prefer_integers
from c2r.training.logger import RunLogger
from c2r.training.strategies import prepare_trainer

NO_CONFIG = "Say what to run, as in --config configs/bridge/mini.yaml."
_DEVICES = {"cpu": "cpu", "cuda": "cuda", "gpu": "cuda"}


class Launcher(BaseCLI):
    """LightningCLI with c2r's defaults. Creating one runs the command."""

    trainer: RunTrainer

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.command = options["args"][0]
        with ExitStack() as self.resources:
            super().__init__(*arguments, **options)

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        """Declare only the command that runs. Building the other three's parsers would take a third of parsing."""
        return {self.command: super().subcommands()[self.command]}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_lightning_class_args(TimedCheckpoint, "checkpoint")
        parser.epilog = from_export.HELP
        prefer_integers(parser)

    @property
    def settings(self) -> Namespace:
        """The command's stacked and resolved config."""
        return self.config[self.config.subcommand]

    @property
    def plain_settings(self) -> dict[str, Any]:
        """The same, as plain values."""
        return json.loads(self.parser.dump(self.config, "json", skip_none=False))[self.config.subcommand]

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        """Resolve the interpolations of config files, once. Everything else stays text."""
        printed = io.StringIO()  # by --print_config, whose output is a config too
        try:
            with redirect_stdout(printed):
                self.config = restore(parser.parse_args(list(protect(args))))
        finally:
            print(storable(printed.getvalue()), end="")
        parser.parser_mode = "yaml"  # passed on to the subcommands

    def after_instantiate_classes(self) -> None:
        """Resolve --ckpt_path to a local file whose checksums hold."""
        if self.parse_only:
            return
        subcommand = self.config.subcommand
        name = self.settings.ckpt_path
        if name == "last":  # Lightning would look for a ModelCheckpoint's, and go on with untrained weights
            name = next(reversed(self.trainer.earlier_checkpoints()), None)
            if name is None and subcommand != "fit":
                raise UserError(f"{self.trainer.runs_dir} has no checkpoint; give a run's last.ckpt as --ckpt_path.")
        path = self.resources.enter_context(checked_checkpoint(str(name))) if name else None
        self.config_init[subcommand].ckpt_path = path

    def before_instantiate_classes(self) -> None:
        if self.subcommand != "fit" and not self.settings.ckpt_path:
            raise UserError(f"`{self.subcommand}` would run untrained weights; add --ckpt_path with a last.ckpt.")
        self.trainer_defaults["callbacks"] = [PredictionWriter()]
        if self.settings.trainer.enable_progress_bar is not False:
            self.trainer_defaults["callbacks"].append(StepProgress())

    def instantiate_classes(self) -> None:
        """Name the device, and choose the precision for it and a bridge's looks, before any weight is loaded."""
        trainer = self.settings.trainer
        if trainer.accelerator in ("auto", *_DEVICES):
            device = best_device() if trainer.accelerator == "auto" else best_device(_DEVICES[trainer.accelerator])
            trainer.accelerator = device.type
            trainer.precision = trainer.precision or ("bf16-mixed" if has_fast_bf16(device) else "32-true")
        model, data = self.settings.model.get("init_args", {}), self.settings.data.get("init_args", {})
        if "looks" in model and model.looks is None:  # a bridge's heads are built before it meets its data
            model.looks = data.looks = data.looks or read_index(data.path, "pairs")["looks"]
        super().instantiate_classes()

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        if self.settings.trainer.logger in (None, True):
            kwargs.setdefault("logger", RunLogger(self.settings.trainer.default_root_dir or "."))
        try:
            # `SaveConfig` logs the hyperparameters, since Lightning would include their passwords.
            trainer = super().instantiate_trainer(**kwargs, enable_autolog_hparams=False)
        except (ValueError, MisconfigurationException) as error:  # such as more devices than the machine has
            raise UserError(f"The `trainer` settings do not fit: {one_line(error)}") from error
        assert isinstance(trainer, RunTrainer)
        trainer.run_name = self.model.run_name
        prepare_trainer(trainer)
        return trainer

    def fit(self, **kwargs: Any) -> None:
        """Train, from where the same run last stopped."""
        trainer = self.trainer
        self.model.require_export_dir()
        if trainer.is_global_zero:
            self._claim(trainer.runs_dir / "runs", f"logging to {trainer.runs_dir}", "trainer.default_root_dir")
            if export := self.model.export_dir:
                self._claim(export, f"going to write {export}", "model.export_dir")
            trainer.clear_leftovers()
        kwargs["ckpt_path"] = self.starting_point(kwargs["ckpt_path"])
        trainer.fit(**kwargs)

    def _claim(self, path: Path, activity: str, setting: str) -> None:
        try:
            self.resources.enter_context(claimed(path))
        except UserError as error:
            raise UserError(f"Another run is {activity}; wait for it, or set another `{setting}`.") from error

    def starting_point(self, ckpt_path: Path | None) -> Path | None:
        """Return the checkpoint that `fit` goes on from, if any."""
        trainer, data = self.trainer, self.datamodule
        batch, steps = data.samples_per_step(trainer), data.num_steps(trainer)
        run = RunIdentity.of(self.plain_settings, self.model, data, batch, steps)
        return self.config_init["fit"]["checkpoint"].choose(trainer, run, trainer.earlier_checkpoints(), ckpt_path)


class SettingsReader(Launcher):
    """Parses a command line, and builds nothing."""

    parse_only = True

    def instantiate_classes(self) -> None:
        pass


def read_settings(arguments: Sequence[str], reader: type[SettingsReader] = SettingsReader) -> dict[str, Any]:
    """Return the stacked and resolved config of `fit`, as plain values."""
    return launch(["fit", *arguments], reader).plain_settings


def launch(arguments: Sequence[str], launcher: type[Launcher] = Launcher) -> Launcher:
    """Run a command line such as `["fit", "--config", "configs/bridge/mini.yaml"]`."""
    # Together with "omegaconf+", this resolves interpolations after all the files are stacked.
    set_parsing_settings(omegaconf_absolute_to_relative_paths=True)
    parser: dict[str, Any] = {"parser_mode": "omegaconf+", "exit_on_error": False}
    defaults = {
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
                save_config_callback=SaveConfig,
                trainer_class=RunTrainer,
                trainer_defaults=defaults,
                seed_everything_default=0,
                auto_configure_optimizers=False,
                parser_class=ConfigParser,
                parser_kwargs=parser,
                args=from_export.expand_from(arguments),
            )
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):  # which Lightning turns into a silent failure
            raise stop.__context__ from None
        raise
    except ArgumentError as error:
        is_bare = "arguments are required" in str(error) and len(arguments) == 1
        fault = restore(faulty_setting(error))
        raise UserError(NO_CONFIG if is_bare else from_export.explained(fault, arguments)) from error
    except torch.OutOfMemoryError as error:
        raise UserError(
            "The GPU ran out of memory; lower `data.batch_size`, or stack configs/cluster/fsdp.yaml. "
            "`c2r plan` estimates what a config needs."
        ) from error
    except ValueError as error:
        # jsonargparse wraps whatever a constructor raises in a page about types.
        for cause in causes(error):
            if isinstance(cause, UserError):
                raise cause from None
        raise
