import dataclasses
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from c2r import C2RPipeline
from c2r.generation.windowing.joins import ColourAnchor, Overlap, join_windows
from c2r.priors.sampling import Sampling
from c2r.runtime.tensors import to_frames, to_tensor, to_uint8
from tests import clips, tiny


@pytest.fixture(scope="module")
def pipeline(trained):
    return C2RPipeline.from_pretrained(trained / "model", device="cpu")


def flat(*levels):
    return np.stack([np.full((2, 2, 3), level, np.uint8) for level in levels])


@given(count=st.integers(1, 200), length=st.sampled_from([1, 5, 9, 17, 49, 81]))
def test_a_faithful_generator_gives_every_frame_once_from_windows_no_longer_than_trained(count, length):
    overlap, shot = Overlap.of(length, 4), flat(*range(count))

    def make(window, start):
        assert len(window) <= length
        assert start is None or (len(start) % 4 == 1 and np.array_equal(start, window[: len(start)]))
        return np.stack(window)

    assert np.array_equal(list(join_windows(shot, length, overlap, make)), shot)


@pytest.mark.parametrize(("length", "largest_step"), [(5, 20), (81, 10)])
def test_a_disagreement_between_windows_is_spread_evenly(length, largest_step):
    offsets = iter([0, 60, 120, 180])
    made = join_windows(
        flat(*[0] * 2 * length), length, Overlap.of(length, 4), lambda window, _: np.stack(window) + next(offsets)
    )
    steps = np.diff([int(frame[0, 0, 0]) for frame in made])
    assert steps.min() >= 0 and steps.max() == largest_step


def test_a_generator_that_tints_each_window_does_not_drift(pipeline, monkeypatch):
    texture = np.random.default_rng(0).integers(80, 120, (1, 5, 3, 32, 48))

    def tinted(*_):
        calls.append(None)
        tint = np.array([4, 0, -3]).reshape(3, 1, 1) * len(calls)
        return torch.from_numpy((100 + (texture - 100) * (1 + len(calls) / 10) + tint) / 255)

    monkeypatch.setattr(pipeline.model, "sample_floats", tinted)
    drifts = {}
    for hold in (True, False):
        calls = []
        frames = pipeline(np.full((32, 32, 48, 3), 128, np.uint8), "", hold_colour=hold).frames
        drifts[hold] = [np.abs(f(frames[-1], (0, 1)) - f(frames[0], (0, 1))).max() for f in (np.mean, np.std)]
    assert len(calls) == 10 and max(drifts[True]) < 1.5 and min(drifts[False]) > 8


def test_colour_may_follow_the_control_and_is_never_pushed_past_the_anchor():
    anchor = ColourAnchor()
    assert np.array_equal(anchor(flat(100), flat(50)), flat(100))
    assert np.array_equal(anchor(flat(20), flat(10)), flat(20))
    assert np.array_equal(anchor(flat(130), flat(52)), flat(106))


def test_each_window_is_pinned_to_a_frame_of_the_one_before(pipeline, monkeypatch):
    starts, results, sample = [], [], pipeline.model.prior.sample

    def spy(*arguments):
        starts.append(arguments[5])
        results.append(to_uint8(video := sample(*arguments)))
        return video

    monkeypatch.setattr(pipeline.model.prior, "sample", spy)
    pipeline(tiny.panning_video(0, 11), "a room", num_inference_steps=2, hold_colour=False)
    assert starts[0] is None and len(starts) == 3
    assert all(np.array_equal(to_frames(s[0]), to_frames(r[0, 3:4])) for s, r in zip(starts[1:], results, strict=False))


@pytest.mark.parametrize("level", [1.0, 0.25])
def test_shared_frames_are_noised_no_further_than_asked(pipeline, level):
    prior, seen = pipeline.model.prior, []
    start = to_tensor(tiny.panning_video(0, 1)[None], prior.device)
    with prior.experts[0].register_forward_pre_hook(lambda _, __, inputs: seen.append(inputs), with_kwargs=True):
        for sampling, first in ((Sampling(1, 1.0), None), (Sampling(1, 1.0, max_overlap_noise=level), start)):
            prior.sample(prior.encode_text([""]), tiny.SIZE, 5, sampling, torch.Generator().manual_seed(0), first)
    noise, mixed = (inputs["hidden_states"].float() for inputs in seen)
    assert torch.allclose(mixed[:, :, :1], level * noise[:, :, :1] + (1 - level) * prior.encode_video(start), atol=0.05)
    assert torch.equal(mixed[:, :, 1:], noise[:, :, 1:])


def test_the_rest_is_generated_to_fit_kept_pixels_and_previews_arrive(pipeline):
    video, previews = tiny.panning_video(0, 5), []
    matte = np.zeros_like(video[:1])
    matte[:, :, :24] = 255
    free, fitted = (
        pipeline(video, "a", keep=keep, num_inference_steps=3, on_preview=previews.append).frames
        for keep in (None, matte)
    )
    assert np.array_equal(fitted[:, :, :24], video[:, :, :24]) and (fitted[:, :, 32:] != free[:, :, 32:]).any()
    assert previews and all(rough.dtype == np.uint8 and rough.shape[3] == 3 for rough in previews)


def test_nothing_bleeds_across_a_cut(pipeline):
    first, second = tiny.filmed("astronaut", 7, tiny.SIZE), tiny.filmed("coffee", 9, tiny.SIZE)
    whole = pipeline(np.concatenate([first, second]), "a room", num_inference_steps=2).frames
    apart = [pipeline(shot, "a room", num_inference_steps=2).frames for shot in (first, second)]
    assert np.array_equal(whole, np.concatenate(apart))


def test_frames_are_not_kept_however_long_the_video(pipeline, tmp_path):
    peaks = []
    for count in (8, 8, 120):
        source = clips.write(tmp_path / f"{count}.mp4", tiny.panning_video(0, count), 16)
        tracemalloc.start()
        pipeline.lazily(source, "a room").save(tmp_path / "out.mp4")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 112 * 48 * 32 * 3 / 2


@pytest.mark.parametrize(
    ("shots", "control", "lengths"),
    [([1], True, [1]), ([1], False, [1]), ([6, 3], True, [9, 5]), ([20], True, [17, 9])],
)
def test_only_as_many_frames_are_generated_as_a_window_needs(pipeline, monkeypatch, shots, control, lengths):
    asked, sample = [], pipeline.model.prior.sample
    monkeypatch.setattr(pipeline.model, "clip", dataclasses.replace(pipeline.model.clip, num_frames=17))
    monkeypatch.setattr(pipeline.model.prior, "sample", lambda *a: asked.append(a[2]) or sample(*a))
    video = np.concatenate([tiny.filmed(n, c, tiny.SIZE) for n, c in zip(("astronaut", "coffee"), shots, strict=False)])
    assert len(pipeline(video, "a room", control=control).frames) == sum(shots) and asked == lengths
