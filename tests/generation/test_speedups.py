"""Each way to generate faster gives the plain result, within its tolerance, or is refused."""

import numpy as np
import pytest
import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch._dynamo.testing import CompileCounterWithBackend

from c2r import C2RPipeline, Lora
from c2r.errors import UserError
from c2r.generation.presets import PRESETS
from c2r.priors.sampling import Sampling
from c2r.priors.wan import tiny_decoder, vae
from c2r.priors.wan.schedulers import fresh_scheduler
from c2r.priors.wan.tiny_decoder import TinyDecoder
from c2r.runtime.compiling import compile_blocks
from c2r.runtime.speedups import Speedups
from tests import tiny
from tests.loras import write_full_lora

VIDEO = tiny.panning_video(0, 9)


def load(model, **options):
    return C2RPipeline.from_pretrained(model, device="cpu", **options)


def frames(pipeline, video=VIDEO, **options):
    return pipeline(video, "a room", **{"num_inference_steps": 4} | options).frames.astype(int)


def test_compiled_blocks_keep_control_stills_and_loras_on_two_offloaded_experts(stills_model, tmp_path):
    """Dynamo traces the blocks here, and Inductor builds their kernels in tests/gpu."""
    loras = [Lora(write_full_lora(tmp_path / "l.safetensors", stills_model.parent / "wan"))]
    plain, backend = load(stills_model, loras=loras), CompileCounterWithBackend("eager")
    compiled = load(stills_model, loras=loras, compile=True, offload="blocks")
    compiled.model.encoder = plain.model.encoder
    with torch.compiler.set_stance(force_backend=backend):
        for video in (VIDEO, VIDEO[:5]):
            expected = frames(plain, video, reference=VIDEO[0])
            assert np.abs(frames(compiled, video, reference=VIDEO[0]) - expected).mean() < 1
    assert backend.frame_count == 1  # for every block of both experts, and both lengths
    torch.compiler.reset()


def test_a_failure_to_compile_gets_one_line():
    def broken(*_):
        raise OSError("no C compiler")

    compile_blocks([block := torch.nn.Linear(1, 1)])
    with torch.compiler.set_stance(force_backend=broken), pytest.raises(UserError, match=r"--no-compile.*no C comp"):
        block(torch.ones(1))


def test_the_step_cache_skips_blocks_and_forgets_a_cancelled_video(stills_model):
    plain = frames(load(stills_model))
    assert np.array_equal(frames(load(stills_model, step_cache=1e-9)), plain)
    cached, calls = load(stills_model, step_cache=1.0), []
    for expert in cached.model.prior.experts.values():
        expert.blocks[-1].ffn.register_forward_hook(lambda *_: calls.append(1))
    first = frames(cached)
    assert 2 <= len(calls) < 4 and 0 < np.abs(first - plain).mean() < 8
    with pytest.raises(ZeroDivisionError):
        frames(cached, seed=1, on_progress=lambda _: 1 / 0)
    assert np.array_equal(frames(cached), first)


def test_an_attention_back_end_is_set_on_every_expert(stills_model):
    chosen = load(stills_model, attention="_native_math")
    backends = {expert.blocks[0].attn1.processor._attention_backend for expert in chosen.model.prior.experts.values()}
    assert backends == {"_native_math"} and np.abs(frames(chosen) - frames(load(stills_model))).max() <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fp8_compute": True}, "--fp8-compute cannot be used: it needs an Ada or Hopper GPU"),
        ({"compile": True, "fp8": True}, "--compile cannot be used: --fp8"),
        ({"tiny_decoder": True}, "--tiny-decoder cannot be used: none is published"),
        ({"attention": "quick"}, "--attention quick cannot be used"),
        ({"step_cache": float("nan")}, "give 0"),
    ],
)
def test_a_speedup_that_cannot_work_is_refused(stills_model, options, message):
    with pytest.raises(UserError, match=message):
        load(stills_model, **options)


def test_a_preset_leaves_out_what_cannot_work_and_yields_to_a_choice(stills_model):
    cached = PRESETS["cached"].speedups
    assert Speedups().settled(cached, {"fp8_compute": "no GPU"}) == Speedups(compile=True, step_cache=0.08)
    assert Speedups(step_cache=0).settled(cached, {}) == Speedups(compile=True, fp8_compute=True, step_cache=0)
    draft = load(stills_model, preset="draft")(VIDEO, "a room")
    assert draft.record["num_inference_steps"] == 8
    assert np.array_equal(draft.frames, frames(load(stills_model), num_inference_steps=8))


@pytest.mark.parametrize(("allowed", "dtype"), [(1.0, torch.bfloat16), (1e-7, torch.float32)])
def test_the_vae_runs_in_bf16_only_if_its_error_is_small(root, monkeypatch, allowed, dtype):
    monkeypatch.setattr(vae, "has_fast_bf16", lambda _: True)
    monkeypatch.setattr(vae, "MAX_BF16_ERROR", allowed)
    monkeypatch.setattr(vae, "PROBE_SHAPE", (5, 16, 16))
    prior, video = tiny.load_prior(root / "wan"), torch.from_numpy(VIDEO[None, :5, :16, :16]).movedim(-1, 2)
    exact = prior.decode_video(prior.encode_video(video))
    prior.speed_up(Speedups(compile=True), prior.device)
    latents = prior.encode_video(video)
    assert (prior.vae.dtype, latents.dtype) == (dtype, torch.float32)
    assert (prior.decode_video(latents).float() - exact).abs().mean() < 1


def test_the_tiny_decoder_is_causal_and_gives_the_same_frames_in_any_runs(monkeypatch):
    torch.manual_seed(0)
    decoder, latents = TinyDecoder(48, 16).requires_grad_(False), torch.randn(2, 48, 3, 1, 2)
    decoder.decoder["22"].bias.fill_(0.5)
    whole = decoder(latents)
    assert whole.shape == (2, 9, 3, 16, 32) and sum(map(torch.numel, decoder.parameters())) == 9_923_532
    torch.testing.assert_close(decoder(latents[:1, :, :2]), whole[:1, :5])
    monkeypatch.setattr(tiny_decoder, "LATENTS_PER_PASS", 1)
    torch.testing.assert_close(decoder(latents), whole)


def test_a_tiny_decoders_file_decodes_the_video_and_its_previews(stills_model, tmp_path):
    for channels in (4, 16):
        weights = {name: weight.contiguous() for name, weight in TinyDecoder(channels, 8).state_dict().items()}
        save_file(weights | {"encoder.0.bias": torch.ones(1)}, tmp_path / f"{channels}.safetensors")
    with pytest.raises(UserError, match=r"16\.safetensors is no tiny decoder for this model"):
        load(stills_model, tiny_decoder=tmp_path / "16.safetensors")
    pipeline, previews = load(stills_model, tiny_decoder=tmp_path / "4.safetensors"), []
    pipeline.model.prior.vae.decode = None
    video = frames(pipeline, VIDEO[:5], num_inference_steps=2, on_preview=previews.append)
    assert len(previews) == 2 and np.abs(previews[-1] - video).max() <= 1


@given(st.integers(1, 12), st.floats(1, 12))
def test_even_levels_are_eulers_even_steps_for_any_count(num_steps, shift):
    sampling = Sampling(shift=shift, sigmas=[1.0, 0.75, 0.5, 0.25])
    scheduler = fresh_scheduler(FlowMatchEulerDiscreteScheduler(), sampling, torch.Generator())
    scheduler.set_timesteps(num_steps)
    even = torch.linspace(1, 0, num_steps + 1)
    torch.testing.assert_close(scheduler.sigmas, shift * even / (1 + (shift - 1) * even))


def test_renoising_draws_from_the_videos_own_generator():
    sampling, generator = Sampling(shift=1.0, sigmas=[1.0, 0.6], renoise=True), torch.Generator().manual_seed(3)
    scheduler = fresh_scheduler(FlowMatchEulerDiscreteScheduler(), sampling, generator)
    scheduler.set_timesteps(2)
    clean, noise = torch.ones(1, 8), torch.zeros(1, 8)
    stepped = scheduler.step(noise - clean, scheduler.timesteps[0], noise).prev_sample
    torch.testing.assert_close(stepped, 0.4 * clean + 0.6 * torch.randn(1, 8, generator=generator.manual_seed(3)))
