"""Wan 2.2's TI2V-5B and I2V-A14B, small and random, beside diffusers' own image-to-video pipeline."""

import json
import shutil

import numpy as np
import pytest
import torch
from diffusers import (
    AutoencoderKLWan,
    UniPCMultistepScheduler,
    WanImageToVideoPipeline,
    WanPipeline,
    WanTransformer3DModel,
)
from lightning import Trainer
from PIL import Image
from transformers import UMT5Config, UMT5EncoderModel

from c2r import C2RPipeline
from c2r.cli.main import main
from c2r.errors import UserError
from c2r.exports.model import save_model
from c2r.models.adapters import Adapters, AdapterWidths, ControlAdapter
from c2r.models.controlled import ClipShape, ControlledModel
from c2r.models.encoder import DinoEncoder, EncoderSpec
from c2r.priors.base import open_prior
from c2r.priors.sampling import Sampling
from c2r.priors.stills import ABSENT, Stills
from c2r.priors.wan.empty import PUBLISHED
from c2r.priors.wan.source import WanSource
from c2r.priors.wan.vae import LatentCodec
from c2r.training.flow import RectifiedFlow
from c2r.training.launch.launcher import launch
from tests import tiny, true_size

SIZE = (64, 32)
FIRST, LAST = (tiny.photograph(name, SIZE) for name in ("coffee", "astronaut"))


@pytest.fixture(scope="module")
def wans(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("image-to-video")
    torch.manual_seed(0)
    small = {"base_dim": 4, "z_dim": 4, "dim_mult": [1, 1, 1, 1], "num_res_blocks": 1}
    small |= {"latents_mean": [0.3, -0.2, 0.1, 0.0], "latents_std": [0.7, 2.0, 1.3, 0.25]}
    patched = {"is_residual": True, "in_channels": 12, "out_channels": 12, "patch_size": 2, "scale_factor_spatial": 16}
    sizes = {"num_attention_heads": 2, "attention_head_dim": 24, "text_dim": 16, "freq_dim": 16, "ffn_dim": 32}
    scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=5.0)

    def expert(channels):
        return WanTransformer3DModel(**sizes, in_channels=channels, out_channels=4, num_layers=2)

    parts = (AutoencoderKLWan(**small, **patched), scheduler, expert(4))
    WanPipeline(*tiny.text_models(), *parts, expand_timesteps=True).save_pretrained(folder / "ti2v-5b")
    parts = {"transformer": expert(12), "transformer_2": expert(12), "boundary_ratio": 0.9}
    WanImageToVideoPipeline(*tiny.text_models(), AutoencoderKLWan(**small), scheduler, **parts).save_pretrained(
        folder / "i2v-a14b"
    )
    for name in ("ti2v-5b", "i2v-a14b"):
        prior, encoder = tiny.load_prior(folder / name), DinoEncoder(EncoderSpec(str(root / "dino"), [0], 16))
        adapters = Adapters(prior.experts, encoder.dim, prior.shape, AdapterWidths(8, 8, fold=1 + ("5b" in name)))
        model = ControlledModel(encoder, prior, adapters, ClipShape(SIZE, 9, 16), Sampling(6, 3.0, "grey"))
        save_model(folder / f"{name}-model", model, open_prior(str(folder / name)), {})
    return folder


@pytest.mark.parametrize(("name", "last"), [("ti2v-5b", None), ("i2v-a14b", None), ("i2v-a14b", LAST)])
def test_untrained_adapters_give_the_stock_pipelines_video_bit_for_bit(wans, monkeypatch, name, last):
    floats, decode = [], LatentCodec.decode
    monkeypatch.setattr(LatentCodec, "decode", lambda *arguments: floats.append(decode(*arguments)) or floats[-1])
    keyframes = {0: FIRST} if last is None else {0: FIRST, -1: last}
    pipeline = C2RPipeline.from_pretrained(wans / f"{name}-model", device="cpu")
    ours = pipeline(tiny.panning_video(0, 9, SIZE), "a red room", seed=7, keyframes=keyframes)

    stock = WanImageToVideoPipeline.from_pretrained(wans / name)
    for expert in filter(None, (stock.transformer, stock.transformer_2)):
        for weight in expert.parameters():
            weight.data = weight.data.clone()  # BLAS rounds otherwise for weights that lie unaligned in a mapped file
    options = {"num_inference_steps": 6, "guidance_scale": 3.0, "max_sequence_length": tiny.TEXT_LENGTH}
    options |= {
        "generator": torch.Generator().manual_seed(7),
        "last_image": None if last is None else Image.fromarray(last),
    }
    expected = stock(Image.fromarray(FIRST), "a red room", "grey", *SIZE[::-1], 9, output_type="pt", **options).frames
    assert torch.equal(floats[0], expected)
    assert np.array_equal(ours.frames, (expected[0] * 255).round().byte().movedim(1, -1))


@pytest.mark.parametrize(
    ("name", "stills", "cause"),
    [
        ("ti2v-5b", {"keyframes": {-1: LAST}}, "only as the first frame"),
        ("i2v-a14b", {"keyframes": {4: LAST}}, "only as the first or last frame"),
        ("i2v-a14b", {"reference": LAST}, "cannot take the reference"),
    ],
)
def test_a_still_that_would_be_ignored_is_refused(wans, name, stills, cause):
    with pytest.raises(UserError, match=rf"{cause}.*overlays/stills\.yaml"):
        C2RPipeline.from_pretrained(wans / f"{name}-model")(tiny.panning_video(0, 9, SIZE), "a room", **stills)


def test_each_later_window_of_the_5b_starts_from_a_clean_first_frame(wans):
    pipeline, timesteps = C2RPipeline.from_pretrained(wans / "ti2v-5b-model"), []
    pipeline.model.prior.experts[0].register_forward_hook(
        lambda _m, _a, inputs, _o: timesteps.append(inputs["timestep"][0]), with_kwargs=True
    )
    pipeline(tiny.panning_video(0, 12, SIZE), "a room", num_inference_steps=1, guidance_scale=1)
    first, second = timesteps
    assert first.all() and (second == 0).tolist() == [True] * 2 + [False] * 4


def test_a_known_first_frame_has_no_loss(wans):
    prior = tiny.load_prior(wans / "ti2v-5b")
    latents, text = torch.randn(2, 4, 3, 2, 4), prior.encode_text(["a", "a"])
    changed = torch.cat([latents[:, :, :1] + 1, latents[:, :, 1:]], dim=2)
    images = torch.from_numpy(FIRST).movedim(-1, 0).expand(2, 1, -1, -1, -1)
    for frames, is_same in (([[0], [0]], True), ([[0], [ABSENT]], False)):
        with prior.with_known_frames(Stills(images, torch.tensor(frames)), 9) as is_known:
            flow = RectifiedFlow(prior, 5.0, is_first_known=is_known)
            assert torch.equal(*(flow.losses(x, text, [0, 1], 0)["loss"] for x in (latents, changed))) == is_same


def test_folding_keeps_what_averaging_loses():
    features = torch.randn(1, 1, 2, 2, 4)
    for fold in (1, 2):
        adapter = ControlAdapter(4, AdapterWidths(8, 8, fold), tiny.shape(8), None)
        torch.nn.init.normal_(adapter.mlp.out.weight)
        assert torch.allclose(*(adapter(x, (1, 1, 1)) for x in (features, features.flip(3))), atol=1e-5) == (fold == 1)


@pytest.mark.parametrize("name", ["ti2v-5b", "i2v-a14b"])
@pytest.mark.parametrize("overlays", [[], ["overlays/stills"]])
def test_their_configs_train_and_generate(paper, wans, tmp_path, name, overlays):
    options = {"model__prior": wans / name, "model__widths__fold": 1 + ("5b" in name), "data__size": list(SIZE)}
    options |= {"model__sampling__size": list(SIZE), "trainer__max_steps": 2, "trainer__precision": "32-true"}
    options |= {"data__global_batch_size": 2}
    assert main(tiny.command("fit", "adapter", paper, tmp_path, name, overlays, **options)) == 0
    pipeline, video = C2RPipeline.from_pretrained(tmp_path / "export"), tiny.panning_video(0, 7, SIZE)
    first, second = (pipeline(video, "a room", keyframes={0: image}).frames for image in (FIRST, LAST))
    assert first.shape == video.shape and not np.array_equal(first[-1], second[-1])


def fill_quickly(_source, _part, weights, _placement):
    """Repeat a few random numbers, since drawing a gigabyte of them takes many seconds."""
    for name, weight in weights.items():
        is_gain = "norm" in name and name.endswith("weight")
        values = torch.randn(1009).to(weight.dtype) * weight[0].numel() ** -0.5 * 0.3 + is_gain
        whole, rest = weight.view(-1).tensor_split([weight.numel() // 1009 * 1009])
        whole.view(-1, 1009).copy_(values)
        rest.copy_(values[: len(rest)])


@pytest.mark.parametrize(("name", "width"), [("ti2v-5b", 3072), ("i2v-a14b", 5120)])
@pytest.mark.slow
def test_their_configs_train_with_stills_at_true_widths(paper, tmp_path, monkeypatch, name, width):
    """One block of one expert, which is widened after it is written. tests/gpu has the other networks at true size."""
    text = UMT5EncoderModel(UMT5Config(vocab_size=16, d_model=4096, d_kv=8, d_ff=8, num_layers=1, num_heads=1))
    vae = {"base_dim": 4, "decoder_base_dim": 4, "num_res_blocks": 1}
    true_size.write_wan(tmp_path / "wan", name, text, vae, num_layers=1, num_attention_heads=1, ffn_dim=8)
    for path in tmp_path.glob("wan/transformer*/config.json"):
        true_widths = PUBLISHED[true_size.PRIORS[name]].expert | {"num_layers": 1}
        path.write_text(json.dumps(json.loads(path.read_bytes()) | true_widths))
    monkeypatch.setattr(WanSource, "_fill", fill_quickly)
    monkeypatch.setattr(Trainer, "save_checkpoint", lambda *_, **__: None)
    options = {"model__prior": tmp_path / "wan", "model__widths": None, "model__export_dir": "null"}
    options |= {"data__size": [32, 32], "data__batch_size": 1, "data__global_batch_size": 1, "trainer__max_steps": 2}
    options |= {"trainer__limit_val_batches": 0, "trainer__precision": "32-true", "model__sampling__size": [32, 32]}
    options["model__runtime__wan_dtype"] = "float32"  # many CPUs only emulate bf16
    overlays = ["overlays/stills", *["overlays/low-noise"] * ("a14b" in name)]
    module = launch(tiny.command("fit", "adapter", paper, tmp_path, name, overlays, **options)).model
    [adapter] = module.adapters.values()
    assert module.prior.shape.width == width and module.adapters.widths.control >= 4096
    assert all(0 < p.norm() < torch.inf for key, p in adapter.named_parameters() if key.endswith("out.weight"))


def test_wan_2_1s_image_models_are_refused(wans, tmp_path):
    config = shutil.copytree(wans / "i2v-a14b", tmp_path / "wan") / "transformer/config.json"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | {"image_dim": 1280}))
    with pytest.raises(UserError, match="CLIP image encoder"):
        open_prior(str(tmp_path / "wan"))
