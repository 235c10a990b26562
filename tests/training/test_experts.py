"""Experts that are trained apart."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from c2r import C2RPipeline
from c2r.cli.main import main
from c2r.errors import UserError
from c2r.files import write_json
from c2r.training.launch.launcher import launch
from tests import tiny


@pytest.fixture(scope="module")
def apart(paper, tmp_path_factory):
    folder = tmp_path_factory.mktemp("apart")
    for number, name in enumerate(("high", "low")):
        overlays = [f"overlays/{name}-noise", "overlays/stills"]
        arguments = tiny.command("fit", "adapter", paper, folder / name, "paper", overlays)
        assert list(launch(arguments).model.prior.experts) == [number]
    return folder / "high/export", folder / "low/export"


def test_two_exports_combine_into_a_model_with_the_weights_of_each(apart, tmp_path):
    assert main(["combine", *map(str, reversed(apart)), "--output", str(tmp_path / "model")]) == 0
    pipeline = C2RPipeline.from_pretrained(tmp_path / "model", device="cpu")
    high, low = (load_file(folder / "weights.safetensors") for folder in apart)
    assert high["0.fusion.out.weight"].any() and low["1.fusion.out.weight"].any() and not high.keys() & low.keys()
    torch.testing.assert_close(pipeline.model.adapters.state_dict(), high | low, rtol=0, atol=0)
    assert high["0.stills.lora.0.out.weight"].any() and low["1.stills.lora.0.out.weight"].any()
    assert pipeline(tiny.panning_video(0, 5), "a room", reference=tiny.photograph("coffee")).frames.shape == (
        5,
        32,
        48,
        3,
    )
    assert json.loads((tmp_path / "model/c2r.json").read_bytes())["licences"]["RAEv2"] == "CC BY-NC 4.0"


def test_what_would_not_make_a_whole_model_is_refused(apart, tmp_path, refused):
    high, low = apart
    with pytest.raises(UserError, match=r"only the low_noise expert.*c2r combine"):
        C2RPipeline.from_pretrained(low)
    assert "one export of each" in refused("combine", high, high, "--output", tmp_path / "model")
    other = shutil.copytree(low, tmp_path / "other")
    manifest = json.loads((other / "c2r.json").read_bytes())
    (other / "c2r.json").write_text(json.dumps(manifest | {"prior": manifest["prior"] | {"fingerprint": "0"}}))
    assert "differ in their `prior`" in refused("combine", high, other, "--output", tmp_path / "model")
    (other / "c2r.json").write_text(json.dumps(manifest | {"stills": None}))
    assert "differ in their `stills`" in refused("combine", high, other, "--output", tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda weights: {f"adapters.{key}": tensor for key, tensor in weights.items()},
        lambda weights: {key: tensor for key, tensor in weights.items() if key.startswith("0.")},
    ],
    ids=["another prefix", "one expert"],
)
def test_weights_that_would_load_and_do_nothing_are_named(trained, tmp_path, change):
    model = shutil.copytree(trained / "model", tmp_path / "model")
    save_file(change(load_file(trained / "model/weights.safetensors")), model / "weights.safetensors")
    manifest = json.loads((model / "c2r.json").read_bytes())
    write_json(model / "c2r.json", {key: value for key, value in manifest.items() if key != "crc32"})
    with pytest.raises(UserError, match=r'Missing key.*"[01]\.control\.'):
        C2RPipeline.from_pretrained(model)
