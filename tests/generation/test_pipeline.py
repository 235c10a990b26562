import json
import shutil

import numpy as np
import pytest
import torch
from diffusers import WanPipeline
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from c2r import C2RPipeline
from c2r.errors import UserError
from c2r.exports.model import save_model
from c2r.generation.windowing.windows import windows
from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.controlled import ClipShape, ControlledModel
from c2r.models.encoder import DinoEncoder, EncoderSpec
from c2r.priors.base import open_prior
from c2r.priors.sampling import Sampling
from c2r.runtime.tensors import to_frames, to_uint8
from tests import tiny


@pytest.fixture
def pipeline(trained):
    return C2RPipeline.from_pretrained(trained / "model", device="cpu")


@pytest.mark.parametrize("prior_name", ["wan", "prior"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_untrained_adapters_give_stock_wan_bit_for_bit(trained, tmp_path, monkeypatch, prior_name, dtype):
    name = str(trained / prior_name)
    prior, encoder = (
        tiny.load_prior(name),
        DinoEncoder(EncoderSpec(str(trained / "dino"), [0], 8)),
    )
    adapters = Adapters(range(2), encoder.dim, prior.shape, AdapterWidths(8, 8))
    model = ControlledModel(encoder, prior, adapters, ClipShape(tiny.SIZE, 9, 16), Sampling(6, 3.0, "grey"))
    save_model(tmp_path / "model", model, open_prior(name), inherited={})

    pipeline = C2RPipeline.from_pretrained(tmp_path / "model", device="cpu", dtype=dtype)
    floats, decode = [], pipeline.model.prior.codec.decode
    monkeypatch.setattr(pipeline.model.prior.codec, "decode", lambda x: floats.append(decode(x)) or floats[-1])
    ours = pipeline(tiny.panning_video(0, 9), "a red room", seed=7)
    wan = WanPipeline.from_pretrained(name, dtype={"default": dtype, "vae": torch.float32})
    for weight in (*wan.transformer.parameters(), *wan.transformer_2.parameters()):
        weight.data = weight.data.clone()  # BLAS rounds otherwise for weights that lie unaligned in a mapped file
    stock = wan(
        "a red room",
        negative_prompt="grey",
        width=48,
        height=32,
        num_frames=9,
        num_inference_steps=6,
        guidance_scale=3.0,
        generator=torch.Generator().manual_seed(7),
        max_sequence_length=tiny.TEXT_LENGTH,
        output_type="pt",
    ).frames
    assert stock.std() > 0.01
    assert torch.equal(floats[0], stock)
    assert np.array_equal(ours.frames, to_frames(to_uint8(stock[0])))


@given(count=st.integers(0, 40), length=st.integers(1, 9), overlap=st.integers(0, 8))
def test_windows_cover_every_frame_once(count, length, overlap):
    overlap %= length
    cut = [window.tolist() for window in windows(np.arange(count), length, overlap)]
    assert [n for i, window in enumerate(cut) for n in window[overlap if i else 0 :]] == list(range(count))
    assert all(len(window) == length for window in cut[:-1])
    assert all(len(window) > overlap for window in cut[1:])


@pytest.mark.parametrize("num_frames", [1, 2, 5, 6, 8, 14])
def test_any_length_comes_out_as_long(pipeline, num_frames):
    assert pipeline(tiny.panning_video(0, num_frames), "a room").frames.shape == (num_frames, 32, 48, 3)


@pytest.mark.parametrize("size", [(40, 24), (65, 49), (90, 160)])
def test_any_size_keeps_its_aspect(pipeline, size):
    _, height, width, _ = pipeline(tiny.panning_video(0, 2, size), "a room").frames.shape
    assert width / height == pytest.approx(size[0] / size[1], rel=0.06)
    assert width * height == pytest.approx(48 * 32, rel=0.1)


def test_seed_prompt_and_control_each_decide_the_result(pipeline):
    video, other = tiny.panning_video(0, 9), tiny.panning_video(1, 9)
    base = pipeline(video, "a room").frames
    assert np.array_equal(base, pipeline(video, "a room").frames)
    for changed in (pipeline(video, "a room", seed=1), pipeline(video, "pink"), pipeline(other, "a room")):
        assert not np.array_equal(base, changed.frames)
    assert np.array_equal(*(pipeline(v, "a room", control=False).frames for v in (video, other)))


def test_an_export_can_be_moved_but_not_mismatched(trained, tmp_path, pipeline):
    model, video = shutil.copytree(trained / "model", tmp_path / "moved"), tiny.panning_video(0, 5)
    moved = C2RPipeline.from_pretrained(model, device="cpu")
    assert np.array_equal(moved(video, "a").frames, pipeline(video, "a").frames)
    with pytest.raises(UserError, match="another prior"):
        C2RPipeline.from_pretrained(model, prior=str(trained / "wan"))

    weights = load_file(trained / "model/weights.safetensors")
    save_file({key: tensor for key, tensor in weights.items() if key[0] == "0"}, model / "weights.safetensors")
    with pytest.raises(UserError, match=r"Missing key.*1\.control"):
        C2RPipeline.from_pretrained(model)

    tiny.write_dino(tmp_path / "dino")
    manifest = json.loads((model / "c2r.json").read_text())
    manifest["encoder"]["name"] = str(tmp_path / "dino")
    (model / "c2r.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match="has changed"):
        C2RPipeline.from_pretrained(model)
