import hashlib
import json

import pytest
import webdataset as wds

from c2r.data.shards import ShardReader, read_index
from c2r.errors import UserError
from tests import tiny

SAMPLES = [{"txt": str(i).encode(), "look.a.png": bytes(300 * i)} for i in range(9)]


@pytest.fixture
def folder(tmp_path):
    return tiny.write_shards(tmp_path / "shards", {"train": SAMPLES}, per_shard=2, kind="pairs")


def test_samples_come_back_across_several_shards(folder):
    index = read_index(folder, "pairs")
    assert len(index["shards"]) > 2
    assert list(ShardReader(folder, index, "train")) == SAMPLES


def test_stock_webdataset_reads_them_and_the_checksums_hold(folder):
    shards = read_index(folder, "pairs")["shards"]
    samples = list(wds.WebDataset([str(folder / shard["file"]) for shard in shards], shardshuffle=False))
    assert [{key: sample[key] for key in SAMPLES[0]} for sample in samples] == SAMPLES
    assert all(hashlib.sha256((folder / s["file"]).read_bytes()).hexdigest() == s["sha256"] for s in shards)


def test_wrong_kind_newer_version_and_short_shard_are_refused(folder):
    with pytest.raises(UserError, match="'clips' is needed"):
        read_index(folder, "clips")
    index = read_index(folder, "pairs")
    (folder / "train-000001.tar").write_bytes(b"cut")
    with pytest.raises(UserError, match=r"train-000001\.tar"):
        ShardReader(folder, index, "train")
    (folder / "index.json").write_text(json.dumps(index | {"format_version": 99}))
    with pytest.raises(UserError, match="upgrade"):
        read_index(folder, "pairs")
