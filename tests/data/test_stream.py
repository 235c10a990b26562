import itertools
import os
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from c2r.data.batches import Batch, Pairs
from c2r.data.clips import ClipDataModule
from c2r.data.pairs import PairDataModule
from c2r.data.shards import ShardReader, read_index
from c2r.data.stream import Examples, Stream
from c2r.errors import UserError
from c2r.media.writer import encode_video
from c2r.prepare.editors.filters import LOOKS
from c2r.runtime.tensors import to_frames
from tests import tiny


@pytest.fixture(scope="module")
def examples(root):
    reader = ShardReader(root / "clips", read_index(root / "clips", "clips"), "train")
    return Examples(
        reader, lambda sample, seed: Pairs(real=None, coarse=None, look=[sample["json"]], seed=seed), seed=0
    )


def take(stream, count):
    return list(itertools.islice(stream, count))


def test_each_epoch_has_every_sample_once_in_a_new_order_with_new_seeds(examples):
    count = len(examples)
    drawn = take(Stream(examples, 5, 0, 0, 1), 2 * count)
    first, second = ([sample.look[0] for sample in part] for part in (drawn[:count], drawn[count:]))
    assert len(set(first)) == count
    assert sorted(first) == sorted(second)
    assert first != second
    assert len({sample.seed for sample in drawn}) == 2 * count


@given(world_size=st.integers(1, 4), batch_size=st.integers(1, 3), start=st.integers(0, 9))
def test_ranks_together_draw_the_global_batch_wherever_they_start(examples, world_size, batch_size, start):
    size = world_size * batch_size
    ranks = [take(Stream(examples, batch_size, start, rank, world_size), batch_size) for rank in range(world_size)]
    assert list(itertools.chain(*ranks)) == take(Stream(examples, size, 0, 0, 1), start + size)[-size:]


def test_workers_do_not_change_the_batches(root):
    modules = [ClipDataModule(root / "clips", tiny.SIZE, 5, 2, num_workers=n) for n in (0, 2)]
    alone, shared = (take(module.train_dataloader(), 7) for module in modules)
    assert modules[0].video(alone[0].yuv).shape == (2, 5, 3, 32, 48)
    assert all(torch.equal(a.yuv, b.yuv) for a, b in zip(alone, shared, strict=True))


def test_a_pair_is_the_real_image_with_the_look_it_names(root):
    batch = next(iter(PairDataModule(root / "pairs", tiny.SIZE, 24).train_dataloader()))
    assert set(batch.look) == set(LOOKS)
    for real, coarse, look in zip(to_frames(batch.real), to_frames(batch.coarse), batch.look, strict=True):
        assert np.array_equal(LOOKS[look](real), coarse)


def test_splits_share_no_scene(root):
    module = ClipDataModule(root / "clips", tiny.SIZE, 5, 64)
    loaders = [module.train_dataloader(), module.val_dataloader(), module.test_dataloader()]
    captions = [set(next(iter(loader)).caption) for loader in loaders]
    assert captions == [{"a red room", "a green room", "a blue room"}, {"a grey room"}, {"a pink room"}]


def test_a_damaged_sample_is_replaced_counted_and_named(root, tmp_path, capsys):
    shards = shutil.copytree(root / "clips", tmp_path / "clips")
    tiny.damage(shards, "test", 2)
    whole, mended = (next(iter(ClipDataModule(s, tiny.SIZE, 5, 4).test_dataloader())) for s in (root / "clips", shards))
    is_same = (whole.yuv == mended.yuv).flatten(1).all(1)
    assert is_same.sum() == 3 and torch.equal(is_same, mended.num_skipped == 0)
    assert "test-000000.tar has a damaged sample (number 2" in capsys.readouterr().err


@pytest.mark.parametrize("mp4", [b"", b"not a video", encode_video(tiny.panning_video(0, 3), 16)], ids=len)
def test_many_unreadable_samples_in_a_row_stop_the_run(tmp_path, mp4):
    shape = {"size": tiny.SIZE, "fps": 16, "num_frames": 5}
    tiny.write_shards(tmp_path / "clips", {"train": [{"mp4": mp4, "txt": b""}]}, kind="clips", **shape)
    with pytest.raises(UserError, match=r"10 samples in a row.*train-000000\.tar"):
        next(iter(ClipDataModule(tmp_path / "clips", tiny.SIZE, 5, 1).train_dataloader()))


def test_impossible_requests_are_refused(root):
    with pytest.raises(UserError, match="no look 'anime'"):
        PairDataModule(root / "pairs", tiny.SIZE, 1, looks=["anime"])
    with pytest.raises(UserError, match="clips of 5 frames"):
        ClipDataModule(root / "clips", tiny.SIZE, 9, 1)


def test_workers_are_the_trainers_own_children(root, monkeypatch):
    """A fork server between them would die of a scheduler's signal, and take them along before the checkpoint."""
    monkeypatch.setattr(ClipDataModule, "decode", lambda *_: Batch(seed=torch.tensor([os.getppid()])))
    batch = next(iter(ClipDataModule(root / "clips", tiny.SIZE, 5, 1, num_workers=1).train_dataloader()))
    assert batch.seed == os.getpid()
