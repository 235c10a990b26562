"""Working on a shot from the command line, and delivering it."""

import json
import os
import signal
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import OpenEXR
import pytest
from PIL import Image

from c2r import C2RPipeline
from c2r.cli.main import main
from c2r.generation import records
from c2r.generation.methods.c2r import C2RMethod
from c2r.media import video as opening
from c2r.media.outputs import read_record
from c2r.models.encoder import DinoEncoder
from tests import clips, tiny

FRAMES = tiny.panning_video(0, 6, (90, 40))
NTSC = Fraction(24000, 1001)


@pytest.fixture(scope="module")
def pipeline(trained):
    return C2RPipeline.from_pretrained(trained / "model")


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch, trained, pipeline):
    """Work beside a model that is already loaded, listing the calls that takes must share."""
    (tmp_path / "model").symlink_to(trained / "model")
    monkeypatch.chdir(tmp_path)
    clips.write(Path("in.mp4"), FRAMES, 16)
    calls = []
    monkeypatch.setattr(C2RPipeline, "load", lambda _: calls.append("load") or pipeline)
    for owner, name in ((DinoEncoder, "control_features"), (opening, "probe"), (records, "hash_files")):
        call = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, call=call, name=name, **k: calls.append(name) or call(*a, **k))
    return calls


def generate(source, output, *more):
    return ["generate", source, "--model", "model", "--output", output, *map(str, more)]


def write_prores(path):
    """Anamorphic, with a timecode, and a mono and a stereo track that hold a quarter and a half."""
    with av.open(path, "w") as output:
        stream = output.add_stream("prores_ks", rate=NTSC, width=90, height=40, pix_fmt="yuv422p10le")
        stream.cctx.sample_aspect_ratio, stream.metadata["timecode"] = Fraction(2), "01:00:41:17"
        tracks = [output.add_stream("pcm_s16le", rate=48_000, layout=layout) for layout in ("mono", "stereo")]
        for pixels in FRAMES:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        for count, track in enumerate(tracks, 1):
            samples = np.full((1, 2002 * len(FRAMES) * count), 8192 * count, np.int16)
            sound = av.AudioFrame.from_ndarray(samples, "s16", track.cctx.layout.name)
            sound.sample_rate = 48_000
            output.mux(track.encode(sound))
        for one in (stream, *tracks):
            output.mux(one.encode())


def properties(path):
    with av.open(path) as container:
        stream = container.streams.video[0]
        picture = stream.cctx.name, stream.frames, stream.average_rate, stream.cctx.width, stream.cctx.height
        picture += stream.sample_aspect_ratio, stream.metadata.get("timecode")
        sound = {(track.cctx.name, track.cctx.layout.nb_channels): b"" for track in container.streams.audio}
        for packet in container.demux(*container.streams.audio) if sound else ():
            sound[packet.stream.cctx.name, packet.stream.cctx.layout.nb_channels] += bytes(packet)
    return picture, sound


def test_prores_comes_back_as_it_went_in_and_else_one_line_says_how_not(capsys):
    write_prores("in.mov")
    assert main(generate("in.mov", "out.mov", "--prompt", "a", "--match-input", "--codec", "prores")) == 0
    assert properties("out.mov") == properties("in.mov") and "Unlike" not in capsys.readouterr().err
    assert properties("out.mov")[0] == ("prores", 6, NTSC, 90, 40, 2, "01:00:41:17")
    assert list(properties("out.mov")[1]) == [("pcm_s16le", 1), ("pcm_s16le", 2)]
    assert main(generate("in.mov", "part.mov", "--prompt", "a", "--match-input", "--frames", "2-4")) == 0
    assert properties("part.mov")[0][1:] == (3, NTSC, 90, 40, 2, "01:00:41:19")
    assert main(generate("in.mov", "out.mp4", "--prompt", "a")) == 0
    [line] = [line for line in capsys.readouterr().err.splitlines() if "--match-input" in line]
    for change in ("4 frames at 16 fps, not 6 at 23.976", "not 90×40", "square", "no timecode", "one sound track of 2"):
        assert change in line


def read_exrs(folder):
    return {path.name: OpenEXR.File(str(path)).channels()["RGB"].pixels for path in sorted(Path(folder).glob("*.exr"))}


def test_an_exr_sequence_comes_back_and_a_redo_leaves_its_other_frames_alone():
    Path("in").mkdir()
    for number, frame in enumerate(FRAMES, 1001):
        header = {"type": OpenEXR.scanlineimage, "pixelAspectRatio": 2.0}
        OpenEXR.File(header, {"RGB": np.float16(frame / 128)}).write(f"in/sh010.{number}.exr")
    Image.fromarray(np.uint8(np.arange(90) < 30)[None].repeat(40, 0)).save("matte.png")
    first = ["--prompt", "a", "--match-input", "--fps", 23.976, "--keep", "matte.png"]
    assert main(generate("in/sh010.####.exr", "out/sh010.%04d.exr", *first)) == 0
    given, take = read_exrs("in"), read_exrs("out")
    assert list(take) == list(given) and {(a.shape, a.dtype.name) for a in take.values()} == {((40, 90, 3), "float16")}
    header = OpenEXR.File("out/sh010.1001.exr").header()
    assert header["pixelAspectRatio"] == 2 and Fraction(header["framesPerSecond"]) == NTSC
    for name, pixels in take.items():
        assert np.array_equal(pixels[:, :30], given[name][:, :30]) and len(np.unique(pixels[:, 30:])) > 256

    again = ["--like", "out/sh010.####.exr", "--into", "out/sh010.####.exr", "--frames", "1003-1004", "--seed", 2]
    assert main(generate("in/sh010.####.exr", "redo/sh010.####.exr", *again)) == 0
    redo = read_exrs("redo")
    assert [name for name in take if not np.array_equal(take[name], redo[name])] == ["sh010.1003.exr", "sh010.1004.exr"]


def test_a_trailing_slash_is_a_folder_and_a_part_keeps_its_numbers():
    Path("in").mkdir()
    for number, frame in enumerate(FRAMES, 1001):
        Image.fromarray(frame).save(f"in/{number}.png")
    assert main(generate("in", "take.v2/", "--prompt", "a", "--frames", "1002-1003", "--bit-depth", 16)) == 0
    files = sorted(Path("take.v2").glob("*.png"))
    assert [int(file.stem) for file in files] == [1002, 1003] and files[0].read_bytes()[24] == 16


def test_takes_share_the_model_and_the_input_and_each_is_what_it_would_be_alone(calls, capsys):
    prompts = ["--prompt", "red", "--prompt", "blue"]
    assert main(generate("in.mp4", "out.mp4", *prompts, "--seed", 1, 2, "--progress", "json")) == 0
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [calls.count(name) for name in ("load", "control_features", "hash_files")] == [1, 2, 1]  # two windows
    assert calls.index("control_features") > max(calls.index("load"), calls.index("probe"))
    assert calls.count("probe") == 1 + 4  # the side-by-side video reads each take
    paths = {event["take"]: event["path"] for event in events if event["event"] == "output"}
    assert paths == {number: f"out.take{number}.mp4" for number in (1, 2, 3, 4)}
    assert [(r["prompt"], r["seed"]) for r in map(clips.record_of, paths.values())] == [
        (prompt, seed) for prompt in ("red", "blue") for seed in (1, 2)
    ]
    shares = [(event["take"], event["done"]) for event in events if event["event"] == "progress"]
    assert shares == sorted(shares) and shares[-1] == (4, 1) and any(event["event"] == "message" for event in events)
    assert events[-1] == {"event": "comparison", "path": "out.takes.mp4"}
    assert properties("out.takes.mp4")[0][3:5] == tuple(np.multiply(properties(paths[1])[0][3:5], (3, 2)))
    assert main(generate("in.mp4", "alone.mp4", "--like", paths[4])) == 0
    assert Path("alone.mp4").read_bytes() == Path(paths[4]).read_bytes()


def test_rows_for_one_shot_make_takes_and_a_folder_resumes_among_them(capsys):
    clips.write(Path("shots/a.mp4"), FRAMES[:2], 16)
    Path("shots/metadata.csv").write_text("file_name,prompt\na.mp4,red\na.mp4,blue\na.mp4,red\n")
    assert main(job := generate("shots", "out", "--format", "png")) == 0
    assert [read_record(Path(f"out/a/take{number}"))["prompt"] for number in (1, 2)] == ["red", "blue"]
    Path("out/a/take2").rename("moved")
    capsys.readouterr()
    assert main(job) == 0 and capsys.readouterr().out.split() == ["out/a/take2", "out/a/takes.mp4"]
    assert main(job) == 0 and not capsys.readouterr().out


def test_inspect_prints_a_record_with_names_and_no_paths(tmp_path, capsys, refused):
    Image.new("L", (90, 40), 255).save("mask.png")
    assert main(generate(str(tmp_path / "in.mp4"), "out.mkv", "--prompt", "é", "--mask", tmp_path / "mask.png")) == 0
    capsys.readouterr()
    assert main(["inspect", "out.mkv"]) == 0
    record = json.loads(text := capsys.readouterr().out)
    assert (record["prompt"], record["input_name"], record["mask_name"]) == ("é", "in.mp4", "mask.png")
    assert record["version"] and tmp_path.name not in text
    assert "has no record" in refused("inspect", "in.mp4")
    assert "give its folder as --model" in refused("generate", "in.mp4", "--like", "out.mkv", "--output", "b.mp4")
    assert main(generate("in.mp4", "b.mp4", "--like", "out.mkv")) == 0 and "names: mask" in capsys.readouterr().err


def test_a_signal_cancels_and_leaves_nothing(monkeypatch, capsys):
    monkeypatch.setattr(C2RMethod, "__call__", lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    assert main(generate("in.mp4", "out/a.mp4", "--prompt", "a", "--progress", "json")) == 130
    assert json.loads(capsys.readouterr().out.splitlines()[-1]) == {"event": "error", "text": "Cancelled."}
    assert not list(Path("out").iterdir())


def test_mistakes_are_found_before_the_model_loads(calls, refused):
    clips.write(Path("short.mp4"), FRAMES[:3], 16)
    for cause, options in {
        "choose from 0-5": "--frames 4-6",
        "the earlier one first": "--frames 4-2",
        "give the frames to redo": "--into in.mp4",
        "a take of the whole input": "--into short.mp4 --frames 1",
        "give a matte as long": "--keep short.mp4",
        "has no record": "--like in.mp4",
        ".mov": "--codec prores",
        "sides of 16": "--size 8x8",
    }.items():
        assert cause in refused(*generate("in.mp4", "out.mp4", "--prompt", "a", *options.split()))
    assert "load" not in calls
