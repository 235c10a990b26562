"""The kinds of control that the study trains adapters on, each written as an ordinary cache."""

import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from c2r.data.augmentation import ControlAugmentation
from c2r.data.clips import ClipDataModule, pack_cached
from c2r.data.pairs import PairDataModule
from c2r.data.seeds import derive_seed, pick_look
from c2r.data.shards import write_index, write_tar
from c2r.data.stream import sample_seed
from c2r.files import staged
from c2r.media.frames import decode_png
from c2r.mini.experiments.datasets import Dataset
from c2r.models.encoder import FRAMES_PER_PASS
from c2r.runtime.precision import device_precision
from c2r.runtime.tensors import to_frames, to_tensor, to_unit
from c2r.training.conditioning import Conditioner

CONTROLS = {
    "pairs_only": "image pairs only",
    "raw": "raw bridge features",
    "unaugmented": "decoded controls, not augmented",
    "decoded": "decoded controls",
    "own": "the real clip's own features",
    "oracle": "true coarse videos (oracle)",
}
BY_NUMBER_OF_PAIRS = ("pairs_only", "raw", "decoded")
AUGMENTED = ("pairs_only", "decoded")
"""Features have no colours to change, and the oracle's controls are already those of the test."""

type Example = tuple[Tensor, str, Tensor]
"""A real clip, its caption and its control features."""


@dataclass
class Controls:
    """Makes one arm's training examples."""

    conditioner: Conditioner
    clips: ClipDataModule
    dataset: Dataset
    augmentation: ControlAugmentation | None = None

    def from_clips(self, kind: str, count: int) -> Iterator[Example]:
        """Control real clips. Every kind gets the same clips, in the same looks."""
        reader, coarsener = self.clips.examples("train").reader, self.conditioner.coarsener
        device = self.conditioner.prior.device
        assert coarsener is not None
        for number in range(min(count, len(reader))):
            sample, seed = reader[number], sample_seed(self.clips.seed, 0, number)
            clip, look = self.clips.decode_clip(sample, seed), pick_look(coarsener.looks, seed)
            video = self.clips.video(clip.yuv[0].to(device))
            if kind == "raw":
                with torch.no_grad(), device_precision(device):
                    parts = to_unit(video).contiguous().split(FRAMES_PER_PASS)
                    control = torch.cat([coarsener.bridge(part, [look] * len(part)) for part in parts])
            elif kind == "oracle":
                true = self.dataset.true_coarse(to_frames(video), json.loads(sample["json"]), look)
                control = self._features(to_tensor(true, device), seed)
            else:
                control = self._features(video if kind == "own" else coarsener(video, look), seed)
            yield video, clip.caption[0], control

    def from_pairs(self, pairs: PairDataModule, count: int) -> Iterator[Example]:
        """Hold pairs still for the length of a clip. Few pairs come round again, each time augmented afresh."""
        reader, device = pairs.examples("train").reader, self.conditioner.prior.device
        for turn, number in zip(range(count), itertools.cycle(pairs.usable("train"))):
            sample, seed = reader[number], derive_seed(self.clips.seed, turn)
            names = ("real.png", f"look.{pick_look(pairs.looks, seed)}.png")
            real, coarse = (to_tensor(decode_png(sample[name])[None], device) for name in names)
            stills = (real, self._features(coarse, seed))
            video, control = (still.expand(self.clips.num_frames, -1, -1, -1) for still in stills)
            yield video, self.dataset.caption(json.loads(sample["json"])), control

    def _features(self, coarse: Tensor, seed: int) -> Tensor:
        return self.conditioner.control(self.augmentation(coarse, seed) if self.augmentation else coarse)

    def write_cache(self, folder: Path, examples: Iterable[Example]) -> None:
        """Store them for the adapters."""
        prior, clips, name = self.conditioner.prior, self.clips, "train-000000.tar"
        tensors = (
            {"latents": prior.encode_video(video[None])[0], "text": prior.encode_text([text])[0], "control": control}
            for video, text, control in examples
        )
        shape = {"size": clips.size, "num_frames": clips.num_frames, "fps": clips.fps, "control": "features"}
        settings = {"kind": "cache", **shape, "made_with": self.conditioner.identity, "augmentation": self.augmentation}
        with staged(folder) as partial:
            partial.mkdir()
            entry = write_tar(partial / name, (pack_cached(one, clips.fps, crf=0) for one in tensors), "")
            write_index(partial, [{"file": name, "split": "train", **entry}], {}, settings)
