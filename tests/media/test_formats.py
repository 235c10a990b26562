"""Input as renderers, phones and editors write it."""

import json
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from c2r.errors import UserError
from c2r.media.decoding.pictures import PictureFormat
from c2r.media.decoding.pixels import BACKGROUND
from c2r.media.reader import VideoInfo, frame_numbers, probe, read_frames
from c2r.media.search import find_videos
from c2r.media.sequences import open_folder
from c2r.media.video import OpenVideo, Video
from c2r.media.writer import encode_video
from tests import clips


def write_numbered(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    for level, name in enumerate(names):
        Image.new("RGB", (16, 8), (8 * level,) * 3).save(folder / name)
    return folder


def levels(folder, fps=None, rate=24):
    return clips.numbers(read_frames(open_folder(folder, rate), fps))


@pytest.mark.parametrize("suffix", clips.CODECS)
def test_every_container_gives_its_frames_and_rate(tmp_path, suffix):
    path = clips.write(tmp_path / f"a{suffix}", clips.numbered(10), 25)
    assert (probe(path).fps, probe(path).count) == (25, 10)
    assert len(list(read_frames(path))) == 10 and len(list(read_frames(path, 10))) == 4


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm", ".avi"])
def test_a_file_that_is_cut_short_is_refused_but_sound_that_runs_on_is_not(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(0, 256, (50, 32, 32, 3), np.uint8)
    path = clips.write(tmp_path / f"a{suffix}", noise, 25, sound=np.zeros(3 * 48_000))
    assert probe(path).count == 50
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match="cut short"):
        probe(path)


def test_limits_of_length_and_size(tmp_path):
    with pytest.raises(UserError, match="more than 2 hours"):
        probe(clips.write(tmp_path / "long.mkv", clips.numbered(9), Fraction(1, 1000)), max_seconds=7200)
    Image.new("1", (9000, 8000)).save(tmp_path / "huge.png")
    with pytest.raises(UserError, match="9000×8000"):
        probe(tmp_path / "huge.png")


def ten_bit(path, luma, transfer, chroma=(512, 512)):
    with av.open(path, "w") as output:
        stream = output.add_stream("ffv1", rate=25, width=16, height=16, pix_fmt="yuv420p10le")
        codec, wide = stream.codec_context, transfer != 1
        codec.color_trc, codec.color_primaries, codec.colorspace = transfer, *[9 if wide else 1] * 2
        frame = av.VideoFrame(16, 16, "yuv420p10le")
        for plane, value in zip(frame.planes, (round(64 + 876 * luma), *chroma), strict=True):
            plane.update(np.full(plane.buffer_size // 2, value, "<u2").tobytes())
        output.mux(stream.encode(frame) + stream.encode())
    return next(read_frames(path))[8, 8].astype(int)


@pytest.mark.parametrize(
    ("transfer", "luma", "expected"),
    [(18, 0.38, 101), (16, 0.38, 101), (18, 0.75, 243), (16, 0.58, 243), (16, 0.9, 255), (1, 0.5, 128)],
    ids=["HLG grey card", "PQ grey card", "HLG white", "PQ white", "PQ highlight", "10-bit SDR"],
)
def test_hdr_is_tone_mapped_by_its_transfer_tag(tmp_path, transfer, luma, expected):
    """ITU-R BT.2408 puts a grey card at 26 nits and white at 203."""
    assert np.abs(ten_bit(tmp_path / "a.mkv", luma, transfer) - expected).max() <= 2


def test_hdr_colours_are_brought_from_bt2020(tmp_path):
    """BT.2111's bar for BT.709's red, at 58% PQ, is (531, 347, 256) in 10-bit narrow-range RGB."""
    r, g, b = (np.array([531, 347, 256]) - 64) / 876
    y = 0.2627 * r + 0.678 * g + 0.0593 * b
    red = ten_bit(tmp_path / "a.mkv", y, 16, [round(512 + 896 * c) for c in ((b - y) / 1.8814, (r - y) / 1.4746)])
    assert red[0] > 235 and red[1:].max() < 20


def write_exr(path, kind, **channels):
    """Write one uncompressed scan line at a time, as OpenEXR's file layout has it."""
    names, (height, width) = sorted(channels), np.shape(next(iter(channels.values())))
    listed = b"".join(name.encode() + struct.pack("<xi4xii", {"<f2": 1, "<f4": 2}[kind], 1, 1) for name in names)
    box = struct.pack("<4i", 0, 0, width - 1, height - 1)
    attributes = [
        ("channels", "chlist", listed + b"\0"),
        ("compression", "compression", b"\0"),
        ("dataWindow", "box2i", box),
        ("displayWindow", "box2i", box),
        ("lineOrder", "lineOrder", b"\0"),
    ]
    head = b"v/1\x01\x02\0\0\0" + b"".join(
        f"{n}\0{t}\0".encode() + struct.pack("<i", len(v)) + v for n, t, v in attributes
    )
    rows = [b"".join(np.asarray(channels[name][y], kind).tobytes() for name in names) for y in range(height)]
    starts = len(head) + 1 + 8 * height + (8 + len(rows[0])) * np.arange(height)
    lines = b"".join(struct.pack("<ii", y, len(row)) + row for y, row in enumerate(rows))
    path.write_bytes(head + b"\0" + starts.astype("<u8").tobytes() + lines)
    return next(read_frames(path))[0].tolist()


@pytest.mark.parametrize("kind", ["<f2", "<f4"])
def test_exr_is_linear_and_its_highlights_are_eased_not_clipped(tmp_path, kind):
    path, light = tmp_path / "a.exr", [[0.18, 1.0, 4.0, np.nan, -1]] * 2
    assert write_exr(path, kind, R=light, G=light, B=light) == [[level] * 3 for level in (118, 243, 254, 0, 0)]
    assert write_exr(path, kind, Y=light)[0] == [118] * 3
    assert next(OpenVideo(path).mattes(None, (5, 2)))[0].tolist() == [46, 255, 255, 0, 0]
    colours = write_exr(path, kind, R=[[0.18, 0.09, 0]], G=[[0, 0, 0]], B=[[0.5, 0, 0]], A=[[1, 0.5, 0]])
    assert colours == [[118, 0, 188], [123, 92, 92], [BACKGROUND] * 3]


def test_exr_light_adds_to_the_background_where_alpha_is_zero(tmp_path):
    assert write_exr(tmp_path / "a.exr", "<f4", R=[[0.5]], G=[[0.1]], B=[[0]], A=[[0]]) == [[220, 152, BACKGROUND]]


def test_a_multilayer_exr_shows_its_combined_pass_or_says_what_it_lacks(tmp_path):
    layers = {f"View.{layer}.{c}": [[light]] for layer, light in (("AO", 0.5), ("Combined", 0.18)) for c in "RGB"}
    assert write_exr(tmp_path / "a.exr", "<f2", **layers) == [[118] * 3]
    with pytest.raises(UserError, match="no RGB channels"):
        write_exr(tmp_path / "a.exr", "<f2", Z=[[1]])


def test_an_exr_frame_that_is_cut_short_is_refused(tmp_path):
    for name in ("1.exr", "2.exr"):
        write_exr(tmp_path / name, "<f2", Y=np.ones((4, 4)))
    assert len(levels(tmp_path)) == 2
    (tmp_path / "2.exr").write_bytes((tmp_path / "1.exr").read_bytes()[:-3])
    with pytest.raises(UserError, match=r"2\.exr is cut short"):
        levels(tmp_path)


def test_frames_play_in_the_order_of_their_numbers_and_strays_are_skipped(tmp_path):
    write_numbered(tmp_path, [*(f"Shot 2_{n}.PNG" for n in range(1, 13)), "thumbnail.png", "poster3.jpg", "._1.png"])
    (tmp_path / "notes 1.txt").touch()
    assert levels(tmp_path) == list(range(12))
    assert levels(tmp_path, fps=8) == [1, 4, 7, 10] and probe(open_folder(tmp_path, 24)).duration == 0.5


@pytest.mark.parametrize(
    ("numbers", "shown", "remark"),
    [
        ([1, 2, 4, 5], [0, 1, 1, 2, 3], "such as number 3"),
        ([2, 4, 6], [0, 1, 2], ""),
        ([1, 2, 9e9], [0, 1, 2], "order"),
    ],
    ids=["gap", "every second frame", "clock times"],
)
def test_a_gap_is_reported_and_keeps_the_timing(tmp_path, capsys, numbers, shown, remark):
    assert levels(write_numbered(tmp_path, [f"{int(n)}.png" for n in numbers])) == shown
    said = capsys.readouterr().err
    assert remark in said and bool(said) == bool(remark)


def test_empty_frames_and_other_sizes_are_reported(tmp_path, capsys):
    write_numbered(tmp_path, ["1.png", "2.png", "3.png"])
    (tmp_path / "2.png").write_bytes(b"")
    Image.new("RGB", (32, 16), (40, 40, 40)).save(tmp_path / "4.png")
    assert levels(tmp_path) == [0, 0, 2, 5]
    said = capsys.readouterr().err
    assert "such as number 2" in said and "4.png is 32×16" in said


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["rgb_1.png", "rgb_2.png", "depth_1.png", "depth_2.png"], "several sequences"),
        (["1.png", "01.png"], "both frame 1"),
        (["cat.png"], "no numbered frames"),
    ],
)
def test_an_ambiguous_folder_is_refused(tmp_path, names, cause):
    with pytest.raises(UserError, match=cause):
        open_folder(write_numbered(tmp_path, names), 24)


@given(count=st.integers(1, 30), stored=st.sampled_from([10, 24, Fraction(30000, 1001)]), wanted=st.integers(5, 40))
def test_folders_and_arrays_are_resampled_as_videos_are(count, stored, wanted):
    video = encode_video(clips.numbered(count), stored, crf=4)
    info = VideoInfo(PictureFormat.of((16, 16), 1, 8), count / Fraction(stored), Fraction(stored))
    assert list(frame_numbers(info, wanted)) == clips.numbers(read_frames(video, wanted))


def test_frame_folders_count_as_videos_and_thumbnails_do_not(tmp_path):
    write_numbered(tmp_path / "shots/a", ["1.png", "2.png"])
    write_numbered(tmp_path / "shots", ["b1.png", "b2.png"])
    (tmp_path / "shots/b1.MOV").touch()
    assert find_videos(tmp_path) == [tmp_path / "shots/a", tmp_path / "shots/b1.MOV"]


@pytest.mark.parametrize(
    ("suffix", "delay"), [(".mp4", 0), (".mov", 0), (".webm", 0), (".avi", 0), (".mkv", 0.2), (".mkv", -0.2)]
)
def test_sound_is_carried_over_in_step_with_the_picture(tmp_path, suffix, delay):
    beep = np.sin(np.arange(2 * 48_000) / 8) * (np.arange(2 * 48_000) >= 24_000) / 2
    source = clips.write(tmp_path / f"in{suffix}", clips.numbered(25), 25, beep, delay)
    Video(clips.numbered(16), 16, source).save(tmp_path / "out.mp4")
    sound = clips.sound_of(tmp_path / "out.mp4")
    assert np.argmax(np.abs(sound) > 0.2) / 48_000 == pytest.approx(0.5 + delay, abs=0.02)
    assert len(sound) / 48_000 == pytest.approx(1, abs=0.03)
    content = (tmp_path / "out.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
def test_the_record_is_stored_as_it_is(tmp_path, suffix):
    record = {"prompt": 'a "wet" street;\n雨 = ${x} \\', "seed": 3}
    Video(clips.numbered(2), 16, record=record).save(tmp_path / f"a%d{suffix}")
    assert clips.record_of(tmp_path / f"a%d{suffix}") == record


def test_a_frame_folder_is_exact_and_replaces_only_its_own_kind(tmp_path):
    frames, folder = np.random.default_rng(0).integers(0, 256, (3, 9, 7, 3), np.uint8), tmp_path / "out"
    source = clips.write(tmp_path / "in.mov", clips.numbered(25), 25, np.ones(48_000) / 4)
    Video(np.tile(frames, (2, 1, 1, 1)), 16).save(folder)
    Video(frames, 16, source, {"seed": 1}).save(folder)
    assert np.array_equal(list(OpenVideo(folder, 16).frames(None, (7, 9))), frames)
    assert json.loads((folder / "generated.json").read_bytes()) == {"seed": 1, "fps": 16}
    assert clips.sound_of(folder / "sound.m4a").max() > 0.2
    (folder / "notes.txt").touch()
    with pytest.raises(UserError, match="other files"):
        Video(frames, 16).save(folder)
