"""Progress for log files, and the files that `predict` writes."""

import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from torch import Tensor

from c2r.console import say
from c2r.files import staged
from c2r.media.frames import encode_png
from c2r.media.writer import write_video
from c2r.runtime.tensors import to_frames

SECONDS_BETWEEN_LINES = 15


class StepProgress(ProgressBar):
    """A line every few seconds, which reads the same on a terminal and in a cluster's log."""

    is_enabled = True

    def disable(self) -> None:
        self.is_enabled = False

    def enable(self) -> None:
        self.is_enabled = True

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.since, self.since_step = time.monotonic(), trainer.global_step
        self.losses: list[Tensor] = []

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        self.losses.append(trainer.callback_metrics["train/loss"])
        seconds, steps = time.monotonic() - self.since, trainer.global_step - self.since_step
        steps_left = trainer.max_steps - trainer.global_step
        if steps and (seconds >= SECONDS_BETWEEN_LINES or not steps_left or trainer.should_stop):
            if self.is_enabled:
                say(
                    f"  step {trainer.global_step}/{trainer.max_steps}  loss {sum(self.losses) / len(self.losses):.4f}"
                    f"  {seconds / steps:.3g} s a step  {timedelta(seconds=round(steps_left * seconds / steps))} left"
                )
            self.on_train_start(trainer, module)


class PredictionWriter(Callback):
    """Writes what `predict_step` returns to the log folder: images as PNG, clips as MP4."""

    def on_predict_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.folder = Path(trainer.log_dir or ".") / "predictions"

    def on_predict_batch_end(self, trainer: Trainer, module: Any, outputs: Tensor, batch: Any, *_: Any) -> None:
        for pixels, seed in zip(to_frames(outputs), batch.seed.tolist(), strict=True):
            if pixels.ndim == 4:
                write_video(self.folder / f"{seed:016x}.mp4", pixels, module.data.fps)
            else:
                with staged(self.folder / f"{seed:016x}.png") as partial:
                    partial.write_bytes(encode_png(pixels))

    def on_predict_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.is_global_zero:
            say(f"Wrote {self.folder}")
