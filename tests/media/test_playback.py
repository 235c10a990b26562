"""Video and sound whose timestamps, tags or tracks are unusual."""

import io
import itertools
import re
from fractions import Fraction

import av
import numpy as np
import pytest

from c2r.errors import UserError
from c2r.media.decoding.containers import VIDEO_SUFFIXES
from c2r.media.decoding.pixels import BACKGROUND
from c2r.media.reader import probe, read_frames, read_planes
from c2r.media.video import OpenVideo, Video
from tests import clips

B_FRAMES = {"crf": "4", "x264-params": "bframes=3:b-adapt=0:scenecut=0:keyint=8"}
RED = (200, 40, 40)


def encode(container, frames, codec="libx264", layout="yuv420p", options=None, start=0, sound=None, prepare=None):
    """At 16 fps, with no colour tags. `sound` is a tone's layout, rate and, if not the picture's, length in frames."""
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        height, width, channels = frames[0].shape
        stream = output.add_stream(codec, rate=16, width=width, height=height, pix_fmt=layout, options=options)
        track = sound and output.add_stream("ac3", rate=sound[1], layout=sound[0])
        if prepare:
            prepare(stream)
        for number, pixels in enumerate(frames, start):
            frame = av.VideoFrame.from_ndarray(pixels, "rgba" if channels == 4 else "rgb24")
            frame.pts = number
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
        if track:
            length = sound[2] if sound[2:] else len(frames)
            tone = np.sin(np.arange(length * sound[1] // 16, dtype=np.float32) / 8) / 4
            piece = av.AudioFrame.from_ndarray(
                np.tile(tone, (track.codec_context.layout.nb_channels, 1)), "fltp", sound[0]
            )
            piece.sample_rate, piece.time_base, piece.pts = sound[1], Fraction(1, sound[1]), start * sound[1] // 16
            output.mux(track.encode(piece) + track.encode())
    return file.getvalue()


def remux(video, container, time_base=None):
    file = io.BytesIO()
    with av.open(io.BytesIO(video)) as source, av.open(file, "w", container) as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        stream.time_base = time_base or source.streams.video[0].time_base
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                output.mux(packet)
    return file.getvalue()


@pytest.mark.parametrize(
    ("container", "time_base"), [("avi", None), ("avi", Fraction(1, 32)), ("matroska", None), ("mp4", None)]
)
def test_b_frames_with_the_timestamps_of_an_avi_are_read_in_order(container, time_base):
    video = remux(encode("avi", clips.numbered(30), options=B_FRAMES), container, time_base)
    assert (probe(video).fps, probe(video).count) == (16, 30)
    assert clips.numbers(read_frames(video, 16)) == list(range(30))
    assert clips.numbers(read_frames(video, 8, first=13)) == [27, 29]
    assert clips.numbers(planes.rgb((16, 16)) for planes in read_planes(video, 8)) == list(range(1, 30, 2))


@pytest.mark.parametrize("starts", [(0, 0), (900, 0), (0, 900)])
def test_recordings_joined_end_to_end_play_one_after_the_other(tmp_path, starts):
    parts = [clips.numbered(24)[:12], clips.numbered(24)[12:]]
    path = tmp_path / "joined.TS"
    path.write_bytes(
        b"".join(encode("mpegts", p, options=B_FRAMES, start=s) for p, s in zip(parts, starts, strict=True))
    )
    assert path.suffix.lower() in VIDEO_SUFFIXES and probe(path, trust_header=True).duration == 1.5
    assert clips.numbers(read_frames(path, 16)) == list(range(24))


def test_a_recording_may_begin_between_keyframes():
    video = encode("mpegts", clips.numbered(24), options=B_FRAMES)
    with av.open(io.BytesIO(video)) as container:
        place = next(itertools.islice(container.demux(), 3, None)).pos
    assert clips.numbers(read_frames(video[place:], 16)) == list(range(8, 24)) and probe(video[place:]).count == 16


@pytest.mark.parametrize("suffix", [".mkv", ".webm", ".mp4"])
def test_a_files_length_is_its_pictures(tmp_path, suffix):
    path = clips.write(tmp_path / f"a{suffix}", clips.numbered(25), 25, np.zeros(3 * 48_000))
    assert probe(path, trust_header=True).duration == probe(path, max_seconds=2).duration == 1


@pytest.mark.parametrize(("degrees", "is_mirrored"), [*itertools.product([0, 90, 180, 270], [False, True])])
def test_all_eight_display_matrices(degrees, is_mirrored):
    frame = np.zeros((32, 64, 3), np.uint8)
    frame[:16, :16] = 255
    video = encode("mp4", [frame], prepare=lambda stream: stream.set_display_rotation(degrees, hflip=is_mirrored))
    expected = np.rot90(frame, degrees // 90)[:, :: -1 if is_mirrored else 1].astype(int)
    assert probe(video).size == expected.shape[1::-1]
    for decoded in (next(read_frames(video)), next(read_planes(video)).rgb(probe(video).size)):
        assert np.abs(decoded - expected).mean() < 3


@pytest.mark.parametrize(
    ("container", "codec", "layout"),
    [
        ("webm", "libvpx", "yuva420p"),
        ("webm", "libvpx-vp9", "yuva420p"),
        ("mov", "prores_ks", "yuva444p10le"),
        ("mov", "qtrle", "argb"),
        ("matroska", "ffv1", "bgra"),
    ],
)
def test_transparency_in_video(container, codec, layout):
    frame = np.full((16, 64, 4), (*RED, 255), np.uint8)
    frame[:, :32, 3] = 0
    video = encode(container, [frame] * 20, codec, layout, {"auto-alt-ref": "0"} if container == "webm" else None)
    for decoded in (next(read_frames(video, 16, first=18)), next(read_planes(video)).rgb((64, 16))):
        assert np.abs(decoded[0, [0, -1]] - np.array([[BACKGROUND] * 3, RED])).max() <= 4


@pytest.mark.parametrize(
    ("size", "colour"), [((1280, 16), (213, 56, 37)), ((16, 720), (213, 56, 37)), ((720, 576), RED)]
)
def test_untagged_video_is_bt709_above_standard_definition(size, colour):
    """It is encoded with BT.601's matrix, and BT.709's makes that red into the other colour."""
    video = encode("mp4", [np.full((*size[::-1], 3), RED, np.uint8)], options={"crf": "1", "preset": "ultrafast"})
    for decoded in (next(read_frames(video)), next(read_planes(video)).rgb(size)):
        assert np.abs(decoded[8, 8] - np.array(colour)).max() <= 3


@pytest.mark.parametrize(("container", "codec"), [("asf", "wmv2"), ("flv", "flv"), ("ogg", "libvpx")])
def test_other_containers_that_are_cut_short(tmp_path, container, codec):
    video = encode(container, np.random.default_rng(0).integers(0, 256, (30, 32, 32, 3), np.uint8), codec)
    (path := tmp_path / "a.video").write_bytes(video)
    assert probe(path).count == 30
    path.write_bytes(video[: len(video) // 2])
    with pytest.raises(UserError, match="cut short"):
        probe(path)


def loudness(source, seconds):
    """Copy the sound beside new frames, and measure each tenth of a second."""
    Video(clips.numbered(16 * seconds), 16, OpenVideo(source, 16).sound).save(output := source.with_name("out.mp4"))
    assert probe(output).count == 16 * seconds
    with av.open(output) as container:
        sound = clips.sound_of(output) if container.streams.audio else np.zeros(0)
    return np.abs(np.pad(sound, (0, 48_000 * seconds))[: 48_000 * seconds]).reshape(-1, 4800).mean(1)


@pytest.mark.parametrize("second", [("5.1", 48_000), ("stereo", 32_000), ("mono", 44_100)])
def test_sound_may_change_its_format_and_start_again(tmp_path, second):
    parts = (encode("mpegts", clips.numbered(16), sound=sound) for sound in (("stereo", 48_000), second))
    (tmp_path / "in.ts").write_bytes(b"".join(parts))
    assert loudness(tmp_path / "in.ts", 2).min() > 0.05


@pytest.mark.parametrize(("length", "heard"), [(8, "1111..000.1111..0000"), (24, "11111111111111..0000")])
def test_sound_stays_in_step_across_a_join_of_tracks_that_differ_in_length(tmp_path, length, heard):
    """The second recording's tone covers its first half. In `heard`, a dot is a tenth of a second at an edge."""
    parts = (encode("mpegts", clips.numbered(16), sound=("stereo", 48_000, frames)) for frames in (length, 8))
    (tmp_path / "in.ts").write_bytes(b"".join(parts))
    assert re.fullmatch(heard, "".join(str(int(level > 0.05)) for level in loudness(tmp_path / "in.ts", 2)))


@pytest.mark.parametrize("fault", ["codec", "some packets", "all packets"])
def test_faulty_sound_is_reported_and_the_picture_is_kept(tmp_path, capsys, fault):
    video = encode("matroska", clips.numbered(16), sound=("stereo", 48_000))
    with av.open(io.BytesIO(video)) as container:
        packets = [bytes(packet) for packet in container.demux(audio=0) if packet.size]
    for packet in {"some packets": packets[10:20], "all packets": packets}.get(fault, ()):
        video = video.replace(packet, bytes(len(packet)), 1)
    (tmp_path / "in.mkv").write_bytes(video.replace(b"A_AC3", b"A_XYZ") if fault == "codec" else video)
    assert (loudness(tmp_path / "in.mkv", 1)[[1, 4, 8]] > 0.05).tolist() == [
        is_heard := "some" in fault,
        False,
        is_heard,
    ]
    assert "in.mkv has sound" in capsys.readouterr().err
