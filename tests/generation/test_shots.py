"""Takes, redos, kept pixels and delivery, with a method that learns nothing, so that each frame is known."""

import threading
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from c2r.console import listening, say
from c2r.errors import UserError
from c2r.generation.cache import InputCache
from c2r.generation.delivery import generate_video
from c2r.generation.inputs import CoarseInput
from c2r.generation.like import settings_like
from c2r.generation.methods.base import Method, quantised
from c2r.generation.options import GenerationOptions
from c2r.generation.records import differences, video_record
from c2r.generation.timeline import parse_frames
from c2r.generation.windowing.threads import ahead, consume_behind
from c2r.priors.sampling import Sampling
from tests import tiny

VIDEO = tiny.filmed("astronaut", 30, (48, 32)) // 2


class Brighten(Method):
    """Adds the seed, and a third of a level, to the input."""

    num_pixels, size_multiple, window_length, frames_per_latent, blends_keyframes = 48 * 32, 16, 9, 4, True

    def __init__(self, options):
        self.options, self.windows, self.surveyed, self.num_encoded = options, [], [], 0

    def encode(self, window):
        self.num_encoded += 1
        return torch.from_numpy(window.coarse[..., :3]).movedim(-1, 1).float()

    def survey(self, shot):
        self.surveyed.append((len(self.windows), len(list(shot))))

    def __call__(self, window, generator, on_step, on_preview=None):
        self.windows.append(window)
        on_step(1.0)
        pixels = window.once("encoder", lambda: self.encode(window))
        return quantised((pixels + self.options.seed + 1 / 3) / 255, self.options.bit_depth)


def generate(video=VIDEO, cache=None, surveys=False, **options):
    """Return the frames, and the method that made them."""
    options, shares = GenerationOptions(**{"seed": 0} | options), []
    (method := Brighten(options)).surveys_shots = surveys
    result = generate_video(method, CoarseInput(video, options, 16, cache), options, {}, shares.append)
    frames = np.stack(list(result.frames))
    assert shares == sorted(shares) and shares[-1] == 1
    return frames, method


@settings(max_examples=8, deadline=None, derandomize=True)
@given(ends=st.tuples(st.integers(0, 29), st.integers(0, 29)).map(sorted), bit_depth=st.sampled_from([8, 16]))
def test_a_redo_changes_its_frames_and_no_others(ends, bit_depth):
    take, inside = generate(bit_depth=bit_depth)[0], slice(ends[0], ends[1] + 1)
    redone = generate(into=take, frames=ends, seed=60, bit_depth=bit_depth)[0]
    assert np.array_equal(np.delete(redone, inside, 0), np.delete(take, inside, 0))
    assert np.array_equal(generate(frames=ends)[0], VIDEO[inside])


def test_a_redo_is_given_the_take_at_both_ends_and_meets_it():
    redone, method = generate(into=VIDEO, frames=(4, 24), seed=52)
    first, last = method.windows[0], method.windows[-1]
    assert np.array_equal(first.start, VIDEO[1:2]) and np.array_equal(last.kept[-3:, ..., :3], VIDEO[27:])
    assert last.kept[-3:, ..., 3].all() and not last.kept[:-3, ..., 3].any()
    added = (redone.astype(int) - VIDEO).mean((1, 2, 3))
    assert added.max() > 30 and np.abs(np.diff(added)).max() < 5


def test_a_take_decides_the_rate_and_the_size():
    take = np.ascontiguousarray(VIDEO[::2, ::2, ::2])
    redone = generate(into=take, fps=32, frames=(10, 13), seed=50)[0]
    assert redone.shape == take.shape and (redone != take).any((1, 2, 3)).nonzero()[0].tolist() == [5, 6]
    with pytest.raises(UserError, match="a take of the whole input"):
        generate(into=take[:7], frames=(1, 2))


@pytest.mark.parametrize("into", [None, VIDEO[::-1] + 7])
def test_kept_pixels_equal_their_source_and_the_method_is_given_them(into):
    matte = np.zeros_like(VIDEO)
    for number, frame in enumerate(matte):
        frame[8:20, number : number + 9, 0] = 255
    frames, method = generate(keep=matte, into=into, seed=40)
    source, inside = VIDEO if into is None else into, matte[..., :1] == 255
    assert np.array_equal(frames, np.where(inside, source, VIDEO + 40))
    assert np.array_equal(method.windows[0].kept, np.concatenate([source, matte[..., :1]], -1)[:9])


@pytest.mark.parametrize("option", ["keep", "mask"])
def test_a_matte_of_another_aspect_is_refused(option):
    with pytest.raises(UserError, match="is 32×32 but the array is 48×32"):
        generate(**{option: VIDEO[:, :, :32]})


def test_sixteen_bits_survive_joins_the_colour_anchor_keyframes_and_resizing():
    flat = np.full((20, 64, 96, 3), 100, np.uint8)
    assert (generate(flat, bit_depth=16, match_input=True)[0] == 100 * 257 + 86).all()
    levels = generate(flat, bit_depth=16, keyframes={0: flat[0] + 2})[0][:, 0, 0, 0]
    assert levels[0] == 102 * 257 and len(set(levels[:13])) == 13 and levels[-1] == 100 * 257 + 86


def test_a_size_is_rounded_for_the_model_and_exact_in_the_output():
    frames, method = generate(size=(70, 40))
    assert frames.shape[1:3] == (40, 70) and method.windows[0].coarse.shape[1:3] == (32, 64)


def test_takes_share_one_encoding_up_to_a_limit():
    for cache, again in ((InputCache(), 0), (InputCache(2 * 9 * 3 * 32 * 48 * 4), 3)):
        (_, first), (frames, second) = (generate(cache=cache, seed=seed) for seed in (0, 9))
        assert (first.num_encoded, second.num_encoded) == (5, again) and np.array_equal(frames, VIDEO + 9)
        assert np.array_equal(generate(cache=cache, frames=(1, 29))[0], VIDEO[1:])


def test_each_shot_is_surveyed_before_its_windows_which_get_the_z_pass():
    video = np.concatenate([VIDEO[:12], tiny.filmed("coffee", 5, (48, 32))])
    method = generate(video, surveys=True, depth=video)[1]
    assert method.surveyed == [(0, 12), (2, 5)] and method.windows[2].depth.shape == (5, 32, 48)


@pytest.mark.parametrize("text", ["1020-1035", " 1020 – 1035", "1020:1035", "01020..1035"])
def test_a_range_is_read_as_people_write_it(text):
    assert parse_frames(text) == (1020, 1035) and parse_frames("7") == (7, 7)


def record_of(**options):
    options = GenerationOptions(**options)
    sampling = Sampling(4, options.guidance_scale or 3, "ugly", guidance_scale_2=options.guidance_scale)
    return video_record(CoarseInput(VIDEO, options, 16), "a room", options, sampling)


def test_a_record_gives_its_settings_back():
    record = record_of(seed=5, guidance_scale=2, size=(64, 48), control_range=(0, 0.5), match_input=True)
    assert record_of(**{k: v for k, v in settings_like(record).items() if k != "prompt"}) == record
    assert "guidance_scale" not in settings_like(record_of())
    with pytest.raises(UserError, match="as its size"):
        settings_like(record | {"size": ["wide"]})


def test_a_record_from_before_these_options_is_still_current():
    record = record_of(fps=Fraction(16))
    new = ("version", "input_name", "mask_name", "size", "match_input", "bit_depth", "frames", "into", "keep", "layer")
    assert differences({name: value for name, value in record.items() if name not in new}, record) == []
    assert differences(record, record_of(keep=VIDEO, frames=(1, 2))) == ["frames", "keep"]


def counting(read):
    while True:
        read.append(threading.current_thread())
        yield len(read)


def test_reading_runs_ahead_in_another_thread_by_no_more_than_asked():
    read, said = [], []
    with listening(said.append):
        for number, _ in zip(ahead((say("hello") or n for n in counting(read)), 3), range(50), strict=False):
            assert len(read) <= number + 3
    assert threading.current_thread() not in read and "hello" in said


def test_an_error_on_either_side_of_the_writer_ends_both():
    read, written = [], []

    def write(items):
        for number in items:
            assert len(read) <= number + 3
            written.append(1 / (20 - number))
        written.append("complete")

    with pytest.raises(ZeroDivisionError):
        consume_behind(counting(read), write, 3)
    assert len(written) == 19 and set(read) == {threading.current_thread()}
    with pytest.raises(KeyError):
        consume_behind(({}[n] if n > 2 else 50 for n in range(5)), write, 3)
    with pytest.raises(IndexError):
        consume_behind(counting(unread := []), lambda _: [][0], 3)
    assert "complete" not in written and not unread
