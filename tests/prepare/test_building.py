"""Workers, parts, kills and full disks, none of which may change what a recipe makes."""

import errno
import shutil
import signal
from pathlib import Path

import pytest
import webdataset as wds

from c2r.cli.main import main
from c2r.data.shards import read_index
from c2r.media.writing import write_video
from c2r.prepare import building
from tests import processes, tiny


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Forty-five clips, five of them duplicates."""
    folder = tmp_path_factory.mktemp("videos")
    for number in range(8):
        write_video(folder / f"shot.{number:03d}.mp4", tiny.panning_video(number, 25), 16)
    shutil.copy(folder / "shot.000.mp4", folder / "copy.mp4")
    return folder


def job(videos, output, *settings):
    return tiny.prepare("folder", videos, output, "num_frames=5", "captioner=null", "workers=2", *settings)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def unbroken(videos, tmp_path_factory):
    output = tmp_path_factory.mktemp("unbroken") / "out"
    assert main(job(videos, output, "workers=1")) == 0
    return contents(output)


@pytest.fixture
def packed(monkeypatch):
    """The numbers of the shards that are packed from here on."""
    numbers, write_tar = [], building.write_tar
    monkeypatch.setattr(building, "write_tar", lambda path, *rest: numbers.append(path.stem) or write_tar(path, *rest))
    return numbers


def test_dots_in_names_do_not_merge_samples_for_stock_webdataset(videos, unbroken, tmp_path):
    assert main(job(videos, tmp_path / "out", "workers=5")) == 0
    assert contents(tmp_path / "out") == unbroken and [path.name for path in tmp_path.iterdir()] == ["out"]
    samples = list(wds.WebDataset([str(path) for path in tmp_path.glob("out/*.tar")], shardshuffle=False))
    assert len({sample["__key__"] for sample in samples}) == len(samples) == 40
    assert all({"mp4", "txt", "json"} <= set(sample) for sample in samples)
    assert "shot.003.mp4" in {origin["source"] for origin in tiny.origins(tmp_path / "out")}


@pytest.mark.parametrize("parts", [("0/3", "2/3", "1/3"), ("3/3", "1/3", "2/3")])
def test_parts_do_each_shard_once_and_the_last_assembles(videos, unbroken, tmp_path, packed, parts):
    for part in parts:
        assert not (tmp_path / "out").exists()
        assert main([*job(videos, tmp_path / "out"), "--part", part]) == 0
    assert contents(tmp_path / "out") == unbroken and len(packed) == len(set(packed)) > 3


def test_killed_at_any_moment_it_ends_the_same_and_repacks_little(videos, unbroken, tmp_path, packed):
    num_shards = sum(name.endswith(".tar") for name in unbroken)
    for moment in range(0, 1000, 4):
        output = tmp_path / str(moment) / "out"
        status = processes.killed_at(moment, job(videos, output))
        assert not output.exists() or contents(output) == unbroken
        begun = {path.stem for path in output.parent.glob("out.partial/*.tar")}
        packed.clear()
        assert main(job(videos, output)) == 0
        assert contents(output) == unbroken and [path.name for path in output.parent.iterdir()] == ["out"]
        assert len(begun & set(packed)) <= 2  # one for each worker
        if status == 0:
            break
        assert status == -signal.SIGKILL
    assert 10 * num_shards < moment < 996


def test_a_full_disk_leaves_no_index_and_loses_no_finished_shard(
    videos, unbroken, tmp_path, monkeypatch, refused, packed
):
    write, room = wds.TarWriter.write, iter(range(23))

    def fill_up(self, sample):
        if next(room, None) is None:
            self.tarstream.fileobj.write(b"half a sample")
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(self, sample)

    with monkeypatch.context() as patch:
        patch.setattr(wds.TarWriter, "write", fill_up)
        assert "No space left" in refused(*job(videos, tmp_path / "out", "workers=1"))
    assert not list(tmp_path.rglob("index.json"))
    packed.clear()
    assert main(job(videos, tmp_path / "out")) == 0
    assert contents(tmp_path / "out") == unbroken and min(packed) == "000002"


def test_other_work_is_never_mixed_in_or_overwritten(videos, unbroken, tmp_path, refused):
    moved = shutil.copytree(videos, tmp_path / "moved")
    assert main([*job(videos, tmp_path / "out"), "--part", "1/2"]) == 0
    assert "other settings or input" in refused(*job(videos, tmp_path / "out", "crf=20"))
    (moved / "copy.txt").write_text("A new caption.")
    assert "other settings or input" in refused(*job(moved, tmp_path / "out"))
    (moved / "copy.txt").unlink()
    assert main(job(moved, tmp_path / "out")) == 0
    assert "already exists" in refused(*job(videos, tmp_path / "out", "crf=20"))
    assert contents(tmp_path / "out") == unbroken

    (tmp_path / "mine.partial").mkdir()
    (tmp_path / "mine.partial/notes.txt").write_text("keep")
    assert "in the way" in refused(*job(videos, tmp_path / "mine"))
    assert "already exists" in refused(*job(videos, tmp_path / "mine.partial"))


def test_a_long_video_is_shared_among_shards(tmp_path):
    write_video(tmp_path / "in/long.mp4", tiny.panning_video(0, 400), 16)
    assert main(job(tmp_path / "in", tmp_path / "out", "drop=[]")) == 0
    assert [origin["start"] * 16 for origin in tiny.origins(tmp_path / "out")] == list(range(0, 400, 5))
    assert len(read_index(tmp_path / "out", "clips")["shards"]) == 10


def test_a_log_gets_progress_with_the_time_left(videos, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("c2r.console.SECONDS_BETWEEN_LINES", 0)
    assert main(job(videos, tmp_path / "out")) == 0
    said = capsys.readouterr().err
    assert "out: 45/45, 0:00:00 left" in said and "Kept 40 clips" in said and "Skipped duplicates: 5" in said


def test_inspect_counts_pictures_and_finds_a_flipped_bit(root, tmp_path, monkeypatch, capsys, refused):
    monkeypatch.chdir(tmp_path)
    assert main(["inspect", str(root / "pairs")]) == main(["inspect", str(root / "clips")]) == 0
    said = capsys.readouterr().out
    assert "flat-coarse 25" in said and "12 samples, 0.001 hours, 3 scenes" in said and said.count("are right") == 2
    assert {path.name for path in Path("runs/inspect").iterdir()} == {"pairs.png", "clips.png"}
    tiny.damage(shutil.copytree(root / "clips", tmp_path / "clips"), "val", 1)
    assert "wrong checksums in val-000000.tar;" in refused("inspect", "clips")
    assert "already exists" in refused("inspect", "clips", "--sheet", "runs/inspect/pairs.png")
