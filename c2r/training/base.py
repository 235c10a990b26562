"""What the four LightningModules share: frozen networks, logging, the optimiser and the final export."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from lightning import LightningModule
from lightning.pytorch.callbacks import Timer
from torch import Tensor
from torch.optim import Optimizer

from c2r.data.stream import Batch
from c2r.errors import UserError
from c2r.files import require_vacant
from c2r.training.optimizer import MuonAdamW, Optimization

CHECKPOINT_VERSION = 1


class Trainable(LightningModule, ABC):
    """A module whose tree holds only what trains, so that checkpoints and DDP never see the rest."""

    def __init__(self, optimization: Optimization | None, export_dir: Path | None) -> None:
        super().__init__()
        self.optimization = optimization or Optimization()
        self.export_dir = None if export_dir is None else Path(export_dir)
        self.frozen: dict[str, Any] = {}

    def hold_frozen(self, **networks: Any) -> None:
        """Set attributes without registering them as submodules."""
        self.frozen.update(networks)
        vars(self).update(networks)

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the `loss`, and any other scalars to log."""

    @abstractmethod
    def export(self, folder: Path) -> None:
        """Write the trained model."""

    @property
    def data(self) -> Any:
        """The data module of the run."""
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def setup(self, stage: str) -> None:
        if stage == "fit":
            if self.trainer.max_steps < 0:
                raise UserError("Training is counted in steps, not epochs; set `trainer.max_steps`.")
            if self.export_dir:
                require_vacant(self.export_dir, "set another `model.export_dir` or remove it")
        for network in self.frozen.values():
            network.to(self.trainer.strategy.root_device)

    def training_step(self, batch: Batch) -> Tensor:
        return self._step(batch, "train")

    def validation_step(self, batch: Batch) -> Tensor:
        return self._step(batch, "val")

    def test_step(self, batch: Batch) -> Tensor:
        return self._step(batch, "test")

    def _step(self, batch: Batch, split: str) -> Tensor:
        losses = self.losses(batch)
        for name, value in losses.items():
            self.log(f"{split}/{name}", value, batch_size=len(batch["seed"]), sync_dist=not self.training)
        return losses["loss"]

    def configure_optimizers(self) -> Optimizer:
        return MuonAdamW((p for p in self.parameters() if p.requires_grad), self.optimization)

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        """Follow the steps or, when `max_time` will end the run first, the clock."""
        progress = self.global_step / self.trainer.max_steps
        for timer in self.trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(timer, Timer) and (remaining := timer.time_remaining()) is not None:
                spent = timer.time_elapsed() / (timer.time_elapsed() + remaining)
                progress = max(progress, self.trainer.strategy.broadcast(spent))
        assert isinstance(optimizer, MuonAdamW)
        optimizer.set_factor(self.optimization.factor(self.global_step, progress))

    def on_fit_end(self) -> None:
        """Export. Unlike `on_train_end`, this also runs when a resumed checkpoint has no steps left."""
        if self.export_dir and self.trainer.is_global_zero:
            self.export(self.export_dir)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["c2r"] = {"format_version": CHECKPOINT_VERSION, "module": type(self).__name__}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stamp, name = checkpoint.get("c2r", {}), type(self).__name__
        if stamp.get("format_version", 0) > CHECKPOINT_VERSION:
            raise UserError(f"This checkpoint has format version {stamp['format_version']}; upgrade c2r.")
        shapes = [{key: t.shape for key, t in state.items()} for state in (checkpoint["state_dict"], self.state_dict())]
        if different := sorted(key for key, _ in shapes[0].items() ^ shapes[1].items()):
            raise UserError(
                f"This checkpoint does not fit this {name} (at {different[0]}); use the config it was trained with."
            )
