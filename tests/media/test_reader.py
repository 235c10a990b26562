import bisect
import io
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from c2r.errors import UserError
from c2r.media.decoding.containers import opened
from c2r.media.decoding.pixels import BACKGROUND
from c2r.media.decoding.timing import timed_frames
from c2r.media.reader import probe, read_frames
from c2r.media.writer import encode_video, write_video
from tests import tiny
from tests.clips import numbered, numbers


def encode(frames, times=None, container="mp4", prepare=lambda stream: None):
    """Encode without the writer under test, with timestamps in milliseconds."""
    file = io.BytesIO()
    with av.open(file, "w", format=container) as output:
        stream = output.add_stream("libx264", rate=25, options={"crf": "4"})
        codec = stream.codec_context
        codec.height, codec.width = frames[0].shape[:2]
        codec.time_base = Fraction(1, 1000)
        prepare(stream)
        for i, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = times[i] if times else 40 * i, Fraction(1, 1000)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return file.getvalue()


@given(
    count=st.integers(1, 30),
    stored=st.sampled_from([10, 15, 16, 24, 25, Fraction(30000, 1001), 60]),
    wanted=st.sampled_from([8, 16, 24, Fraction(24000, 1001)]),
)
def test_resampling_keeps_duration_and_shows_what_is_on_screen(count, stored, wanted):
    video = encode_video(numbered(count), stored, crf=4)
    got = numbers(read_frames(video, wanted))
    assert len(got) == probe(video).num_frames(wanted)
    assert len(got) == 1 or abs(Fraction(len(got)) / wanted - Fraction(count) / stored) <= Fraction(1, 2) / wanted
    assert got == [min(count - 1, int((i + Fraction(1, 2)) / wanted * stored)) for i in range(len(got))]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".MOV"])
def test_same_rate_gives_every_frame_once(tmp_path, suffix):
    path = tmp_path / f"a #1 %03d{suffix}"
    write_video(path, numbered(30), 16, crf=4)
    assert numbers(read_frames(path, 16)) == list(range(30))
    assert probe(path).num_frames(16) == 30


def test_variable_rate_is_read_by_timestamp():
    video = encode(numbered(5), times=[0, 30, 60, 500, 530])
    assert numbers(read_frames(video, 10))[:5] == [1, 2, 2, 2, 2]


def test_a_late_first_timestamp_is_time_zero():
    video = encode(numbered(10), times=[5000 + 40 * i for i in range(10)], container="matroska")
    assert numbers(read_frames(video, 25)) == list(range(10))
    assert probe(video).num_frames(25) == 10


@pytest.mark.parametrize(("degrees", "corner"), [(0, (0, 0)), (90, (-1, 0)), (-90, (0, -1)), (180, (-1, -1))])
def test_rotation_is_applied(degrees, corner):
    frame = np.zeros((32, 64, 3), np.uint8)
    frame[:8, :8] = 255
    video = encode([frame], prepare=lambda stream: stream.set_display_rotation(degrees))
    shown = next(read_frames(video))
    assert probe(video).size == shown.shape[1::-1] == ((32, 64) if degrees % 180 else (64, 32))
    assert shown[corner].min() > 200


def test_pixel_aspect_is_applied():
    video = encode(numbered(1), prepare=lambda s: setattr(s.codec_context, "sample_aspect_ratio", Fraction(2)))
    assert next(read_frames(video)).shape == (16, 32, 3)


def test_images_are_read_as_displayed(tmp_path):
    Image.new("RGBA", (8, 8), (255, 0, 255, 0)).save(tmp_path / "clear.png")
    assert (next(read_frames(tmp_path / "clear.png")) == BACKGROUND).all()
    Image.fromarray(np.full((8, 8), 32768, np.uint16)).save(tmp_path / "deep.png")
    assert np.abs(next(read_frames(tmp_path / "deep.png")).astype(int) - 128).max() <= 1
    photo = Image.new("RGB", (64, 32))
    exif = photo.getexif()
    exif[274] = 6
    photo.save(tmp_path / "phone.jpg", exif=exif)
    assert probe(tmp_path / "phone.jpg").size == (32, 64)


@pytest.mark.parametrize("content", [b"", b"not a video", encode_video(numbered(20), 16)[:600]], ids=range(3))
def test_unreadable_files_are_named(tmp_path, content):
    (tmp_path / "bad.mp4").write_bytes(content)
    with pytest.raises(UserError, match=r"bad\.mp4"):
        probe(tmp_path / "bad.mp4")


def test_a_playlist_does_not_open_the_files_it_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "other.mp4", numbered(3), 16)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(UserError, match=r"list\.mp4"):
        next(read_frames(tmp_path / "list.mp4"))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("first", [3, 150, 317])
def test_seeking_gives_the_frames_that_reading_from_the_start_does(tmp_path, suffix, first):
    path = tmp_path / f"long{suffix}"
    write_video(path, tiny.panning_video(0, 600), Fraction(30000, 1001))
    assert np.array_equal(list(read_frames(path, 16, first=first)), list(read_frames(path, 16))[first:])
    assert probe(path, trust_header=True).num_frames(16) == probe(path).num_frames(16) == 320


@settings(max_examples=25)
@given(
    gaps=st.lists(st.sampled_from([8, 17, 17, 17, 40, 300]), min_size=20, max_size=60),
    fps=st.sampled_from([2, 16]),
    first=st.sampled_from([0, 0, 3, 20]),
    container=st.sampled_from(["mp4", "matroska"]),
)
def test_pictures_that_are_not_decoded_are_never_missed(gaps, fps, first, container):
    times = np.cumsum([0, *gaps]).tolist()
    frames = tiny.panning_video(0, len(times), (32, 264))  # high enough to be decoded on threads
    video = encode(frames, times, container)
    stored, got = list(read_frames(video)), list(read_frames(video, fps, first=first))
    shown = [bisect.bisect(times, 1000 * (n + 0.5) / fps) - 1 for n in range(first, int(times[-1] * fps / 1000))]
    assert len(got) >= len(shown) and all(
        np.array_equal(frame, stored[n]) for frame, n in zip(got, shown, strict=False)
    )


def test_a_lower_rate_decodes_fewer_pictures():
    with opened(encode_video(tiny.filmed("coffee", 1).repeat(60, 0), 60)) as container:
        assert 16 <= len(list(timed_frames(container, 16, 0))) < 45
