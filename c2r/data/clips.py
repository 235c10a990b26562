"""Captioned clips, stored as compressed video or as the tensors that the adapters train on."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from jsonargparse.typing import ClosedUnitInterval
from torch import Tensor
from torch.utils.data import get_worker_info

from c2r.data.batches import Batch, CachedClips, Clips, ClipStills, ConditionedClips, YuvClips
from c2r.data.datamodule import ShardDataModule
from c2r.data.seeds import pick
from c2r.data.shards import Sample, ShardReader, Split
from c2r.data.stills import NeighbourReader, keyframe_numbers
from c2r.data.stream import Examples, Mixed
from c2r.data.transfer.buffers import BufferPool
from c2r.data.transfer.yuv import pack_yuv, row_length, yuv_to_rgb
from c2r.errors import UserError
from c2r.media.frames import crop, decode_png, encode_png
from c2r.media.reader import read_frames, read_planes
from c2r.media.writer import encode_video
from c2r.runtime.tensors import to_frames, to_tensor


def pack_cached(
    tensors: dict[str, Tensor], fps: float, crf: int, stills: ClipStills | None = None, **origin: Any
) -> Sample:
    """Make the files of one clip's `latents`, `text`, and `control` features or `coarse` frames."""
    if stills:
        origin |= {"has_reference": bool(stills.has_reference), "keyframes": stills.keyframe_numbers[0].tolist()}
    files, stored = {"json": json.dumps(origin).encode()}, dict(tensors)
    if "coarse" in stored:
        files["mp4"] = encode_video(stored.pop("coarse").movedim(1, -1).cpu().numpy(), fps, crf, full_chroma=True)
    if stills:  # one above the other
        files["stills.png"] = encode_png(to_frames(torch.cat([*stills.reference, *stills.keyframes[0]], dim=1)))
    stored["text"] = stored["text"][: int(stored["text"].any(1).sum())]  # drop the zero padding
    fp16 = {name: tensor.to("cpu", torch.float16).contiguous() for name, tensor in stored.items()}
    return files | {"safetensors": safetensors.torch.save(fp16)}


def _clip_stills(images: Tensor, has_reference: bool, numbers: list[int], seed: int) -> ClipStills:
    """`images` are one clip's reference, and then its keyframes."""
    values = {"has_reference": has_reference, "keyframe_numbers": numbers, "seed": seed}
    tensors = {name: torch.tensor([value]) for name, value in values.items()}
    return ClipStills(reference=images[:1], keyframes=images[None, 1:], **tensors)


class ClipDataModule(ShardDataModule):
    """Streams `Clips` or, from shards made by the cache recipe, `CachedClips`."""

    def __init__(
        self,
        path: str | Path,
        size: tuple[int, int],
        num_frames: int,
        batch_size: int,
        num_workers: int = 0,
        seed: int = 0,
        global_batch_size: int | None = None,
        paired_path: str | None = None,
        paired_share: ClosedUnitInterval = 0.01,
    ) -> None:
        """Open the shards.

        Args:
            path: A folder or URL made by a clips recipe or by the cache recipe.
            size: Width and height. Other sizes are cropped to this aspect and resized.
            num_frames: Frames in a training clip. Longer clips give a random part of this length.
            batch_size: Clips on each device.
            num_workers: Loader processes on each rank.
            seed: Decides the order, and everything random about each sample.
            global_batch_size: Samples in an optimiser step, over all devices. Gradient accumulation follows from it.
            paired_path: Shards made by the paired-clips recipe. Their clips are controlled by their own coarse twins.
            paired_share: The share of training samples that are drawn from those.
        """
        super().__init__(path, ("clips", "cache"), batch_size, num_workers, seed, global_batch_size)
        self.size, self.num_frames = size, num_frames
        self.fps: float = self.index["fps"]
        self.is_cache: bool = self.index["kind"] == "cache"
        stored_size, stored_frames = tuple(self.index["size"]), self.index["num_frames"]
        if num_frames > stored_frames:
            raise UserError(f"{path} has clips of {stored_frames} frames; lower `num_frames` from {num_frames}.")
        if self.is_cache and (tuple(size), num_frames) != (stored_size, stored_frames):
            raise UserError(
                f"{path} was cached with size {list(stored_size)} and num_frames {stored_frames}; "
                "train with those, or cache again."
            )
        self.paired_share, self.with_stills = paired_share, False
        self.buffers = BufferPool()
        self.paired = (
            None if paired_path is None else ClipDataModule(paired_path, size, num_frames, batch_size, seed=seed)
        )
        if self.paired:
            self.paired.buffers = self.buffers
        if self.paired and (self.is_cache or not self.paired.index.get("paired") or self.paired.fps != self.fps):
            raise UserError(
                f"{paired_path} cannot be mixed with {path}; give paired clips and plain ones, of one rate."
            )

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"paired shards": self.paired and self.paired.identity()["training shards"]}

    def add_stills(self) -> None:
        """From now on, give each clip its `stills`."""
        if self.is_cache and not self.index.get("stills"):
            raise UserError(
                f"{self.path} was cached without stills, which this model takes; cache it with stills=true."
            )
        self.with_stills = True
        if self.paired:
            self.paired.add_stills()

    def reader(self, split: Split) -> ShardReader:
        needs_neighbours = self.with_stills and not self.is_cache and self.index["num_frames"] == self.num_frames
        return (NeighbourReader if needs_neighbours else ShardReader)(self.path, self.index, split)

    def examples(self, split: Split) -> Examples:
        if self.paired and split == "train":
            return Mixed(super().examples(split), self.paired.examples(split), self.paired_share)
        return super().examples(split)

    def decode(self, sample: Sample, seed: int) -> YuvClips | CachedClips:
        return self.decode_cached(sample, seed) if self.is_cache else self.decode_clip(sample, seed)

    def decode_clip(self, sample: Sample, seed: int) -> YuvClips:
        """Decode `num_frames` frames, from a random start."""
        start = pick(self.index["num_frames"] - self.num_frames + 1, seed, "start")
        frames = (planes.crop(self.size) for planes in self._frame_range(read_planes(sample["mp4"]), start))
        is_batch = get_worker_info() and self.batch_size == 1  # which is decoded straight into shared memory
        out = self.buffers.empty((1, self.num_frames, row_length(self.size)))[0] if is_batch else None
        yuv, caption = pack_yuv(frames, self.num_frames, out), sample["txt"].decode()
        clip = YuvClips(yuv=yuv[None], caption=[caption], seed=torch.tensor([seed]))
        if self.with_stills:
            numbers, reference = keyframe_numbers(self.num_frames, seed), self._reference(sample, start)
            keyframes = self.video(yuv[numbers])
            images = torch.stack([torch.zeros_like(keyframes[0]) if reference is None else reference, *keyframes])
            clip = replace(clip, stills=_clip_stills(images, reference is not None, numbers, seed))
        if "coarse.mp4" in sample:
            return replace(clip, twin=self._rgb(sample["coarse.mp4"], start), is_paired=torch.tensor([True]))
        if self.paired:
            black = torch.zeros(1, self.num_frames, 3, *self.size[::-1], dtype=torch.uint8)
            return replace(clip, twin=black, is_paired=torch.tensor([False]))
        return clip

    def _reference(self, sample: Sample, start: int) -> Tensor | None:
        """Take the stored one, or else the stored frame furthest outside the clip, or else a neighbour's far end."""
        if "reference.png" in sample:
            return to_tensor(crop(decode_png(sample["reference.png"]), self.size), torch.device("cpu"))
        if spare := self.index["num_frames"] - self.num_frames:
            content, number = sample["mp4"], 0 if 2 * start > spare else self.index["num_frames"] - 1
        elif "earlier.mp4" in sample:
            content, number = sample["earlier.mp4"], 0
        elif "later.mp4" in sample:
            content, number = sample["later.mp4"], self.num_frames - 1
        else:
            return None
        [planes] = itertools.islice(read_planes(content), number, number + 1)
        return self.video(pack_yuv([planes.crop(self.size)], 1))[0]

    def decode_cached(self, sample: Sample, seed: int) -> CachedClips:
        """Undo `pack_cached`."""
        tensors = {name: tensor[None] for name, tensor in safetensors.torch.load(sample["safetensors"]).items()}
        text = F.pad(tensors["text"], (0, 0, 0, self.index["made_with"]["text_length"] - tensors["text"].shape[1]))
        clip = CachedClips(latents=tensors["latents"], text=text, seed=torch.tensor([seed]))
        if self.with_stills:
            images, origin = (
                to_tensor(decode_png(sample["stills.png"]), torch.device("cpu")),
                json.loads(sample["json"]),
            )
            images = torch.stack(images.split(self.size[1], dim=1))
            clip = replace(clip, stills=_clip_stills(images, origin["has_reference"], origin["keyframes"], seed))
        if "control" in tensors:
            return clip.convert(ConditionedClips, control=tensors["control"])
        return replace(clip, coarse=self._rgb(sample["mp4"], 0))

    def collate(self, examples: Sequence[Any]) -> Batch:
        if not (get_worker_info() and isinstance(examples[0], YuvClips)):
            return super().collate(examples)
        rest = super().collate([replace(example, yuv=None) for example in examples])
        return replace(rest, yuv=self.buffers.lend([example.yuv for example in examples]))  # type: ignore[call-arg]

    def on_after_batch_transfer(self, batch: Batch, dataloader_idx: int) -> Batch:
        return batch.convert(Clips, video=self.video(batch.yuv)) if isinstance(batch, YuvClips) else batch

    def video(self, yuv: Tensor) -> Tensor:
        """Map the `yuv` of an example or a batch to uint8 (..., frames, 3, height, width), where it is."""
        return yuv_to_rgb(yuv, self.size)

    def _rgb(self, content: bytes, start: int) -> Tensor:
        frames = [crop(frame, self.size) for frame in self._frame_range(read_frames(content), start)]
        return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)[None]

    def _frame_range[Picture](self, pictures: Iterable[Picture], start: int) -> Iterator[Picture]:
        count = 0
        for count, picture in enumerate(itertools.islice(pictures, start + self.num_frames), 1):
            if count > start:
                yield picture
        if count < start + self.num_frames:
            raise ValueError(f"its video ends after {count} frames")
