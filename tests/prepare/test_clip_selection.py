"""Cuts, black, frozen and duplicate clips."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2r.cli.main import main
from c2r.data.shards import read_index
from c2r.media import shots
from c2r.media.frames import resize
from c2r.media.writer import write_video
from c2r.prepare.footage.selection import Selection, capped, grouped
from tests import tiny


def cut(tmp_path, videos, *settings):
    for name, frames in videos.items():
        write_video(tmp_path / f"in/{name}.mp4", frames, 16, crf=18)
    assert (
        main(tiny.prepare("folder", tmp_path / "in", tmp_path / "out", "num_frames=9", "captioner=null", *settings))
        == 0
    )
    starts = sorted((origin["scene"], origin["start"] * 16) for origin in tiny.origins(tmp_path / "out"))
    return starts, read_index(tmp_path / "out", "clips")["skipped"]


@pytest.fixture(scope="module")
def film():
    return np.concatenate([tiny.filmed("chelsea", 13), tiny.filmed("coffee", 20), tiny.filmed("astronaut", 12)])


def test_clips_start_afresh_at_each_cut(film, tmp_path):
    starts, skipped = cut(tmp_path, {"film": film})
    assert [start for _, start in starts] == [0, 13, 22, 33] and skipped == {"clips across a cut": 2}


def test_clips_that_are_spread_are_dropped_if_they_hold_a_cut(film, tmp_path):
    starts, _ = cut(tmp_path, {"film": film}, "per_source=37")
    assert [start for _, start in starts] == [*range(5), *range(13, 25), *range(33, 37)]


def test_a_fast_pan_and_a_change_of_exposure_are_no_cuts():
    frames = tiny.filmed("coffee", 12, speed=6).astype(int) + np.repeat([0, 25], 6).reshape(-1, 1, 1, 1)
    detector = shots.CutDetector()
    assert not any(detector.starts_shot(frame) for frame in frames.clip(0, 255).astype(np.uint8))


def test_black_and_frozen_clips_go_but_night_and_a_fixed_camera_stay(tmp_path):
    pan, night = tiny.filmed("chelsea", 9), tiny.filmed("coffee", 9) // 16
    fixed = np.repeat(tiny.filmed("rocket", 1), 18, axis=0)
    for number, frame in enumerate(fixed):
        frame[30:36, 4 * number : 4 * number + 4] = 255
    for number, frame in enumerate(night):
        frame[10:14, 3 * number : 3 * number + 4] = 255
    videos = {"black": pan // 16, "stalled": pan[[0, 1, *[2] * 7]], "night": night, "fixed": fixed}
    starts, skipped = cut(tmp_path, videos)
    assert starts == [("fixed", 0), ("fixed", 9), ("night", 0)] and skipped == {"black clips": 1, "frozen clips": 1}


def test_a_copy_at_another_size_is_a_duplicate_even_in_another_split(tmp_path):
    pan = tiny.filmed("chelsea", 27)
    videos = {"a": pan, "b": [resize(frame, (192, 108)) for frame in pan[:18]], "c": tiny.filmed("coffee", 9)}
    videos["b"] += [resize(frame, (192, 108)) for frame in tiny.filmed("astronaut", 9)]
    starts, skipped = cut(tmp_path, videos, "test=[b]")
    assert starts == [("a", 0), ("a", 9), ("a", 18), ("b", 18), ("c", 0)] and skipped == {"duplicates": 2}
    assert main(["inspect", str(tmp_path / "out"), "--sheet", str(tmp_path / "sheet.png")]) == 0  # its checksums


def test_a_download_that_stopped_gives_what_it_has_and_is_counted(tmp_path):
    write_video(tmp_path / "whole.mkv", tiny.filmed("coffee", 200), 16)
    content = (tmp_path / "whole.mkv").read_bytes()
    (tmp_path / "in").mkdir()
    (tmp_path / "in/half.mkv").write_bytes(content[: len(content) * 2 // 3])
    starts, skipped = cut(tmp_path, {})
    assert 5 < len(starts) < 20 and set(skipped) <= {"videos that end early", "unreadable files"} and skipped


@given(lengths=st.lists(st.integers(1, 30), min_size=1, max_size=12), limit=st.integers(1, 200), size=st.integers(1, 9))
def test_a_cap_is_met_exactly_and_fairly_and_grouping_loses_nothing(lengths, limit, size):
    kept = capped([Selection(number, (1, 1), range(0, 3 * n, 3)) for number, n in enumerate(lengths)], limit)
    samples = [(one.source, start) for one in kept for start in one.starts]
    assert len(set(samples)) == len(samples) == min(limit, sum(lengths))
    counts = [sum(source == number for source, _ in samples) for number in range(len(lengths))]
    assert all(count == length or count >= max(counts) - 1 for count, length in zip(counts, lengths, strict=True))
    groups = [[(one.source, start) for one in group for start in one.starts] for group in grouped(kept, size, True)]
    assert [sample for group in groups for sample in group] == samples and max(map(len, groups)) < 2 * size
