"""Write `last.ckpt` on a timer and on signals such as Ctrl-C, and find it again when the same job restarts."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from c2r.console import say
from c2r.data.loading import STOP_SIGNALS
from c2r.data.storage import Folder
from c2r.errors import UserError
from c2r.files import staged

CHECKPOINT_NAME = "last.ckpt"


def read_checkpoint(path: Path, fix: str, name: str | None = None) -> dict[str, Any]:
    """Open one without building any object or reading its tensors. `name` is what the user calls it."""
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True, mmap=True)
        return checkpoint | {"global_step": int(checkpoint["global_step"])}
    except Exception as error:  # torch raises several kinds
        fault = "is damaged, is no checkpoint, or holds more than weights" if path.is_file() else "is not a file"
        raise UserError(f"{name or path} {fault}; {fix}.") from error


@contextmanager
def checked_checkpoint(name: str) -> Iterator[Path]:
    """Yield a path or a URL as a file that holds only weights.

    Given a URL, Lightning would unpickle anything, and take an earlier download of the same base name for it.
    """
    place, _, base_name = name.rpartition("/")
    with ExitStack() as stack:
        path = Path(name).absolute()  # Lightning takes a path that starts with `http` for a URL
        if (folder := Folder(place)).is_remote:
            path = Path(stack.enter_context(TemporaryDirectory()), CHECKPOINT_NAME)
            with suppress(FileNotFoundError):
                folder.copy(base_name, path)
        read_checkpoint(path, "give a run's last.ckpt as --ckpt_path", name)
        yield path


class _WholeFileIO(TorchCheckpointIO):
    """Lightning's own writer fills a file in /tmp and copies it over, so a kill can leave half a checkpoint."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with staged(Path(path)) as partial, partial.open("wb") as file:
            torch.save(checkpoint, file)
            file.flush()
            os.fsync(file.fileno())


class TimedCheckpoint(Checkpoint):
    """Keeps `last.ckpt` in the run's log folder. It holds the last finished optimiser step."""

    def __init__(self, every_seconds: float = 600, resume: bool = True) -> None:
        """Set the timer.

        Args:
            every_seconds: The most work that a crash can cost.
            resume: Without --ckpt_path, go on from the latest checkpoint of the same job, if there is one.
        """
        self.every_seconds, self.resume = every_seconds, resume
        self.job: dict[str, str] = {}
        """A hash of each setting and input that decides the result. The command line fills it in."""

    def find(self, trainer: Trainer) -> Path | None:
        """Return the furthest checkpoint that this job has already written."""
        root = Path(getattr(trainer.logger, "root_dir", None) or trainer.default_root_dir)
        ours, others = {}, {}
        for path in [*root.glob(CHECKPOINT_NAME), *root.glob(f"*/{CHECKPOINT_NAME}")] if self.resume else []:
            checkpoint = read_checkpoint(path, "move it away, or add --checkpoint.resume false")
            theirs = checkpoint.get("c2r", {}).get("job") or dict.fromkeys(self.job)
            # A setting that only one of the two has came with another release, and is at its default.
            if changed := [name for name, value in self.job.items() if theirs.get(name, value) != value]:
                others[path] = changed[0]
            else:
                ours[checkpoint["global_step"]] = path
        if trainer.is_global_zero and ours:
            say(f"Resuming {ours[max(ours)]} after step {max(ours)}.")
        elif trainer.is_global_zero and others:
            latest = max(others, key=lambda path: path.stat().st_mtime)
            say(f"Starting afresh: {latest} differs in `{others[latest]}`. To go on from it, give it as --ckpt_path.")
        return ours[max(ours)].absolute() if ours else None

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint.setdefault("c2r", {})["job"] = self.job

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if _highest(trainer, trainer.global_step) != -_highest(trainer, -trainer.global_step):
            raise UserError("The ranks found different checkpoints; put `trainer.default_root_dir` on shared storage.")
        trainer.strategy.checkpoint_io = _WholeFileIO()
        self.saved_at, self.saved_step, self.received = time.monotonic(), trainer.global_step, 0
        if threading.current_thread() is threading.main_thread():
            # These replace Lightning's, which save or broadcast wherever a signal finds each rank. Lightning puts
            # the earlier handlers back when `fit` ends.
            for number in STOP_SIGNALS:
                signal.signal(number, self._note)

    def _note(self, number: int, _: Any) -> None:
        """A step can take minutes, so a second Ctrl-C does not wait for it."""
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        is_due = time.monotonic() - self.saved_at >= self.every_seconds
        reason = _highest(trainer, self.received or is_due)  # 1 for the timer, or a signal's number
        if reason and trainer.global_step > self.saved_step:
            self._save(trainer)
        if reason > 1:
            if trainer.is_global_zero:
                say(f"Stopped by {signal.Signals(reason).name} after step {trainer.global_step}; run again to resume.")
            raise SystemExit(128 + reason)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._save(trainer)

    def _save(self, trainer: Trainer) -> None:
        for logger in trainer.loggers:
            logger.save()
        trainer.save_checkpoint(Path(trainer.log_dir or ".") / CHECKPOINT_NAME, weights_only=False)
        self.saved_at, self.saved_step = time.monotonic(), trainer.global_step


def _highest(trainer: Trainer, value: int) -> int:
    """Agree on a number among the ranks."""
    return int(trainer.strategy.reduce(torch.tensor(int(value), device=trainer.strategy.root_device), reduce_op="max"))
