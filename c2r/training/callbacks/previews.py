"""Previews of the first validation batch, as files in the run's folder and in loggers that show images."""

from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import Logger, MLFlowLogger, TensorBoardLogger
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary
from torch import Tensor

from c2r.data.batches import Pairs
from c2r.files import staged
from c2r.media.frames import Frames, resize, size_of
from c2r.runtime.precision import device_precision
from c2r.runtime.tensors import to_frames
from c2r.training.checkpoints.callback import TimedCheckpoint
from c2r.training.strategies import max_over_ranks

MAX_ROWS = 4
MAX_WIDTH = 1536


class Previews(Callback):
    """Shows a module's `preview` panels side by side: images in rows, or one clip as an animation."""

    def on_validation_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if batch_idx or not trainer.loggers:
            return
        folder = Path(trainer.log_dir or trainer.default_root_dir, "previews")  # `log_dir` is a collective call
        if panels := render_preview(trainer, module, batch):
            first, *rest = _downsized(side_by_side(panels))
            path = folder / f"step-{trainer.global_step:06d}.{'gif' if rest else 'png'}"
            with staged(path) as partial:
                if rest:
                    first.save(
                        partial, "GIF", save_all=True, append_images=rest, duration=1000 / module.data.fps, loop=0
                    )
                else:
                    first.save(partial, "PNG")
            for logger in trainer.loggers:
                _log_image(logger, f"val/{' | '.join(panels)}", path, first.size, max(0, trainer.global_step - 1))


def _log_image(logger: Logger, tag: str, path: Path, size: tuple[int, int], step: int) -> None:
    """Lightning's loggers have no common method for images."""
    if isinstance(logger, TensorBoardLogger):  # `add_video` would need moviepy to make the same GIF
        image = Summary.Image(width=size[0], height=size[1], colorspace=3, encoded_image_string=path.read_bytes())
        logger.experiment.file_writer.add_summary(Summary(value=[Summary.Value(tag=tag, image=image)]), step)
    elif isinstance(logger, MLFlowLogger):
        logger.experiment.log_artifact(logger.run_id, str(path), "previews")
    elif hasattr(logger, "log_image"):  # as WandbLogger has
        logger.log_image(tag, [str(path)], step)


def render_preview(trainer: Trainer, module: Any, batch: Any) -> dict[str, Tensor] | None:
    """Return the module's preview panels on rank zero. All ranks must call it.

    Only the ranks that share rank zero's frozen weights sample. All ranks synchronise after each denoising step,
    so idle ones do not time out, and a signal stops the job within one step.
    """

    def synchronise(is_sampling: bool) -> bool:
        for callback in trainer.checkpoint_callbacks:
            if isinstance(callback, TimedCheckpoint):
                callback.poll(trainer)
        return bool(max_over_ranks(trainer, is_sampling))

    if trainer.global_rank < module.ranks_per_copy:
        before, module.on_sampling_step = module.on_sampling_step, lambda _share: synchronise(True)
        with device_precision(module.device):
            panels = module.preview(batch[: MAX_ROWS if isinstance(batch, Pairs) else 1])
        module.on_sampling_step = before
    while synchronise(False):
        pass
    return panels if trainer.is_global_zero else None


def side_by_side(panels: dict[str, Tensor]) -> Frames:
    """Lay uint8 (batch, [frames,] 3, height, width) panels in columns, and their samples in rows."""
    sheet = torch.cat(torch.cat(list(panels.values()), dim=-1).unbind(), dim=-2)
    return to_frames(sheet if sheet.ndim == 4 else sheet[None])


def _downsized(frames: Frames) -> list[Image.Image]:
    width, height = size_of(frames[0])
    size = (min(width, MAX_WIDTH), height * min(width, MAX_WIDTH) // width)
    return [Image.fromarray(resize(frame, size)) for frame in frames]
