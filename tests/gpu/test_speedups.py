"""The speed-ups on CUDA, at Wan 1.3B's widths with two experts of two blocks and random weights."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from c2r import C2RPipeline, Lora
from c2r.exports.model import save_model
from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.controlled import ClipShape, ControlledModel
from c2r.models.encoder import DinoEncoder, EncoderSpec
from c2r.models.stills import StillSettings
from c2r.priors.base import open_prior
from c2r.priors.sampling import Sampling
from c2r.priors.wan.tiny_decoder import TinyDecoder
from c2r.runtime.fp8 import why_no_fp8
from tests import tiny, true_size
from tests.generation.published import write_vace
from tests.loras import write_full_lora

pytestmark = pytest.mark.gpu
SIZE = (256, 160)
VIDEO = tiny.panning_video(0, 14, SIZE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An export that takes stills, whose adapters are random, and a LoRA."""
    folder = tmp_path_factory.mktemp("speedups")
    torch.manual_seed(0)
    tiny.write_dino(folder / "dino")
    widths = {"num_attention_heads": 12, "ffn_dim": 8960, "num_layers": 2, "text_dim": 16}
    true_size.write_wan(folder / "wan", "paper", tiny.text_models()[1], {"base_dim": 16}, **widths)
    prior, encoder = tiny.load_prior(folder / "wan"), DinoEncoder(EncoderSpec(str(folder / "dino"), [0], 16))
    adapters = Adapters(prior.experts, encoder.dim, prior.shape, AdapterWidths(8, 8), stills=StillSettings(rank=2))
    for name, weight in adapters.named_parameters():
        if name.endswith("out.weight"):
            torch.nn.init.normal_(weight, std=0.3)
    model = ControlledModel(encoder, prior, adapters, ClipShape(SIZE, 9, 16), Sampling(4, 1.0, shift=12.0))
    save_model(folder / "model", model, open_prior(str(folder / "wan")), {})
    write_full_lora(folder / "lora.safetensors", folder / "wan")
    return folder


def generate(folder, with_lora=True, **options):
    loras = [Lora(folder / "lora.safetensors")] * with_lora
    pipeline = C2RPipeline.from_pretrained(folder / "model", loras=loras, **options)
    return pipeline(VIDEO, "a room", reference=VIDEO[0]).frames.astype(int)


@pytest.fixture(scope="module")
def error(folder):
    """Measure a video's distance from the plain one, as a share of what leaving the LoRA out does."""
    plain = generate(folder, compile=False)
    effect = np.abs(generate(folder, with_lora=False, compile=False) - plain).mean()
    return lambda frames: np.abs(frames - plain).mean() / effect


@pytest.mark.parametrize("offload", ["none", "model", "blocks"])
def test_compiling_changes_only_the_rounding(folder, error, offload):
    assert 0 < error(generate(folder, compile=True, offload=offload)) < 0.2


@pytest.mark.parametrize("offload", ["none", "model"])
def test_fp8_arithmetic_keeps_the_loras(folder, error, offload):
    if cause := why_no_fp8(torch.device("cuda")):
        pytest.skip(cause)
    assert 0 < error(generate(folder, compile=True, fp8_compute=True, offload=offload)) < 0.4


def test_a_step_cache_that_skips_nothing_and_another_attention_change_only_the_rounding(folder, error):
    assert error(generate(folder, compile=True, step_cache=1e-9)) < 0.2
    assert error(generate(folder, compile=False, attention="_native_flash")) < 0.2


def test_the_tiny_decoder_in_bf16_agrees_with_the_cpu(folder):
    decoder, latents = TinyDecoder(16, 8).requires_grad_(False), torch.randn(1, 16, 9, 4, 6)
    decoder.decoder["22"].bias.fill_(0.5)
    save_file({name: weight.contiguous() for name, weight in decoder.state_dict().items()}, folder / "t.safetensors")
    codec = C2RPipeline.from_pretrained(folder / "model", tiny_decoder=folder / "t.safetensors").model.prior.codec
    assert (codec.decode(latents.cuda()).cpu() - decoder(latents)).abs().max() < 2 / 255


def test_vace_compiles_and_offloads(tmp_path):
    tiny.write_wan(tmp_path / "wan")
    write_vace(tmp_path / "vace", tmp_path / "wan")
    plain, quick = (
        C2RPipeline.from_pretrained(tmp_path / "vace", **options)(
            VIDEO, "a room", control="grey", size=(64, 48), num_inference_steps=3
        ).frames.astype(int)
        for options in ({"compile": False}, {"compile": True, "offload": "blocks"})
    )
    assert np.abs(quick - plain).mean() < 0.2 * plain.std()
