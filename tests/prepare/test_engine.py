"""Workers, parts, kills and full disks, none of which may change what a recipe makes."""

import errno
import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import webdataset as wds
from PIL import Image

from c2r.cli.main import main
from c2r.data.shards import read_index
from c2r.files import claimed, shipped
from c2r.media.frames import encode_png
from c2r.media.writer import write_video
from c2r.prepare.engine import devices, stamps
from c2r.prepare.engine import recipe as runner
from c2r.prepare.engine.config import load_recipe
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
    """`jobs.json` holds the times of the sources, so only its presence counts."""
    return {path.name: path.name == "jobs.json" or path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def unbroken(videos, tmp_path_factory):
    output = tmp_path_factory.mktemp("unbroken") / "out"
    assert main(job(videos, output, "workers=1")) == 0
    return contents(output)


@pytest.fixture
def packed(monkeypatch):
    """The numbers of the shards that are packed from here on."""
    numbers, write_tar = [], runner.write_tar
    monkeypatch.setattr(runner, "write_tar", lambda path, *rest: numbers.append(path.stem) or write_tar(path, *rest))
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
    for moment in range(0, 1000, 9):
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
    assert 10 * num_shards < moment < 990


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


def finished(videos, tmp_path):
    assert main(job(videos, tmp_path / "out")) == 0
    return tmp_path / "out"


def test_preparing_again_repairs_only_the_missing_and_damaged_shards(videos, tmp_path, packed, refused):
    videos = shutil.copytree(videos, tmp_path / "in")
    write_video(videos / "copy.mp4", [*tiny.panning_video(0, 25)[:10], *tiny.panning_video(9, 25)[:15]], 16)
    unbroken = contents(output := finished(videos, tmp_path))
    jobs = json.loads((output / "jobs.json").read_bytes())
    thinned = next(one["shard"] for one in jobs if one["duplicates"] and one["shard"])
    (output / thinned).unlink()
    other = next(path for path in sorted(output.glob("*.tar")))
    other.write_bytes(other.read_bytes()[:2000] + b"x" + other.read_bytes()[2001:])
    packed.clear()
    assert main(job(videos, output)) == 0
    assert contents(output) == unbroken and len(packed) == 2

    (output / "jobs.json").unlink()  # as c2r 0.4 left it
    assert main(job(videos, output)) == 0
    other.unlink()
    assert "remove it to make it again" in refused(*job(videos, output))


@pytest.mark.parametrize("part", ["0/1", "0/2"])
def test_a_source_replaced_by_one_of_equal_size_and_time_is_noticed(tmp_path, refused, part):
    (tmp_path / "in").mkdir()
    for seed in range(10):
        Image.fromarray(tiny.panning_video(seed, 1)[0]).save(tmp_path / f"in/{seed}.bmp")
        os.utime(tmp_path / f"in/{seed}.bmp", (0, 0))
    command = [*tiny.prepare("pairs-filters", tmp_path / "in", tmp_path / "out", "looks=[flat-coarse]"), "--part"]
    assert main([*command, part]) == 0
    for path in (tmp_path / "in").iterdir():
        path.write_bytes(path.read_bytes()[:-1] + bytes([255 - path.read_bytes()[-1]]))
        os.utime(path, (0, 0))
    assert ".bmp has changed since" in refused(*command, "1/2")


def test_a_copy_of_the_footage_is_read_once_and_not_prepared_again(videos, tmp_path, packed, monkeypatch):
    output, moved = finished(videos, tmp_path), shutil.copytree(videos, tmp_path / "moved", copy_function=shutil.copy)
    read, read_hash = [], stamps._read_hash
    monkeypatch.setattr(stamps, "_read_hash", lambda file, *rest: read.append(file) or read_hash(file, *rest))
    packed.clear()
    for folder, num_read in ((videos, 0), (moved, 9), (moved, 9)):
        assert main(job(folder, output)) == 0
        assert len(read) == num_read and not packed


def test_a_cache_is_refused_once_its_priors_vae_has_changed(trained, cache, tmp_path, refused):
    prior, output = shutil.copytree(trained / "prior", tmp_path / "prior"), shutil.copytree(cache, tmp_path / "out")
    command = ["prepare", f"--config={shipped('data_recipes/mini/cache.yaml')}", f"--input={trained / 'clips'}"]
    command += [f"--output={output}", f"bridge={trained / 'bridge'}", f"prior={prior}", f"size={list(tiny.SIZE)}"]
    assert main(command) == 0
    [weights] = (prior / "vae").glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + b"else")
    assert f"{weights} has changed" in refused(*command)


def test_a_large_file_is_hashed_by_blocks_up_to_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(stamps, "WHOLE_BYTES", 1 << 14)
    for name, last in (("a", b"0"), ("copy", b"0"), ("b", b"1")):
        (tmp_path / name).write_bytes(bytes(1 << 15) + last)
    a, copy, b = (stamps.content_hash(tmp_path / name) for name in ("a", "copy", "b"))
    assert a == copy != b


def test_a_users_files_in_the_partial_folder_are_never_removed(videos, tmp_path):
    assert main([*job(videos, tmp_path / "out"), "--part", "1/2"]) == 0
    (tmp_path / "out.partial/notes.txt").write_text("keep")
    output = finished(videos, tmp_path)
    (tmp_path / "out.partial/000001.json").write_text("keep")
    assert main(job(videos, output)) == 0
    assert {path.name for path in (tmp_path / "out.partial").iterdir()} == {"notes.txt", "000001.json"}


def test_a_second_copy_is_refused_and_parts_may_overlap(videos, unbroken, tmp_path, refused):
    command = job(videos, tmp_path / "out")
    with claimed(tmp_path / "out"):
        assert "Another run is writing" in refused(*command)
    overrides = {"input": videos, "output": tmp_path / "out"} | dict(one.split("=") for one in command if "=" in one)
    recipes = [load_recipe([shipped("data_recipes/folder.yaml")], overrides) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda recipe, part: recipe.run(part), recipes, [(0, 2), (1, 2), (1, 2), (0, 1)]))
    assert contents(tmp_path / "out") == unbroken and [path.name for path in tmp_path.iterdir()] == ["out"]


def test_parts_on_one_machine_take_its_gpus_in_turn(monkeypatch):
    current = []
    monkeypatch.setattr(devices, "best_device", lambda: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "set_device", current.append)
    assert [devices.use_device((part, 8)) for part in range(2, 6)] == current
    assert [device.index for device in current] == [2, 3, 0, 1]


def test_frame_folders_are_videos_and_every_other_file_is_named(tmp_path):
    folder, frames = tmp_path / "in", tiny.panning_video(0, 10)
    (folder / "shot.v2").mkdir(parents=True)
    for number, frame in enumerate(frames):
        (folder / f"shot.v2/{number:04d}.png").write_bytes(encode_png(frame))
    write_video(folder / "odd.mp4", frames, 16)
    texts = {"shot.v2.TXT": b"A pan.", "odd.txt": b"caf\xe9", "code.ts": b"let a;", "a.braw": b"raw"}
    for name, text in (texts | {"metadata.csv": b"file,caption\ngone.mp4,Lost."}).items():
        (folder / name).write_bytes(text)
    (folder / "link.mp4").symlink_to("nowhere")
    assert main(job(folder, folder / "out", "input_fps=32")) == 0
    [sample] = [sample for samples in tiny.samples_of(folder / "out").values() for sample in samples]
    assert sample["txt"] == b"A pan." and json.loads(sample["json"])["source"] == "shot.v2"
    skipped = (folder / "out/skipped.txt").read_text().splitlines()
    names = ["odd.txt", "gone.mp4", "a.braw", "code.ts", "link.mp4"]
    assert len(skipped) == len(names) and all(any(name in line for line in skipped) for name in names)
    assert main(job(folder, folder / "out", "input_fps=32")) == 0


def test_a_video_without_a_twin_does_not_stop_the_others(videos, tmp_path):
    (tmp_path / "coarse").mkdir()
    for name in ("shot.001.MP4", "stray.mp4"):
        shutil.copy(videos / "shot.001.mp4", tmp_path / "coarse" / name)
    settings = [f"coarse={tmp_path / 'coarse'}", "num_frames=5", "captioner=null"]
    assert main(tiny.prepare("paired-clips", videos, tmp_path / "out", *settings)) == 0
    assert read_index(tmp_path / "out", "clips")["skipped"] == {"missing twins": 8, "twins of no video": 1}


def test_a_url_is_refused_as_footage_without_showing_its_password(tmp_path, refused):
    line = refused(*job("http://ann:hunter2@127.0.0.1/footage", tmp_path / "out"))
    assert "URL" in line and "hunter2" not in line


def test_a_long_video_is_shared_among_shards(tmp_path):
    write_video(tmp_path / "in/long.mp4", tiny.panning_video(0, 400), 16)
    assert main(job(tmp_path / "in", tmp_path / "out", "drop=[]")) == 0
    assert [origin["start"] * 16 for origin in tiny.origins(tmp_path / "out")] == list(range(0, 400, 5))
    assert len(read_index(tmp_path / "out", "clips")["shards"]) == 10


def test_a_log_gets_progress_with_the_time_left(videos, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("c2r.console.SECONDS_BETWEEN_LINES", 0)
    assert main(job(videos, tmp_path / "out")) == 0
    printed = capsys.readouterr().err
    assert "out: 45/45, 0:00:00 left" in printed and "Kept 40 clips" in printed and "Skipped duplicates: 5" in printed


def test_inspect_counts_pictures_and_finds_a_flipped_bit(root, tmp_path, monkeypatch, capsys, refused):
    monkeypatch.chdir(tmp_path)
    assert main(["inspect", str(root / "pairs")]) == main(["inspect", str(root / "clips")]) == 0
    printed = capsys.readouterr().out
    assert (
        "flat-coarse 25" in printed
        and "12 samples, 0.001 hours, 3 scenes" in printed
        and printed.count("are right") == 2
    )
    assert {path.name for path in Path("runs/inspect").iterdir()} == {"pairs.png", "clips.png"}
    tiny.damage(shutil.copytree(root / "clips", tmp_path / "clips"), "val", 1)
    assert "wrong checksums in val-000000.tar;" in refused("inspect", "clips")
    assert "already exists" in refused("inspect", "clips", "--sheet", "runs/inspect/pairs.png")
