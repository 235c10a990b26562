"""What the four LightningModules share: frozen networks, logging, the optimiser and the final export."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from lightning import Callback, LightningModule
from lightning.pytorch.callbacks import Timer
from torch import Tensor
from torch.optim import Optimizer

from c2r.data.batches import Batch
from c2r.data.batching import require_length
from c2r.exports.tensor_names import checkpoint_from_stable, checkpoint_to_stable
from c2r.files import require_vacant, require_writable
from c2r.runtime.placement import Placement
from c2r.runtime.settings import Runtime
from c2r.training.callbacks.monitor import Monitor
from c2r.training.callbacks.previews import Previews
from c2r.training.checkpoints import resuming
from c2r.training.checkpoints.files import checked_checkpoint
from c2r.training.guard import GradientGuard, spread_if_not_finite
from c2r.training.lightning_internals import rewind_to_step, set_max_steps
from c2r.training.logger import without_secrets
from c2r.training.optimizer import Optimization, ScheduledAdamW
from c2r.training.strategies import FrozenFSDP, prepare_trainer

_IF_NOT_FINITE = "lower the learning rate, and give the last checkpoint as --ckpt_path"


class Trainable[B: Batch](LightningModule, ABC):
    """A module whose tree holds only what trains, so that checkpoints and DDP never see the rest."""

    run_name = "lightning_logs"
    """The folder of this kind's runs, unless the logger names one."""

    def __init__(
        self, optimization: Optimization | None, export_dir: Path | None, runtime: Runtime | None = None
    ) -> None:
        super().__init__()
        self.optimization, self.runtime = optimization or Optimization(), runtime or Runtime()
        self.export_dir = None if export_dir is None else Path(export_dir)
        self.frozen: dict[str, Any] = {}
        self.guard, self.is_placed, self.is_fitting = GradientGuard(), False, False
        self.ranks_per_copy = 1
        """How many ranks share the frozen weights, and so must run them together."""
        self.on_sampling_step: Callable[[float], Any] = lambda _share: None
        """For a long `preview` to call after each step, so that a signal can stop it."""

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *arguments: Any, **options: Any) -> Self:
        """Like Lightning's, but a damaged file is refused."""
        with checked_checkpoint(str(checkpoint_path)) as file:
            return super().load_from_checkpoint(file, *arguments, **options)

    def hold_frozen(self, **networks: Any) -> None:
        """Set attributes without registering them as submodules."""
        self.frozen.update(networks)
        vars(self).update(networks)

    @abstractmethod
    def place(self, placement: Placement) -> None:
        """Put what is frozen on the device, since Lightning moves only the module's tree."""

    @abstractmethod
    def losses(self, batch: B) -> dict[str, Tensor]:
        """Return the `loss`, and any other scalars to log."""

    @abstractmethod
    def preview(self, batch: B) -> dict[str, Tensor]:
        """Return named uint8 images or clips, one for each sample, to be shown side by side."""

    @abstractmethod
    def identity(self) -> Any:
        """Identify the frozen weights, so that a run is not resumed after they have been replaced."""

    @abstractmethod
    def export(self, folder: Path) -> None:
        """Write the trained model."""

    def download(self) -> None:
        """Download, without loading it, what `place` will need. Building the module has fetched the rest."""

    @property
    def data(self) -> Any:
        """The data module of the run."""
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def setup(self, stage: str) -> None:
        prepare_trainer(self.trainer)
        self.is_fitting = stage == "fit"
        if self.is_fitting:
            set_max_steps(
                self.trainer, self.data.num_steps(self.trainer) if self.data else require_length(self.trainer.max_steps)
            )
            self.require_export_dir()
        if not self.is_placed:
            strategy = self.trainer.strategy
            device, mesh = strategy.root_device, strategy.mesh() if isinstance(strategy, FrozenFSDP) else None
            self.place(Placement(device, self.runtime.dtype(device), mesh, self.runtime.offload_text_encoder))
            self.is_placed, self.ranks_per_copy = True, 1 if mesh is None else mesh.size()

    def require_export_dir(self) -> None:
        """Check before training that the export can be written after it."""
        if self.export_dir:
            require_vacant(self.export_dir, "set another `model.export_dir` or remove it")
            require_writable(self.export_dir)

    def configure_callbacks(self) -> list[Callback]:
        return [Monitor(), Previews()]

    def training_step(self, batch: B) -> dict[str, Any]:
        losses = self.losses(batch)
        terms = {name: value.detach() for name, value in losses.items()}
        self.log_dict({f"train/{name}": value for name, value in terms.items()}, logger=False)  # `Monitor` writes them
        return {"loss": spread_if_not_finite(losses["loss"]), "terms": terms}

    def validation_step(self, batch: B) -> None:
        self._log_losses(batch, "val")

    def test_step(self, batch: B) -> None:
        self._log_losses(batch, "test")

    def _log_losses(self, batch: B, split: str) -> None:
        losses = {f"{split}/{name}": value for name, value in self.losses(batch).items()}
        self.log_dict(losses, batch_size=len(batch), sync_dist=True)

    def configure_optimizers(self) -> Optimizer:
        return self.optimization.build(p for p in self.parameters() if p.requires_grad)

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        """Guard the gradient. The rate follows the steps or, when `max_time` will end the run first, the clock."""
        self.guard(self, self.global_step, self.optimization.max_gradient_norm)
        progress = self.global_step / self.trainer.max_steps
        for timer in self.trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(timer, Timer) and (remaining := timer.time_remaining()) is not None:
                spent = timer.time_elapsed() / (timer.time_elapsed() + remaining)
                progress = max(progress, self.trainer.strategy.broadcast(spent))
        assert isinstance(optimizer, ScheduledAdamW)
        optimizer.set_factor(self.optimization.factor(self.global_step, progress))

    def on_fit_end(self) -> None:
        """Export. Unlike `on_train_end`, this also runs when a resumed checkpoint has no steps left."""
        self.trainer.strategy.barrier()  # every rank has found the folder vacant
        resuming.require_finite(self.state_dict(), f"nothing was exported; {_IF_NOT_FINITE}")
        if self.export_dir and self.trainer.is_global_zero:
            self.export(self.export_dir)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        resuming.require_finite(checkpoint["state_dict"], f"it was not saved; {_IF_NOT_FINITE}")
        checkpoint_to_stable(checkpoint, self, next(iter(self.trainer.optimizers), None))
        resuming.stamp(checkpoint, self)
        for key in {"hyper_parameters", "datamodule_hyper_parameters"} & checkpoint.keys():
            checkpoint[key] = without_secrets(checkpoint[key])  # a subclass has called `save_hyperparameters`

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        resuming.require_version(checkpoint)
        checkpoint_from_stable(checkpoint, self, self.configure_optimizers())
        resuming.verify(checkpoint, self)
        if self.is_fitting:
            rewind_to_step(checkpoint, self.trainer.accumulate_grad_batches)
