"""What goes back to the edit: codecs, bit depth, and everything that `--match-input` returns."""

import itertools
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import OpenEXR
import pytest

from c2r.errors import UserError
from c2r.media.frames import blend, to_bit_depth
from c2r.media.outputs import check_output, count_frames, file_ids, output_path, read_record, split_name
from c2r.media.rates import parse_rate, timecode_after
from c2r.media.video import OpenVideo, Original, Video
from tests import clips

FILM = Fraction(24000, 1001)
RECORD = {"prompt": "a quay", "seed": 1, "hold_colour": True}
NOISE = np.random.default_rng(0).integers(0, 2**16, (3, 6, 10, 3), np.uint16)
TRACKS = [("pcm_s24le", "stereo", 48_000), ("pcm_s16le", "mono", 44_100)]


def write_master(path, count=12):
    """Anamorphic ProRes of odd size, with a timecode and two tracks of noise."""
    rng = np.random.default_rng(1)
    with av.open(path, "w") as output:
        picture = output.add_stream("prores_ks", rate=FILM, width=33, height=19, pix_fmt="yuv422p10le")
        picture.codec_context.sample_aspect_ratio = Fraction(2)
        picture.metadata["timecode"] = "01:00:00:20"
        tracks = [output.add_stream(codec, rate=rate, layout=layout) for codec, layout, rate in TRACKS]
        for _ in range(count):
            output.mux(picture.encode(av.VideoFrame.from_ndarray(np.zeros((19, 33, 3), np.uint8), "rgb24")))
        output.mux(picture.encode())
        for track, (_, layout, rate) in zip(tracks, TRACKS, strict=True):
            size = round(count / FILM * rate) * av.AudioLayout(layout).nb_channels
            frame = av.AudioFrame.from_ndarray(rng.integers(-(2**30), 2**30, (1, size), np.int32), "s32", layout)
            frame.sample_rate, frame.pts = rate, 0
            output.mux(track.encode(frame) + track.encode())
    return path


def tracks_of(path):
    found = []
    for number in range(len(TRACKS)):
        with av.open(path) as container:
            codec = container.streams.audio[number].codec_context
            samples = np.hstack([frame.to_ndarray() for frame in container.decode(audio=number)])
            found.append((codec.name, codec.sample_rate, samples.T.reshape(-1, codec.layout.nb_channels)))
    return found


def matched(source, first=0):
    frames = source.frames(None, source.info.stored_size, 16, first)
    return Video(frames, source.info.fps, source.sound, RECORD, source.paths, source.delivery(first))


@pytest.mark.parametrize(("name", "codec"), [("a.mov", "prores"), ("a.mkv", "prores4444")])
@pytest.mark.parametrize(("first", "timecode"), [(0, "01:00:00:20"), (5, "01:00:01:01")])
def test_a_master_comes_back_with_its_rate_shape_timecode_and_samples(tmp_path, name, codec, first, timecode):
    source = write_master(tmp_path / "in.mov")
    matched(OpenVideo(source), first).save(tmp_path / name, codec=codec)
    result = OpenVideo(tmp_path / name)
    assert (result.info.count, result.info.fps, result.timecode) == (12 - first, FILM, timecode)
    assert (result.info.stored_size, result.info.pixel_aspect, read_record(tmp_path / name)) == ((33, 19), 2, RECORD)
    for (*kind, samples), (codec, rate, expected) in zip(tracks_of(tmp_path / name), tracks_of(source), strict=True):
        expected = expected[round(first / FILM * rate) :]
        assert kind == [codec, rate] and abs(len(samples) - len(expected)) <= 1
        assert np.array_equal(samples[: len(expected)], expected[: len(samples)])


def test_h264_is_what_safari_plays_and_says_that_odd_sides_grow(tmp_path, capsys):
    matched(OpenVideo(write_master(tmp_path / "in.mov"))).save(path := tmp_path / "a.mp4")
    with av.open(path) as container:
        video = container.streams.video[0]
        assert (video.codec_context.codec_tag, video.profile, video.codec_context.pix_fmt) == (
            "avc1",
            "High",
            "yuv420p",
        )
        assert [track.codec_context.name for track in container.streams.audio] == ["aac", "aac"]
        assert (video.sample_aspect_ratio, video.metadata["timecode"]) == (2, "01:00:00:20")
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    assert "34×20, not 33×19" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["shot.####.exr", "sh010_v2_%04d.png", "folder"])
def test_a_sequence_carries_the_rate_shape_timecode_and_sound_of_a_master(tmp_path, name):
    source = write_master(tmp_path / "in.mov")
    matched(OpenVideo(source), 5).save(tmp_path / name)
    result = OpenVideo(tmp_path / name)
    assert (result.numbers, result.info.fps, result.timecode) == (range(5, 12), FILM, "01:00:01:01")
    assert (result.info.stored_size, result.info.pixel_aspect, result.is_rate_assumed) == ((33, 19), 2, False)
    assert count_frames(tmp_path / name) == 7 and read_record(tmp_path / name).items() >= RECORD.items()
    [sound] = tmp_path.rglob("*sound*.mov")
    assert np.array_equal(tracks_of(sound)[0][2], tracks_of(source)[0][2][5 * 2002 :])


@pytest.mark.parametrize("codec", ["prores", "prores4444"])
def test_prores_holds_levels_between_those_of_eight_bits(tmp_path, codec):
    levels = np.array([0, 65535, *range(30000, 30600, 100)], np.uint16)
    Video(np.broadcast_to(levels[:, None, None, None], (8, 16, 16, 3)), 24).save(tmp_path / "a.mov", codec=codec)
    with av.open(tmp_path / "a.mov") as container:
        assert container.streams.video[0].codec_context.codec_tag == {"prores": "apch", "prores4444": "ap4h"}[codec]
        lumas = [
            np.frombuffer(frame.planes[0], np.uint16)[0] / 2 ** (frame.format.components[0].bits - 10)
            for frame in container.decode(video=0)
        ]
    assert np.abs(lumas - (64 + levels / 65535 * 876)).max() <= 1
    read = np.stack(list(OpenVideo(tmp_path / "a.mov").frames(None, (16, 16), 16))).mean((1, 2, 3))
    assert np.abs(read - levels).max() < 80  # a step of ten bits is 75


def test_png_and_exr_take_all_sixteen_bits_and_a_second_pass_changes_nothing(tmp_path):
    for suffix in ("png", "exr"):
        Video(NOISE, 24).save(tmp_path / f"a.#.{suffix}")
        matched(OpenVideo(tmp_path / f"a.#.{suffix}")).save(tmp_path / f"b.#.{suffix}")
        assert (tmp_path / f"a.2.{suffix}").read_bytes() == (tmp_path / f"b.2.{suffix}").read_bytes()
    assert np.array_equal(cv2.imread(tmp_path / "b.1.png", cv2.IMREAD_UNCHANGED)[..., ::-1], NOISE[0])
    light = OpenEXR.File(str(tmp_path / "b.1.exr")).channels()["RGB"].pixels
    srgb = np.where(light <= 0.0031308, 12.92 * light.astype(float), 1.055 * light.astype(float) ** (1 / 2.4) - 0.055)
    assert light.dtype == np.float16 and np.abs(65535 * srgb - NOISE[0]).max() < 16


@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_kept_pixels_of_an_exr_keep_their_highlights_and_alpha(tmp_path, kind):
    light = np.random.default_rng(2).lognormal(0, 2, (3, 6, 10, 4)).astype(kind)
    light[..., 3] = light[..., 3].clip(0, 1)
    for number, pixels in enumerate(light, 1001):
        OpenEXR.File({}, {"RGBA": pixels}).write(str(tmp_path / f"in.{number}.exr"))
    source, matte = OpenVideo(tmp_path / "in.####.exr"), np.uint8([[255] * 4 + [128] + [0] * 5] * 6)
    frames = [blend(NOISE[0], kept, matte) for kept in source.frames(None, (10, 6), 16, 1)]
    Video(frames, 24, delivery=source.delivery(1), original=Original(source, 1)).save(tmp_path / "out.####.exr")
    for number in (1002, 1003):
        pixels = OpenEXR.File(str(tmp_path / f"out.{number}.exr")).channels()["RGBA"].pixels
        assert pixels[:, :4].tobytes() == light[number - 1001, :, :4].tobytes()
        assert pixels[:, 4:].max() <= 1 and pixels[:, 4:, 3].min() == 1
    assert OpenVideo(tmp_path / "out.####.exr").timecode == "00:00:41:18"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_pattern_replaces_its_own_longer_take_and_nothing_else(tmp_path):
    others = dict.fromkeys(("notes.txt", "shot.0001.exr", "shot.take2.0001.png", "shot.01.png"), b"mine")
    for name, content in others.items():
        (tmp_path / name).write_bytes(content)
    Video(NOISE, 24, record=RECORD).save(path := tmp_path / "shot.####.png")
    with pytest.raises(UserError, match="already exists"):
        Video(NOISE, 24).save(tmp_path / "shot.%04d.png", overwrite=False)
    Video(NOISE[:1], 24, record=RECORD).save(path)
    assert contents(tmp_path).items() > others.items() and len(contents(tmp_path)) == len(others) + 2
    for name in ("shot.0001.png", "shot.0007.png", "shot.sound.png.m4a"):  # painted over, or added
        (tmp_path / name).write_bytes((before := contents(tmp_path)).get(name, b"") + b"mine")
        for attempt in (lambda: check_output(path, ()), lambda: Video(NOISE, 24).save(path)):
            with pytest.raises(UserError, match=f"{name} is not as c2r wrote it"):
                attempt()
        (tmp_path / name).unlink()
        assert contents(tmp_path).items() <= before.items()


@pytest.mark.parametrize("failing_move", range(7))
def test_a_failure_among_the_moves_leaves_the_old_take(tmp_path, monkeypatch, failing_move):
    Video(NOISE[:2], 24).save(tmp_path / "a.#.png")
    before, moves, rename = contents(tmp_path), itertools.count(), Path.rename
    monkeypatch.setattr(Path, "rename", lambda *paths: 1 / 0 if next(moves) == failing_move else rename(*paths))
    with pytest.raises(ZeroDivisionError):
        Video(NOISE[::-1], 25).save(tmp_path / "a.#.png")
    assert contents(tmp_path) == before


def test_outputs_that_cannot_be_written_are_refused_before_any_work(tmp_path):
    Video(NOISE, 24).save(tmp_path / "in.#.png")
    inputs = file_ids(OpenVideo(tmp_path / "in.#.png").paths)
    for name, codec, words in [
        ("in.%d.png", None, "is the input"),
        ("a.mp4", "prores", r"\.mov"),
        ("a.mov", "dnxhd", "no codec"),
        ("a.exr", None, r"a\.####\.exr"),
        ("a.##.jpg", None, r"\.png or \.exr"),
        ("folder", "prores", "has no codec"),
    ]:
        with pytest.raises(UserError, match=words):
            check_output(tmp_path / name, inputs, codec)
    check_output(tmp_path / "out.#.png", inputs)


def test_a_trailing_slash_means_a_folder(tmp_path):
    source = clips.write(tmp_path / "in.mp4", clips.numbered(2), 16, np.zeros(6000))
    Video(clips.numbered(2), 16, source, RECORD).save(f"{tmp_path}/take.v2/")
    assert contents(tmp_path / "take.v2").keys() == {"000001.png", "000002.png", "generated.json", "sound.m4a"}
    assert read_record(tmp_path / "take.v2") == read_record(output_path(f"{tmp_path}/take.v2/")) == RECORD | {"fps": 16}
    names = ["a.b.mp4", "shot.####.exr", "shot%04d.png", "folder"]
    expected = [("a.b", ".mp4"), ("shot", ".####.exr"), ("shot", ".%04d.png"), ("folder", "")]
    assert [split_name(Path(name)) for name in names] == expected


def test_rates_are_exact():
    assert {parse_rate(text) for text in ("24000/1001", "23.976", "23.98", " 23,976 ", 23.976, float(FILM))} == {FILM}
    assert [parse_rate(text) for text in ("24", "12.5", "29.97")] == [24, Fraction(25, 2), Fraction(30000, 1001)]
    for text in ("", "fast", "0", "-24", "1/0", "nan", "inf", "1e999", "1001", f"{10**400}/1"):
        with pytest.raises(UserError, match="frame rate"):
            parse_rate(text)


def test_drop_frame_timecodes_skip_labels_and_add_up():
    rate = Fraction(30000, 1001)
    assert timecode_after("00:00:59;29", 1, rate) == "00:01:00;02"
    assert timecode_after("00:09:59;29", 1, rate) == "00:10:00;00"
    assert timecode_after("00:00:00;00", 107_892, rate) == "01:00:00;00"
    assert timecode_after("23:59:59:23", 1, FILM) == "00:00:00:00"
    for first, second in np.random.default_rng(3).integers(0, 200_000, (200, 2)).tolist():
        halfway = timecode_after("00:00:00;00", first, 2 * rate)
        assert timecode_after(halfway, second, 2 * rate) == timecode_after("00:00:00;00", first + second, 2 * rate)


def test_eight_bits_survive_sixteen():
    levels = np.arange(256, dtype=np.uint8)
    assert np.array_equal(to_bit_depth(to_bit_depth(levels, 16), 8), levels) and to_bit_depth(levels, 16)[-1] == 65535
