"""The stills of a training clip: keyframes from within it, and a reference from elsewhere in its scene."""

import json
from contextlib import suppress

import torch
import torch.nn.functional as F
from torch import Tensor

from c2r.data.seeds import generator_for, pick
from c2r.data.shards import DamagedSample, Sample, ShardReader

MIN_CROP = 0.7
"""The least share of a reference's width, and of its height, that is kept."""


class NeighbourReader(ShardReader):
    """Adds to each clip the one before it as `earlier.mp4`, or else the next as `later.mp4`, if it has its scene."""

    def __getitem__(self, number: int) -> Sample:
        sample = super().__getitem__(number)
        if "reference.png" in sample:
            return sample
        for name, other in {"earlier.mp4": number - 1, "later.mp4": number + 1}.items():
            with suppress(IndexError, DamagedSample):  # a neighbour's damage is reported in its own turn
                neighbour = super().__getitem__(other)
                if _scene(neighbour) == _scene(sample) is not None:
                    return sample | {name: neighbour["mp4"]}
        return sample


def _scene(sample: Sample) -> str | None:
    return json.loads(sample["json"]).get("scene")


def keyframe_numbers(num_frames: int, seed: int) -> list[int]:
    """Choose the frames that may become keyframes: the first, the last, and two of any."""
    return [0, num_frames - 1, *(pick(num_frames, seed, "keyframe", n) for n in range(2))]


def disguise(reference: Tensor, seed: int) -> Tensor:
    """Crop, stretch and mirror a uint8 (3, height, width) image, so that it does not give the layout away."""
    *shares, down, across = torch.rand(4, generator=generator_for(seed, "reference")).tolist()
    height, width = reference.shape[1:]
    rows, columns = (
        round(side * (MIN_CROP + (1 - MIN_CROP) * s)) for side, s in zip((height, width), shares, strict=True)
    )
    top, left = round(down * (height - rows)), round(across * (width - columns))
    part = reference[None, :, top : top + rows, left : left + columns].float()
    resized = F.interpolate(part, (height, width), mode="bilinear")[0].round().byte()
    return resized.flip(-1) if pick(2, seed, "mirror") else resized
