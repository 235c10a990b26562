"""Stills on the command line, in the prompts table and beside the videos."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from c2r.cli.arguments import keyframe
from c2r.cli.main import main
from c2r.generation.load_options import LoadOptions
from c2r.media.outputs import read_record
from tests import clips, tiny

FRAMES = tiny.panning_video(0, 3)


@pytest.fixture
def loads(tmp_path, monkeypatch, trained, stills_model):
    """Work beside a `model` that takes stills and a `plain` one, listing each time that weights load."""
    (tmp_path / "model").symlink_to(stills_model)
    (tmp_path / "plain").symlink_to(trained / "model")
    monkeypatch.chdir(tmp_path)
    calls, load = [], LoadOptions.load
    monkeypatch.setattr(LoadOptions, "load", lambda *a: calls.append(a) or load(*a))
    return calls


def write(*names):
    """Write videos, and pictures that all differ."""
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".mp4":
            clips.write(path, FRAMES, 16)
        else:
            Image.fromarray(tiny.panning_video(list(str(path).encode()), 1)[0]).save(path)


def generate(source, *more, model="model", output="out"):
    return ["generate", source, "--model", model, "--output", output, "--prompt", "a room", *more]


def stills_of(output):
    record = read_record(Path(output))
    keyframes = {int(frame): still["name"] for frame, still in (record["keyframes"] or {}).items()}
    return record["reference"] and record["reference"]["name"], keyframes


@pytest.mark.parametrize(
    ("text", "frame", "path"),
    [("012:a.png", 12, "a.png"), ("First:C:/a.png", 0, "C:/a.png"), ("last: 1:2.png", -1, "1:2.png")],
)
def test_a_keyframe_is_split_at_its_first_colon(text, frame, path):
    assert keyframe(text) == (frame, Path(path))


def test_one_video_passes_through_its_keyframe_and_the_command_line_wins(loads, capsys):
    write("shot.mp4", "shot.png", "look.jpg", "at 12:30.png")
    assert main(generate("shot.mp4", "--reference", "look.jpg", "--keyframe", "last:at 12:30.png")) == 0
    assert stills_of("out") == ("look.jpg", {2: "at 12:30.png"})
    assert np.array_equal(Image.open("out/000003.png"), Image.open("at 12:30.png"))
    assert "shot.png is not used" in capsys.readouterr().err
    assert main(generate("shot.mp4", output="own.mp4")) == 0
    assert stills_of("own.mp4") == ("shot.png", {}) and "takes the stills shot.png" in capsys.readouterr().err


def test_bad_stills_are_refused_before_the_weights_load(loads, refused):
    write("shot.mp4", "a.png", "b.png", "out/000001.png")
    Image.new("RGB", (32, 32)).save("square.png")
    for cause, options in {
        "the same frame": "--keyframe 0:a.png --keyframe first:b.png",
        "one generated frame": "--keyframe 2:a.png --keyframe last:b.png",
        "no frame 3": "--keyframe 3:a.png",
        "that aspect": "--keyframe 1:square.png",
        "give one image": "--reference shot.mp4",
        "nothing.png": "--reference nothing.png",
        "is the input": "--reference out/000001.png --overwrite",
    }.items():
        assert cause in refused(*generate("shot.mp4", *options.split()))
    for option in ("--reference=a.png", "--keyframe=0:a.png"):
        assert "configs/overlays/stills.yaml" in refused(*generate("shot.mp4", option, model="plain"))
    assert not loads


def test_a_model_without_stills_names_a_picture_beside_the_video_and_has_a_way_forward(loads, refused, capsys):
    write("in/a.mp4", "in/a.png", "in/b.mp4", "in/b.reference.png")
    line = refused(*generate("in/b.mp4", model="plain"))
    assert "overlays/stills.yaml" in line and "--ignore-stills" in line and not loads
    assert main(generate("in", model="plain")) == 1
    said = capsys.readouterr().err
    assert "a.png is not used for in/a.mp4: this model takes no reference" in said and "1 of 2 videos failed" in said
    assert main(generate("in", "--ignore-stills", model="plain")) == 0
    assert stills_of("out/a.mp4") == stills_of("out/b.mp4") == (None, {})


def test_a_folder_takes_stills_from_the_table_then_from_beside_then_from_the_command_line(loads, refused, capsys):
    write("in/a.mp4", "in/b.mp4", "in/c.mp4", "in/B.Reference.JPG", "in/b.keyframe.01.png", "look.png")
    write("art/one  1.png", "art/x;y.png", "art/z.png")
    # This folder has numbered pictures and no video, yet is no folder of frames.
    write("in/deep/d/1.png", "in/deep/d/2.png", "in/deep/d.keyframe.0.png", "in/deep/d.keyframe.1.png")
    Path("art/table.csv").write_text('Video,Reference,Keyframes\na,one  1.png,"first:x;y.png; 2:z.png;"\n')
    arguments = generate("in", "--prompts", "art/table.csv", "--reference", "look.png")
    assert main(arguments) == 0
    said = capsys.readouterr().err
    assert "Images that are left out" not in said and "look.png is not used for in/a.mp4" in said
    assert {path.as_posix(): stills_of(path) for path in Path("out").rglob("*.mp4")} == {
        "out/a.mp4": ("one  1.png", {0: "x;y.png", 2: "z.png"}),
        "out/b.mp4": ("B.Reference.JPG", {1: "b.keyframe.01.png"}),
        "out/c.mp4": ("look.png", {}),
        "out/deep/d.mp4": ("look.png", {0: "d.keyframe.0.png", 1: "d.keyframe.1.png"}),
    }

    Path("in/B.Reference.JPG").rename("in/b.jpeg")
    Path("in/b.keyframe.01.png").rename("in/b.keyframe.1.png")
    assert main(arguments) == 0 and capsys.readouterr().err.count("already there") == 4
    Path("art/z.png").write_bytes(Path("look.png").read_bytes())
    write("in/c.reference.png", "in/c.reference.jpg")
    assert main(arguments) == 1 and len(loads) == 1
    said = capsys.readouterr().err
    assert "a.mp4 is out of date: its record differs in keyframes;" in said and "both references for in/c.mp4" in said


def test_a_bad_cell_fails_only_its_video_and_no_output_replaces_a_still(loads, capsys):
    write("in/a.mp4", "in/b.mp4")
    arguments = generate("in", "--format", "png", "--overwrite")
    Path("in/metadata.csv").write_text("file_name,keyframes\nb.mp4,still.png\n")
    assert main(arguments) == 1 and "'still.png' is not FRAME:IMAGE" in capsys.readouterr().err
    Path("in/metadata.csv").write_text("file_name,reference\nb.mp4,../out/a/000001.png\n")
    assert main(arguments) == 1 and "out/a is the input, or holds it" in capsys.readouterr().err
    assert stills_of("out/b") == ("000001.png", {})
