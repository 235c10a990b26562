"""The five kinds of control that the study trains adapters on, each written as an ordinary cache."""

import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import torch
from torch import Tensor

from c2r.data.clips import ClipDataModule, pack_cached
from c2r.data.pairs import PairDataModule
from c2r.data.seeds import pick_look
from c2r.data.shards import write_index, write_tar
from c2r.files import staged
from c2r.media.frames import decode_png
from c2r.models.conditioning import Conditioner
from c2r.models.encoder import FRAMES_PER_PASS
from c2r.models.precision import device_precision
from c2r.models.tensors import to_frames, to_tensor, to_unit
from c2r.prepare.looks import LOOKS

CONTROLS = {
    "pairs_only": "image pairs only",
    "raw": "raw bridge features",
    "decoded": "decoded controls",
    "own": "the real clip's own features",
    "oracle": "true coarse videos (oracle)",
}
NEED_PAIRS = ("pairs_only", "raw", "decoded")

Example = tuple[Tensor, str, Tensor]
"""A real clip, its caption and its control features."""


def from_clips(kind: str, conditioner: Conditioner, clips: ClipDataModule, count: int) -> Iterator[Example]:
    """Control real clips. Every kind gets the same clips, in the same looks."""
    examples, coarsener, device = clips.examples("train"), conditioner.coarsener, conditioner.prior.device
    assert coarsener is not None
    for clip in (examples[position] for position in range(min(count, len(examples)))):
        video, look = clips.video(clip["yuv"].to(device)), pick_look(coarsener.looks, clip["seed"])
        if kind == "raw":
            with torch.no_grad(), device_precision(device):
                parts = to_unit(video).contiguous().split(FRAMES_PER_PASS)
                control = torch.cat([coarsener.bridge(part, [look] * len(part)) for part in parts])
        elif kind == "decoded":
            control = conditioner.control(coarsener(video, look))
        elif kind == "oracle":
            control = conditioner.control(to_tensor(LOOKS[look].video(to_frames(video)), device))
        else:
            control = conditioner.control(video)
        yield video, clip["caption"], control


def from_pairs(conditioner: Conditioner, pairs: PairDataModule, clips: ClipDataModule) -> Iterator[Example]:
    """Hold each pair still for the length of a clip, under its scene's caption."""
    captions = {json.loads(clip["json"])["scene"]: clip["txt"].decode() for clip in clips.examples("train").reader}
    reader, device = pairs.examples("train").reader, conditioner.prior.device
    for number, look in itertools.product(pairs.usable("train"), pairs.looks):
        sample = reader[number]
        real, coarse = (to_tensor(decode_png(sample[f"{name}.png"])[None], device) for name in ("real", f"look.{look}"))
        video, control = (still.expand(clips.num_frames, -1, -1, -1) for still in (real, conditioner.control(coarse)))
        yield video, captions.get(json.loads(sample["json"])["scene"], ""), control


def write_cache(folder: Path, examples: Iterable[Example], conditioner: Conditioner, clips: ClipDataModule) -> None:
    """Store them for the adapters."""
    prior, name = conditioner.prior, "train-000000.tar"
    tensors = (
        {"latents": prior.encode_video(video[None])[0], "text": prior.encode_text([caption])[0], "control": control}
        for video, caption, control in examples
    )
    shape = {"size": clips.size, "num_frames": clips.num_frames, "fps": clips.fps, "control": "features"}
    with staged(folder) as partial:
        partial.mkdir()
        entry = write_tar(partial / name, (pack_cached(one, clips.fps, crf=0) for one in tensors), "")
        settings = {"kind": "cache", **shape, "made_with": conditioner.identity}
        write_index(partial, [{"file": name, "split": "train", **entry}], {}, settings)
