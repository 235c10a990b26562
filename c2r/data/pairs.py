"""Image pairs: a real image, stored once, and its coarse twin in each look that it has."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from jsonargparse.typing import PositiveInt

from c2r.data.loading import ShardDataModule
from c2r.data.seeds import derive_seed, pick_look
from c2r.data.shards import Sample, Split
from c2r.data.stream import Batch
from c2r.errors import UserError
from c2r.media.frames import Frame, crop, decode_png, encode_png


def pack_pair(real: Frame, twins: dict[str, Frame], **origin: Any) -> Sample:
    """Make the files of one sample. `origin` says where the image came from."""
    files = {f"look.{look}.png": encode_png(twin) for look, twin in twins.items()}
    return {"json": json.dumps(origin).encode(), "real.png": encode_png(real), **files}


def looks_of(index: dict[str, Any], split: Split) -> list[set[str]]:
    """List the looks that each sample has. A shard's `lacks` maps a look to the samples that are without it."""
    return [
        {look for look in index["looks"] if number not in shard.get("lacks", {}).get(look, ())}
        for shard in index["shards"]
        if shard["split"] == split
        for number in range(shard["count"])
    ]


class PairDataModule(ShardDataModule):
    """Streams `real` and `coarse`, both uint8 (batch, 3, height, width), with each pair's `look` and `seed`."""

    def __init__(
        self,
        path: str | Path,
        size: tuple[int, int],
        batch_size: int,
        looks: list[str] | None = None,
        num_workers: int = 0,
        seed: int = 0,
        global_batch_size: int | None = None,
        max_images: PositiveInt | None = None,
    ) -> None:
        """Open the shards.

        Args:
            path: A folder or URL made by a pairs recipe.
            size: Width and height. Other sizes are cropped to this aspect and resized.
            batch_size: Pairs on each device.
            looks: The looks to draw from, one for each use of an image. By default, all in the shards.
            num_workers: Loader processes on each rank.
            seed: Decides the order, and everything random about each sample.
            global_batch_size: Samples in an optimiser step, over all devices. Gradient accumulation follows from it.
            max_images: If set, train on only so many real images, with their twins. `seed` chooses them.
        """
        super().__init__(path, ("pairs",), batch_size, num_workers, seed, global_batch_size)
        self.size, self.max_images = size, max_images
        self.looks: list[str] = looks or self.index["looks"]
        if unknown := sorted(set(self.looks) - set(self.index["looks"])):
            raise UserError(f"{path} has no look '{unknown[0]}'; choose from {', '.join(self.index['looks'])}.")

    def usable(self, split: Split) -> Sequence[int]:
        numbers = [n for n, looks in enumerate(looks_of(self.index, split)) if not looks.isdisjoint(self.looks)]
        if split == "train" and self.max_images:
            return sorted(numbers, key=lambda number: derive_seed(self.seed, "subset", number))[: self.max_images]
        return numbers

    def decode(self, sample: Sample, seed: int) -> Batch:
        look = pick_look([look for look in self.looks if f"look.{look}.png" in sample] or self.looks, seed)
        real, coarse = (
            torch.from_numpy(crop(decode_png(sample[name]), self.size)).permute(2, 0, 1)
            for name in ("real.png", f"look.{look}.png")
        )
        return {"real": real, "coarse": coarse, "look": look}
