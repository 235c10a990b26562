"""Write `last.ckpt` on a timer and on signals such as Ctrl-C, and find it again when the same run restarts."""

import shlex
import signal
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from c2r.data.datamodule import STOP_SIGNALS
from c2r.errors import UserError
from c2r.training.checkpoints.files import CHECKPOINT_NAME, checkpoint_id, read_checkpoint, verify_checksums
from c2r.training.checkpoints.identity import RunIdentity
from c2r.training.checkpoints.resuming import require_version
from c2r.training.strategies import max_over_ranks, say_on_rank_zero

AFRESH = "--checkpoint.resume false"
_IF_DAMAGED = f"move it away to resume from an earlier version's, or add {AFRESH} to start afresh"


class TimedCheckpoint(Checkpoint):
    """Keeps `last.ckpt` in the run's log folder. It holds the last finished optimiser step."""

    def __init__(self, every_seconds: float = 600, resume: bool = True) -> None:
        """Set the timer.

        Args:
            every_seconds: The most work that a crash can cost.
            resume: Go on from this run's latest checkpoint. If false, start afresh, or from --ckpt_path.
        """
        self.every_seconds, self.resume = every_seconds, resume
        self.stamp: dict[str, Any] = {}
        """What each checkpoint records of its run. `choose` fills it in."""
        self.untrained: tuple[int, str] | None = None
        """The step of a checkpoint made with other settings, and why the run may not end there."""
        self.stop_signal, self.is_training = 0, False

    def choose(
        self, trainer: Trainer, run: RunIdentity, earlier: Sequence[Path], ckpt_path: Path | None
    ) -> Path | None:
        """Return the checkpoint to go on from, if any.

        Args:
            trainer: Only its rank zero prints.
            run: The run that is starting.
            earlier: The checkpoints in its log folder, oldest first.
            ckpt_path: The file of --ckpt_path. Checkpoints that this run has since saved from it take precedence.
        """
        checkpoints = {path: read_checkpoint(path, _IF_DAMAGED) for path in earlier if self.resume}
        origin = checkpoint_id(ckpt_path) if ckpt_path else None
        matching = [
            path
            for path, checkpoint in checkpoints.items()
            if not run.differences(checkpoint) and (not ckpt_path or origin in checkpoint["c2r"].get("origins", ()))
        ]
        self.stamp = run.stored()
        for checkpoint in checkpoints.values():
            require_version(checkpoint)
        if matching:
            path = max(
                matching,
                key=lambda path: (checkpoints[path]["c2r"].get("max_steps", 0), checkpoints[path]["global_step"]),
            )
            verify_checksums(path, _IF_DAMAGED)
            checkpoint, name = checkpoints[path], str(path)
        elif ckpt_path:
            path, checkpoint, name = ckpt_path, read_checkpoint(ckpt_path, _IF_DAMAGED), "--ckpt_path"
        elif checkpoints:
            path = earlier[-1]
            verify_checksums(path, _IF_DAMAGED)
            last = checkpoints[path]
            raise UserError(
                f"The last run in this log folder differs in {_listed(run.differences(last))}. To start afresh, "
                f"add {AFRESH}; to go on from its step {last['global_step']} with the new settings, add "
                f"--ckpt_path {shlex.quote(str(path))}"
            )
        else:
            return None
        step, changes = checkpoint["global_step"], run.differences(checkpoint)
        self.stamp["origins"] = [*checkpoint.get("c2r", {}).get("origins", ()), checkpoint_id(path)]
        if unapplied := changes + [f"the callback `{name}`" for name in run.added_callbacks(checkpoint)]:
            fix = f"to go on, make the run longer; to start afresh, give {AFRESH} and no --ckpt_path"
            self.untrained = step, f"{name} differs in {_listed(unapplied)}, but has no step left after {step}; {fix}."
        remark = f", though it differs in {_listed(changes)}" if changes else ""
        say_on_rank_zero(trainer, f"Resuming {name} after step {step}{remark}.")
        return path.absolute()

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint.setdefault("c2r", {}).update(self.stamp)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if max_over_ranks(trainer, trainer.global_step) != -max_over_ranks(trainer, -trainer.global_step):
            raise UserError("The ranks found different checkpoints; put `trainer.default_root_dir` on shared storage.")
        self.saved_at, self.saved_step = time.monotonic(), trainer.global_step
        self.stop_signal, self.is_training = 0, True
        if threading.current_thread() is threading.main_thread():
            # These replace Lightning's, which save or broadcast wherever a signal finds each rank. Lightning puts
            # the earlier handlers back when `fit` ends.
            for number in STOP_SIGNALS:
                signal.signal(number, self._on_signal)

    def _on_signal(self, number: int, _: Any) -> None:
        """A step can take minutes, so a second Ctrl-C does not wait for it."""
        if number == self.stop_signal == signal.SIGINT:
            raise KeyboardInterrupt
        self.stop_signal = number

    def poll(self, trainer: Trainer, is_due: bool = False) -> None:
        """Save if that `is_due` on any rank; after a signal, save and stop. All ranks must call it together."""
        if not self.is_training:
            return
        reason = max_over_ranks(trainer, self.stop_signal or is_due)  # 1 if due, or a signal's number
        if reason and trainer.global_step > self.saved_step:
            self._save(trainer)
        if reason > 1:
            name = signal.Signals(reason).name
            say_on_rank_zero(trainer, f"Stopped by {name} after step {trainer.global_step}; run again to resume.")
            raise SystemExit(128 + reason)

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self.poll(trainer, time.monotonic() - self.saved_at >= self.every_seconds)

    def on_validation_batch_start(self, trainer: Trainer, *_: Any) -> None:
        """Save before validating, since a preview may take longer than a scheduler's warning."""
        self.poll(trainer, is_due=True)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.is_training = False
        self._save(trainer)

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        """Runs before the module's export, which would hold weights that the new settings never touched."""
        if self.untrained and trainer.global_step == self.untrained[0]:
            raise UserError(self.untrained[1])

    def _save(self, trainer: Trainer) -> None:
        for logger in trainer.loggers:
            logger.save()
        trainer.save_checkpoint(Path(trainer.log_dir or ".") / CHECKPOINT_NAME, weights_only=False)
        self.saved_at, self.saved_step = time.monotonic(), trainer.global_step


def _listed(differences: Sequence[str]) -> str:
    return ", ".join(differences[:2]) + (f" and {len(differences) - 2} more" if len(differences) > 2 else "")
