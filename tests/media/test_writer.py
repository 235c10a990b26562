import av
import numpy as np
import pytest

from c2r.media.reader import probe, read_frames
from c2r.media.writer import write_video


def test_colour_is_converted_to_and_tagged_as_bt709(tmp_path):
    red = np.full((32, 32, 3), (255, 0, 0), np.uint8)
    write_video(tmp_path / "red.mp4", [red], 16)
    with av.open(str(tmp_path / "red.mp4")) as container:
        frame = next(container.decode(video=0))
    assert frame.to_ndarray()[0, 0] == 63  # BT.601 would give 81
    assert (frame.colorspace, frame.color_primaries, frame.color_trc, frame.color_range) == (1, 1, 1, 1)
    assert np.abs(next(read_frames(tmp_path / "red.mp4")).astype(int) - red).max() <= 2


def test_odd_sides_are_rounded_up(tmp_path):
    write_video(tmp_path / "odd.mp4", np.zeros((2, 49, 65, 3), np.uint8), 16)
    assert probe(tmp_path / "odd.mp4").size == (66, 50)


def test_a_failure_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    def frames():
        yield np.zeros((16, 16, 3), np.uint8)
        raise KeyboardInterrupt

    path = tmp_path / "out.mp4"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        write_video(path, frames(), 16)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"
