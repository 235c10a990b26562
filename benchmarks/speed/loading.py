"""The loaders, beside webdataset with PyAV and Pillow. Both sides read the same shards with a worker on each core."""

import io
import json
import os
from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
import torch
import webdataset as wds
from PIL import Image
from torch.utils.data import DataLoader

from benchmarks.speed.footage import footage
from benchmarks.speed.race import Race, psnr, require
from c2r.data.clips import ClipDataModule
from c2r.data.homography import Homography
from c2r.data.pairs import PairDataModule
from c2r.data.seeds import pick_look
from c2r.data.stream import sample_seed
from c2r.files import shipped
from c2r.prepare.editors.filters import LOOKS
from c2r.prepare.engine.config import load_recipe
from tests import tiny

SIZE, NUM_FRAMES, NUM_WORKERS = (1280, 720), 81, os.cpu_count() or 1


def load_clips(scratch: Path, _demo: Path) -> Race:
    """Twelve clips for each worker, one to a batch. The results are each clip's last frame."""
    shards = _shards(scratch, "folder", 12, kind="clips", fps=16, num_frames=NUM_FRAMES)
    data = ClipDataModule(shards, SIZE, NUM_FRAMES, batch_size=1, num_workers=NUM_WORKERS)

    def decode(sample: dict) -> tuple[torch.Tensor, str]:
        with av.open(io.BytesIO(sample["mp4"])) as container:
            frames = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
        return torch.from_numpy(np.stack(frames)), sample["txt"].decode()

    def agree(actual: dict, stock: dict) -> str:
        least = min(psnr(data.video(actual[key]).movedim(1, -1).numpy(), stock[key].numpy()) for key in stock)
        return require(least > 38, f"{len(stock)} clips, alike to {least:.1f} dB")

    return Race(
        lambda: {batch.caption[0]: batch.yuv[:, -1].clone() for batch in data.test_dataloader()},
        lambda: {caption[0]: video[:, -1].clone() for video, caption in _stock_loader(shards, decode, 1)},
        agree,
    )


def load_pairs(scratch: Path, _demo: Path) -> Race:
    """Six batches of eight for each worker, under the paper's homography. The results are each batch's centres."""
    shards, homography = _shards(scratch, "pairs-filters", 48, kind="pairs", looks=list(LOOKS)), Homography()
    data = PairDataModule(shards, SIZE, batch_size=8, num_workers=NUM_WORKERS)
    data.augment = {"test": homography.views}

    def decode(sample: dict) -> dict:
        seed = sample_seed(0, 0, json.loads(sample["txt"]))
        centred = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # Pillow counts from a pixel's corner
        back = centred @ np.linalg.inv(centred @ homography.matrices([seed], *SIZE)[0].numpy())
        warp = (SIZE, Image.Transform.PERSPECTIVE, (back / back[2, 2]).ravel()[:8])
        pair = {"seed": seed, "inside": np.array(Image.new("1", SIZE, 1).transform(*warp))}
        for half, name in {"real": "real.png", "coarse": f"look.{pick_look(list(LOOKS), seed)}.png"}.items():
            image = Image.open(io.BytesIO(sample[name])).transform(*warp, Image.Resampling.BICUBIC)
            pair[half] = np.array(image).transpose(2, 0, 1)
        return pair

    def centres(batches: Iterable[dict]) -> dict:
        found = {}
        for batch in batches:
            both = torch.cat([batch[half][..., 330:390, 600:680] for half in ("real", "coarse")], 1)
            found |= dict(zip(batch["seed"].tolist(), both.numpy(), strict=True))
        return found

    def agree(actual: dict, stock: dict) -> str:
        least = min(psnr(actual[seed], stock[seed]) for seed in stock)
        return require(least > 38, f"{len(stock)} pairs, alike to {least:.1f} dB")

    return Race(
        lambda: centres(map(vars, data.test_dataloader())), lambda: centres(_stock_loader(shards, decode, 8)), agree
    )


def _stock_loader(shards: Path, decode: object, batch_size: int) -> DataLoader:
    samples = wds.WebDataset(sorted(map(str, shards.glob("*.tar"))), shardshuffle=False).map(decode)
    return DataLoader(samples, batch_size, num_workers=NUM_WORKERS, multiprocessing_context="fork")  # as c2r's are


def _shards(scratch: Path, recipe: str, per_worker: int, **settings: object) -> Path:
    """Prepare the footage, and repeat its samples until each worker has a shard. `txt` is a sample's number."""
    prepared, source = scratch / "work" / recipe, footage(scratch)
    overrides = {"input": str(source), "output": str(prepared), "val": 0, "test": 0}
    load_recipe([shipped(f"data_recipes/{recipe}.yaml")], overrides).run()
    originals = tiny.samples_of(prepared)["train"]
    samples = [originals[n % len(originals)] | {"txt": b"%d" % n} for n in range(per_worker * NUM_WORKERS)]
    return tiny.write_shards(prepared.with_suffix(".repeated"), {"test": samples}, per_worker, size=SIZE, **settings)
