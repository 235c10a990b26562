"""Image pairs: a real image, stored once, and its coarse twin in each look that it has."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from jsonargparse.typing import PositiveInt

from c2r.data.batches import Pairs
from c2r.data.datamodule import ShardDataModule
from c2r.data.samples import looks_of
from c2r.data.seeds import derive_seed, pick_look
from c2r.data.shards import Sample, Split
from c2r.data.stream import Examples
from c2r.errors import UserError
from c2r.media.frames import crop, decode_png


class PairDataModule(ShardDataModule):
    """Streams `Pairs`."""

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
        self.augment: dict[Split, Callable[[Pairs], Pairs]] = {}
        """What the workers do to each pair of a split. `R2CBridge` sets it."""
        self.looks: list[str] = looks or self.index["looks"]
        if unknown := sorted(set(self.looks) - set(self.index["looks"])):
            raise UserError(f"{path} has no look '{unknown[0]}'; choose from {', '.join(self.index['looks'])}.")

    def usable(self, split: Split) -> Sequence[int]:
        numbers = [n for n, looks in enumerate(looks_of(self.index, split)) if not looks.isdisjoint(self.looks)]
        if split == "train" and self.max_images:
            return sorted(numbers, key=lambda number: derive_seed(self.seed, "subset", number))[: self.max_images]
        return numbers

    def examples(self, split: Split) -> Examples:
        examples = super().examples(split)
        examples.decode = partial(self.decode, augment=self.augment.get(split))
        return examples

    def decode(self, sample: Sample, seed: int, augment: Callable[[Pairs], Pairs] | None = None) -> Pairs:
        look = pick_look([look for look in self.looks if f"look.{look}.png" in sample] or self.looks, seed)
        real, coarse = (
            torch.from_numpy(crop(decode_png(sample[name]), self.size)).permute(2, 0, 1)[None]
            for name in ("real.png", f"look.{look}.png")
        )
        pair = Pairs(real=real, coarse=coarse, look=[look], seed=torch.tensor([seed]))
        return augment(pair) if augment else pair
