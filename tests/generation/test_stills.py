"""Generating with a reference and keyframes."""

import dataclasses
import itertools

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from c2r import C2RPipeline, Lora
from c2r.console import listening
from c2r.errors import UserError
from c2r.generation.windowing.keyframes import BLEND_FRAMES, blend_keyframes
from c2r.priors.stills import ABSENT, REFERENCE
from c2r.runtime.tensors import to_frames
from tests import tiny
from tests.generation.test_loading import write_lora

VIDEO = tiny.panning_video(0, 5)
COFFEE, ASTRONAUT = (tiny.photograph(name, tiny.SIZE) for name in ("coffee", "astronaut"))
TWO_SHOTS = np.concatenate([tiny.filmed(name, 14, tiny.SIZE) for name in ("astronaut", "coffee")])


def load(model, **options):
    return C2RPipeline.from_pretrained(model, device="cpu", **options)


@pytest.fixture(scope="module")
def pipeline(stills_model):
    return load(stills_model)


@pytest.fixture
def seen(pipeline, monkeypatch):
    """The stills of each window, as the prior gets them."""
    calls, extend = [], pipeline.model.prior.with_extra_frames
    monkeypatch.setattr(pipeline.model.prior, "with_extra_frames", lambda one: calls.append(one) or extend(one))
    return calls


def generated(pipeline, **options):
    return pipeline(VIDEO, "a room", **{"reference": COFFEE} | options).frames.astype(int)


def test_the_reference_reaches_every_window_of_every_shot(pipeline, seen):
    first, second = (pipeline(TWO_SHOTS, "a room", reference=image).frames for image in (COFFEE, ASTRONAUT))
    assert [stills.frames.tolist() for stills in seen] == [[[REFERENCE, ABSENT]]] * 8
    assert all(np.array_equal(to_frames(stills.images[0, 0]), COFFEE) for stills in seen[:4])
    assert (first != second).any(axis=(1, 2, 3)).all()


def test_with_no_control_and_no_stills_the_prior_is_plain(stills_model, pipeline):
    controlled, untrained = generated(pipeline), load(stills_model)
    for weight in untrained.model.adapters.parameters():
        torch.nn.init.zeros_(weight)
    assert np.array_equal(*(generated(one, reference=None, control=False) for one in (pipeline, untrained)))
    assert np.array_equal(generated(pipeline), controlled)


def test_keyframes_are_exact_across_windows_and_cuts(pipeline, seen):
    keyframes = {number: tiny.panning_video(number, 1)[0] for number in (0, 7, 14, 27)}
    frames = pipeline(TWO_SHOTS, "a room", keyframes=keyframes).frames
    assert len(frames) == 28 and all(np.array_equal(frames[number], image) for number, image in keyframes.items())
    assert [stills.frames[0].tolist() for stills in seen] == [[0, 7], [1, ABSENT], [0, ABSENT], [7, ABSENT]]


def test_a_window_without_a_keyframe_takes_the_nearest_as_its_reference(pipeline, seen):
    pipeline(TWO_SHOTS[:14], "a room", keyframes={0: COFFEE})
    assert seen[1].frames.tolist() == [[REFERENCE, ABSENT]] and torch.equal(seen[1].images[0, 0], seen[0].images[0, 0])


def test_a_still_that_finds_no_place_is_reported(pipeline):
    with listening((said := []).append):
        generated(pipeline, keyframes={0: COFFEE, 4: ASTRONAUT})
    assert "more stills than the 2" in said[0]


def test_a_keyframes_number_counts_the_inputs_frames(pipeline):
    frames = pipeline(tiny.panning_video(0, 12), "a room", fps=32, keyframes={4: COFFEE, -1: ASTRONAUT}).frames
    assert len(frames) == 6 and np.array_equal(frames[[2, 5]], [COFFEE, ASTRONAUT])
    with pytest.raises(UserError, match="has no frame 'first'"):
        pipeline(VIDEO, "a room", keyframes={"first": COFFEE})


def test_a_file_a_pillow_image_and_an_array_are_the_same_still(pipeline, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    Image.fromarray(COFFEE[::-1, ::-1]).convert("RGBA").save(path := tmp_path / "turned.png", exif=exif)
    with Image.open(path) as image:
        assert all(np.array_equal(generated(pipeline, reference=still), generated(pipeline)) for still in (path, image))


def test_apg_cuts_the_stills_from_what_it_guides(pipeline, monkeypatch):
    plain = generated(pipeline, guidance_scale=4, num_inference_steps=2)
    monkeypatch.setattr(pipeline.model, "sampling", dataclasses.replace(pipeline.model.sampling, apg_momentum=-0.5))
    first, second = (
        generated(pipeline, guidance_scale=4, num_inference_steps=2, reference=image) for image in (COFFEE, ASTRONAUT)
    )
    assert (first != plain).any() and (first != second).any()


def test_reinjection_adds_control_to_the_video_and_not_to_the_stills(pipeline, monkeypatch):
    inputs, block = [], pipeline.model.prior.experts[0].blocks[0]
    with block.register_forward_hook(lambda _block, arguments, _output: inputs.append(arguments[0])):
        generated(pipeline)
        monkeypatch.setattr(pipeline.model.adapters, "num_reinjections", 2)
        generated(pipeline)
    assert (inputs[0] != inputs[1]).any(2)[0].tolist() == [True] * 12 + [False] * 12


def test_the_stills_lora_holds_under_offloading_fp8_and_a_users_lora(pipeline, stills_model, tmp_path):
    change = write_lora(tmp_path / "user.safetensors", 0, width=48)
    merged = load(stills_model)
    for layer in merged.model.prior.attention_projections(0)[:8]:
        layer.weight += change
    expected, loras = generated(merged), [Lora(tmp_path / "user.safetensors")]
    assert np.abs(generated(load(stills_model, loras=loras, offload="blocks")) - expected).max() <= 2
    rounding = np.abs(generated(load(stills_model, loras=loras, offload="blocks", fp8=True)) - expected).mean()
    for pair in merged.model.adapters["0"].stills.lora:
        pair.out.weight.zero_()
    assert all(2 * rounding < np.abs(generated(other) - expected).mean() for other in (pipeline, merged))


def test_context_parallelism_is_refused(stills_model):
    with pytest.raises(UserError, match="takes stills"):
        load(stills_model, context_parallel=True)


@pytest.mark.parametrize("size", [(16, 16), (256, 16), (16, 256)])
@pytest.mark.parametrize("offsets", [{0: 39}, {29: 39}, {0: 20, 29: 40}, {10: 30, 11: 30, 14: 10}])
def test_what_a_keyframe_adds_fades_evenly_on_both_sides(size, offsets):
    frame = tiny.photograph("coffee", size) // 2
    keyframes = {100 + number: frame + offset for number, offset in offsets.items()}
    added = np.stack(list(blend_keyframes([frame] * 30, keyframes, 100))) - frame
    ends = [number + side * (BLEND_FRAMES + 1) for number in offsets for side in (-1, 1)]
    knots = {end: 0 for end in ends if all(abs(end - number) > BLEND_FRAMES for number in offsets)} | offsets
    assert added.mean((1, 2, 3)) == pytest.approx(
        np.interp(range(30), *zip(*sorted(knots.items()), strict=True)), abs=1
    )
    assert all((added[number] == offset).all() for number, offset in offsets.items())


def test_an_edit_moves_with_the_picture():
    shot = tiny.filmed("astronaut", 7, (96, 54), speed=2) // 2
    edited = shot[0].copy()
    edited[20:36, 50:60] += 120
    added = list(blend_keyframes(shot, {0: edited}, 0))[6].astype(int) - shot[6]
    assert added[22:34, 39:47].mean() > 55 and np.abs(added[:, 50:]).max() < 10


def test_flicker_beside_a_keyframe_fades_in_and_a_large_change_does_not():
    frame = np.full((32, 32, 3), 60, np.uint8)
    for change, expected in ((10, [0, 2, 4, 6, 8, 10]), (150, [0, *[150] * 5])):
        blended = np.stack(list(blend_keyframes([frame, *[frame + change] * 5], {0: frame}, 0)))
        assert (blended - frame).mean((1, 2, 3)) == pytest.approx(expected, abs=1)


def test_blending_holds_only_the_frames_near_a_keyframe():
    read = []
    endless = (read.append(number) or COFFEE for number in itertools.count())
    for count, _ in enumerate(itertools.islice(blend_keyframes(endless, {20: ASTRONAUT, 25: COFFEE}, 0), 100), 1):
        assert len(read) - count <= 2 * BLEND_FRAMES
