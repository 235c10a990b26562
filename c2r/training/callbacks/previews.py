"""Pictures and videos of the first validation batch, for TensorBoard."""

import io
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary
from torch import Tensor

from c2r.data.batches import Pairs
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
        boards = [logger for logger in trainer.loggers if isinstance(logger, TensorBoardLogger)]
        if batch_idx or not boards:
            return
        if preview := render_preview(trainer, module, batch):
            summary = Summary(value=[preview])
            for board in boards:
                board.experiment.file_writer.add_summary(summary, max(0, trainer.global_step - 1))


def render_preview(trainer: Trainer, module: Any, batch: Any) -> Summary.Value | None:
    """Return the encoded preview on rank zero. All ranks must call it.

    Only the ranks that share rank zero's frozen weights sample. All ranks meet after each denoising step, so that
    the idle ones never wait long enough to time out, and a signal stops the job within one step.
    """

    def meet(is_sampling: bool) -> bool:
        for callback in trainer.checkpoint_callbacks:
            if isinstance(callback, TimedCheckpoint):
                callback.poll(trainer)
        return bool(max_over_ranks(trainer, is_sampling))

    if trainer.global_rank < module.ranks_per_copy:
        before, module.on_sampling_step = module.on_sampling_step, lambda _share: meet(True)
        with device_precision(module.device):
            panels = module.preview(batch[: MAX_ROWS if isinstance(batch, Pairs) else 1])
        module.on_sampling_step = before
    while meet(False):
        pass
    if not trainer.is_global_zero:
        return None
    return Summary.Value(tag=f"val/{' | '.join(panels)}", image=_encode(side_by_side(panels), module))


def side_by_side(panels: dict[str, Tensor]) -> Frames:
    """Lay uint8 (batch, [frames,] 3, height, width) panels in columns, and their samples in rows."""
    sheet = torch.cat(torch.cat(list(panels.values()), dim=-1).unbind(), dim=-2)
    return to_frames(sheet if sheet.ndim == 4 else sheet[None])


def _encode(frames: Frames, module: Any) -> Summary.Image:
    """TensorBoard plays videos as GIF images. torch's `add_video` would need moviepy to make one."""
    width, height = size_of(frames[0])
    size = (min(width, MAX_WIDTH), height * min(width, MAX_WIDTH) // width)
    first, *rest = (Image.fromarray(resize(frame, size)) for frame in frames)
    file = io.BytesIO()
    if rest:
        first.save(file, "GIF", save_all=True, append_images=rest, duration=1000 / module.data.fps, loop=0)
    else:
        first.save(file, "PNG")
    return Summary.Image(width=size[0], height=size[1], colorspace=3, encoded_image_string=file.getvalue())
