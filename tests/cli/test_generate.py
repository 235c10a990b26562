import json
import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from c2r import C2RPipeline
from c2r.cli.main import main
from c2r.media.reader import probe, read_frames
from tests import clips, processes, tiny

FRAMES = tiny.panning_video(0, 15, (128, 72))


@pytest.fixture
def here(tmp_path, monkeypatch, trained):
    """Work beside a trained model, counting how often it is loaded."""
    (tmp_path / "model").symlink_to(trained / "model")
    monkeypatch.chdir(tmp_path)
    loads, load = [], C2RPipeline.load
    monkeypatch.setattr(C2RPipeline, "load", lambda *a, **k: loads.append(a) or load(*a, **k))
    return tmp_path, loads


def generate(source, output, *more):
    return ["generate", str(source), "--model", "model", "--output", str(output), *map(str, more)]


def frames_of(path):
    return np.stack(list(read_frames(path)))


def write_frames(folder, count=15):
    folder.mkdir(parents=True)
    for number, frame in enumerate(FRAMES[:count]):
        Image.fromarray(frame).save(folder / f"frame.{number}.png")


@pytest.mark.parametrize(("more", "fps", "count"), [([], 16, 8), (["--every-frame"], 30, 15)])
def test_duration_sound_and_record_are_kept(here, more, fps, count):
    source = clips.write(here[0] / "in.mkv", FRAMES, 30, np.ones(24_000) / 4)
    assert main(generate(source, "out.mp4", "--prompt", "a $room", "--seed", 7, "--compare", *more)) == 0
    out, both = here[0] / "out.mp4", here[0] / "out.compare.mp4"
    assert [(probe(p).fps, probe(p).count, probe(p).size) for p in (out, both)] == [
        (fps, count, (n, 30)) for n in (52, 104)
    ]
    assert clips.sound_of(out).max() > 0.2 and clips.sound_of(both).max() > 0.2
    record = clips.record_of(out)
    assert (record["prompt"], record["seed"], record["model"], record["num_inference_steps"]) == (
        "a $room",
        7,
        "model",
        1,
    )
    left, right = np.split(frames_of(both).astype(int), 2, axis=2)
    assert (
        np.abs(right - frames_of(out)).mean() < 8 and np.abs(left - list(read_frames(source, fps, (52, 30)))).mean() < 8
    )


def test_frames_in_and_frames_out_and_one_image(here, capsys):
    write_frames(here[0] / "render")
    assert main(generate("render", "out", "--prompt", "a", "--fps", 30)) == 0
    assert len(list((here[0] / "out").glob("*.png"))) == 8 and "--fps" not in capsys.readouterr().err
    assert main(generate("render", "out", "--prompt", "a", "--overwrite")) == 0
    assert len(list((here[0] / "out").glob("*.png"))) == 15 and "give --fps" in capsys.readouterr().err
    assert main(generate("render/frame.3.png", "one.mp4", "--prompt", "a")) == 0
    assert probe(here[0] / "one.mp4").count == 1


@pytest.fixture
def renders(here):
    folder = here[0] / "renders"
    for name in ("a.mp4", "a.MOV", "deep/b.v2.webm", "c.avi"):
        clips.write(folder / name, FRAMES[:6], 16)
    write_frames(folder / "d.1", 3)
    (folder / "Metadata.csv").write_text("My shots\n\nVideo;Prompt\nA.mp4;red\ndeep\\b.v2;green\n", "utf-8-sig")
    (folder / "d.1.txt").write_text("blue\n")
    return folder


EXPECTED = {"a.mp4.mp4": "red", "a.MOV.mp4": "grey", "deep/b.v2.mp4": "green", "c.mp4": "grey", "d.1.mp4": "blue"}


def test_a_folder_loads_once_goes_on_past_a_bad_file_and_skips_what_is_done(here, renders, refused, capsys):
    (renders / "broken.mp4").write_text("not a video")
    out = renders / "out"
    arguments = generate(renders, out, "--prompt", "grey")
    assert "1 of 6 videos failed" in refused(*arguments) and len(here[1]) == 1
    assert {p.relative_to(out).as_posix(): clips.record_of(p)["prompt"] for p in out.rglob("*.mp4")} == EXPECTED
    (renders / "broken.mp4").unlink()
    assert main(arguments) == 0 and len(here[1]) == 1 and capsys.readouterr().err.count("already there") == 5
    stamp = (out / "c.mp4").stat().st_mtime_ns
    assert main([*arguments, "--compare"]) == 0
    assert (out / "c.mp4").stat().st_mtime_ns == stamp and len(list(out.rglob("*.compare.mp4"))) == 5

    assert main(generate(renders / "deep/b.v2.webm", "alone.mp4", "--prompt", "green")) == 0
    assert (here[0] / "alone.mp4").read_bytes() == (out / "deep/b.v2.mp4").read_bytes()


def test_ranks_share_out_a_folder_and_a_bad_file_on_one_does_not_stop_another(here):
    for name in "ac":
        (here[0] / f"renders/{name}").mkdir(parents=True)
        (here[0] / f"renders/{name}/broken.mp4").touch()
    write_frames(here[0] / "renders/b.1", 3)
    ranks = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={processes.free_port()}"]
    arguments = generate("renders", "out", "--prompt", "grey", "--format", "png")
    status, output = processes.finish(processes.start("-m", "torch.distributed.run", *ranks, "-m", "c2r", *arguments))
    assert status == 1 and "Rank 0 of 2 takes 2 of the 3" in output and output.count("has no picture") == 2
    assert json.loads((here[0] / "out/b_1/generated.json").read_bytes())["prompt"] == "grey"


def as_rank(rank, port, folder, arguments):
    """diffusers asks for an accelerator, but its context parallelism runs on gloo too."""
    os.chdir(folder)
    os.environ.update(RANK=str(rank), WORLD_SIZE="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    torch.accelerator.device_count, torch._C._get_accelerator = lambda: 1, lambda: torch.device("cpu")
    torch.accelerator.current_accelerator = lambda *_, **__: torch.device("cpu")
    torch.set_num_threads(1)
    exchanges, exchange = [], torch.distributed._functional_collectives.all_to_all_single
    torch.distributed._functional_collectives.all_to_all_single = lambda *a: exchanges.append(1) or exchange(*a)
    return main(arguments), len(exchanges)


def test_ranks_share_one_video_and_agree_with_one_process(here):
    source = clips.write(here[0] / "in.mp4", FRAMES[:8], 16)
    options = ["--prompt", "a room", "--steps", 4, "--strength", 0.8]
    assert main(generate(source, "one", *options)) == 0
    shared = (processes.free_port(), here[0], generate(source, "two", *options))
    with processes.FORKSERVER.Pool(2) as pool:
        results = pool.starmap_async(
            processes.call, [("tests.cli.test_generate:as_rank", r, *shared) for r in (0, 1)], 1
        ).get(120)
    assert all(status == 0 and count for status, count in results)
    one, two = (np.int32([Image.open(p) for p in sorted((here[0] / n).glob("*.png"))]) for n in ("one", "two"))
    assert len(two) == 8 and np.abs(one - two).max() <= 2


def test_bad_inputs_and_outputs_are_found_before_the_model_loads(here, refused):
    folder, loads = here
    good = clips.write(folder / "good.mp4", np.random.default_rng(0).integers(0, 256, (30, 32, 32, 3), np.uint8), 16)
    (folder / "empty.mp4").touch()
    (folder / "text.mp4").write_text("hello")
    (folder / "cut.mp4").write_bytes(good.read_bytes()[: good.stat().st_size // 2])
    clips.write(folder / "sound.mp4", [], 16, np.zeros(4800))
    clips.write(folder / "strip.mp4", np.zeros((1, 2, 200, 3), np.uint8), 16)
    (folder / "nothing").mkdir()
    causes = {"empty.mp4": "no picture", "text.mp4": "not a video", "cut.mp4": "cut short", "sound.mp4": "no picture"}
    for name, cause in (causes | {"strip.mp4": "crop it", "nothing": "no video"}).items():
        line = refused(*generate(name, "out.mp4", "--prompt", "a"))
        assert name in line and cause in line
    assert "cannot be written" in refused(*generate(good, "text.mp4/out.mp4", "--prompt", "a"))
    assert "has no prompt" in refused(*generate(good, "out.mp4"))
    assert "is the input" in refused(*generate(good, ".", "--prompt", "a", "--overwrite"))
    mask = shutil.copy(good, "mask.mp4")
    assert "is the input" in refused(*generate(good, mask, "--prompt", "a", "--mask", mask, "--overwrite"))
    assert not loads and not (folder / "out.mp4").exists()
