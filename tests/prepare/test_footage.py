import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from c2r.cli.main import main
from c2r.data.shards import ShardReader, read_index
from c2r.files import shipped
from c2r.media.decoding.containers import VIDEO_SUFFIXES
from c2r.media.frames import encode_png, resize
from c2r.media.reader import read_frames
from c2r.media.writer import write_video
from c2r.prepare.editors.filters import LOOKS
from c2r.prepare.footage.sources import Source, find_sources
from c2r.prepare.footage.splits import assign_splits
from tests import tiny

FOLDER, PAIRS = shipped("data_recipes/folder.yaml"), shipped("data_recipes/pairs-filters.yaml")


def prepare(config, source, output, *settings):
    paths = ["--config", str(config), "--input", str(source), "--output", str(output)]
    assert main(["prepare", *paths, "size=[48,32]", "val=0", "test=0", *settings]) == 0
    return list(ShardReader(output, read_index(output, "clips", "pairs"), "train"))


def test_clips_follow_one_another_at_the_asked_rate(tmp_path):
    video = [np.full((32, 48, 3), 7 * i, np.uint8) for i in range(36)]
    write_video(tmp_path / "in/fast.mp4", video, 32, crf=4)
    clips = prepare(FOLDER, tmp_path / "in", tmp_path / "out", "num_frames=5", "crf=4", "captioner=null", "drop=[]")
    assert [json.loads(clip["json"])["start"] for clip in clips] == [0, 5 / 16, 10 / 16]
    frames = np.concatenate([list(read_frames(clip["mp4"])) for clip in clips])
    assert [round(frame.mean() / 7) for frame in frames] == list(range(1, 30, 2))


def test_bad_and_short_files_are_skipped_by_name(root, tmp_path, capsys):
    shutil.copytree(root / "footage", tmp_path / "in")
    (tmp_path / "in/broken.mp4").write_text("no")
    write_video(tmp_path / "in/short.mp4", tiny.panning_video(0, 3), 16)
    assert len(prepare(FOLDER, tmp_path / "in", tmp_path / "out", "num_frames=9", "captioner=null")) == 2 * len(
        tiny.SCENES
    )
    said = (tmp_path / "out/skipped.txt").read_text()
    assert "unreadable files: 1, videos that are too short: 1" in capsys.readouterr().err
    assert "broken.mp4 is damaged" in said and "short.mp4 lasts" in said


def test_an_image_gives_one_pair_or_repeatable_random_views(tmp_path):
    (tmp_path / "photo.png").write_bytes(encode_png(tiny.panning_video(0, 1, (96, 96))[0]))
    [pair] = prepare(PAIRS, tmp_path / "photo.png", tmp_path / "one")
    assert set(pair) == {"json", "real.png", *(f"look.{look}.png" for look in LOOKS)}
    first, again = (prepare(PAIRS, tmp_path / "photo.png", tmp_path / n, "per_source=6", "max_zoom=2") for n in "ab")
    assert len({pair["real.png"] for pair in first}) == 6
    assert first == again


def test_a_scenes_split_does_not_depend_on_the_other_scenes():
    sources = [Source(Path(), "", f"scene-{i}", "") for i in range(2000)]
    splits = assign_splits(sources, val=0.1, test=0.2)
    assert assign_splits(sources[:50], val=0.1, test=0.2).items() <= splits.items()
    shares = [list(splits.values()).count(split) / 2000 for split in ("val", "test")]
    assert shares == pytest.approx([0.1, 0.2], abs=0.03)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("num_frame=5", "num_frame"),
        ("fps=-1", "fps"),
        ("size=[47,32]", "even"),
        ("test=[nowhere]", "nowhere"),
        ("recipe=clip", "must set `recipe`"),
        ("num_frames=81", "long enough"),
        ("verbose", "KEY=VALUE"),
        ("--part=3/2", "I/N"),
    ],
)
def test_bad_settings_give_one_line_and_no_output(root, tmp_path, refused, setting, cause):
    paths = ["--config", FOLDER, "--input", root / "footage", "--output", tmp_path / "out"]
    assert cause in refused("prepare", *paths, setting)
    assert not list(tmp_path.iterdir())


def test_looks_are_flat_coarser_ones_more_so_and_alike_at_any_size():
    frame = tiny.panning_video(3, 1, (192, 128))[0]
    colours = {name: len(np.unique(look(frame).reshape(-1, 3), axis=0)) for name, look in LOOKS.items()}
    assert colours["flat-coarser"] < colours["flat-coarse"] < len(np.unique(frame.reshape(-1, 3), axis=0)) / 10
    for look in LOOKS.values():
        large = resize(look(resize(frame, (576, 384))), (192, 128))
        assert np.abs(large.astype(int) - look(frame)).mean() < 8


def test_only_outlined_looks_ink_an_edge():
    frame = np.full((128, 128, 3), 130, np.uint8)
    frame[:, 64:] = 230
    assert {name for name, look in LOOKS.items() if look(frame).min() < 40} == {
        "outlined-coarse",
        "outlined-coarser",
    }


def test_a_row_without_a_suffix_serves_every_file_of_that_name(tmp_path, capsys):
    for name in ("a.mov", "a.mp4", "b.mp4"):
        (tmp_path / name).touch()
    (tmp_path / "metadata.csv").write_text("file_name,caption\nA,a quay\nb.mp4,a boat\ngone.mp4,a gull\n")
    assert [source.caption for source in find_sources(tmp_path, VIDEO_SUFFIXES)] == ["a quay", "a quay", "a boat"]
    assert "gone.mp4" in capsys.readouterr().err
