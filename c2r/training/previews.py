"""Pictures and videos of the first validation batch, for TensorBoard."""

import io
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary
from torch import Tensor

from c2r.media.frames import Frames, resize, size_of
from c2r.models.precision import device_precision
from c2r.models.tensors import to_frames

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
        is_video = "real" not in batch
        few = {key: values[: 1 if is_video else MAX_ROWS] for key, values in batch.items()}
        with device_precision(module.device):
            panels = module.preview(few)  # on every rank, since each holds a part of what is frozen
        if trainer.is_global_zero:
            frames = side_by_side(panels)
            summary = Summary(value=[Summary.Value(tag=f"val/{' | '.join(panels)}", image=_encode(frames, module))])
            for board in boards:
                board.experiment.file_writer.add_summary(summary, max(0, trainer.global_step - 1))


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
