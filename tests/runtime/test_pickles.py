"""Only lpips's own file is unpickled freely. Other files in torch's old format are refused in one line."""

import shutil

import pytest
import torch
from torchvision.models.optical_flow import Raft_Large_Weights

from c2r.errors import UserError
from c2r.metrics.flow import RaftFlow
from c2r.metrics.perceptual import CALIBRATION, read_calibration
from c2r.models.rae import PublishedDecoder


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.fixture
def old_pickle(tmp_path):
    torch.save({"weight": Touch(tmp_path / "ran")}, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    yield tmp_path / "old.pth"
    assert not (tmp_path / "ran").exists()


def test_lpips_calibration_is_trusted_by_its_content(old_pickle):
    assert [weight.shape[1] for weight in read_calibration(CALIBRATION).values()] == [64, 128, 256, 512, 512]
    with pytest.raises(UserError, match="reinstall"):
        read_calibration(old_pickle)


def test_a_decoder_is_not(old_pickle, tmp_path):
    (folder := tmp_path / "stage1" / PublishedDecoder.variant).mkdir(parents=True)
    shutil.copy(old_pickle, folder / "decoder.pt")
    with pytest.raises(UserError, match="plain weights"):
        PublishedDecoder(source=str(tmp_path)).read()


def test_nor_is_raft(old_pickle, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (folder := tmp_path / "hub/checkpoints").mkdir(parents=True)
    shutil.copy(old_pickle, folder / Raft_Large_Weights.DEFAULT.url.rpartition("/")[2])
    with pytest.raises(UserError, match="Cannot load torchvision's RAFT"):
        RaftFlow()
