import shutil
from types import SimpleNamespace

import pytest
import torch
from diffusers import WanTransformer3DModel
from huggingface_hub import constants

from c2r.errors import UserError
from c2r.models.encoder import DinoEncoder
from c2r.priors.base import open_prior
from c2r.runtime import hub as downloads
from c2r.runtime.placement import Placement

CPU = Placement(torch.device("cpu"))


@pytest.fixture
def wan(root, tmp_path, hub, monkeypatch):
    """A Wan on the hub, whose high-noise expert is in shards, and whose weights count as a large download."""
    folder = shutil.copytree(root / "wan", tmp_path / "wan", ignore=shutil.ignore_patterns("transformer"))
    expert = WanTransformer3DModel.from_pretrained(root / "wan/transformer")
    expert.save_pretrained(folder / "transformer", max_shard_size="200KB")
    hub.files |= {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}
    hub.files["vae/diffusion_pytorch_model.fp16.safetensors"] = b"a variant"
    monkeypatch.setattr(downloads, "LARGE_DOWNLOAD", 100_000)
    return folder


def test_only_the_expert_in_use_is_fetched_and_then_works_offline(wan, hub, capsys, monkeypatch):
    remote = open_prior("me/mini")
    assert remote.fingerprint == open_prior(str(wan)).fingerprint
    assert sum(size for name, size in hub.sent.items() if name.endswith(".safetensors")) < 50_000
    remote.download([1])
    assert capsys.readouterr().err.count("GB of me/mini to ") == 1
    fetched = sorted(path.parent.name for path in remote.path.rglob("*.safetensors"))
    assert fetched == ["text_encoder", "transformer_2", "vae"]

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    offline = open_prior("me/mini")
    assert offline.fingerprint == remote.fingerprint
    assert list(offline.load(CPU, 16, [1]).experts) == [1]
    with pytest.raises(UserError, match="--fetch-only"):
        offline.load(CPU, 16, [0])


def test_a_download_that_would_fill_the_disk_does_not_start(wan, hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000))
    with pytest.raises(UserError, match=r"me/mini needs .* set HF_HOME"):
        open_prior("me/mini").download()
    assert not any(size for name, size in hub.sent.items() if name.endswith(".safetensors"))


@pytest.mark.parametrize(("is_offline", "advice"), [(False, "hf auth login"), (True, "c2r check --fetch-only")])
@pytest.mark.parametrize("load", [open_prior, lambda name: DinoEncoder.last_block(name, 16)])
def test_a_gated_or_missing_model_gives_one_line(hub, monkeypatch, load, is_offline, advice):
    hub.is_gated = True
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", is_offline)
    with pytest.raises(UserError, match=f"^Cannot load me/mini; .*{advice}.*$"):
        load("me/mini")
