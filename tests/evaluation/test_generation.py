import csv
import json

import numpy as np
import pytest
from scipy.spatial.transform import RigidTransform, Rotation

from c2r.cli.main import main
from c2r.errors import UserError
from c2r.evaluation import transfer
from c2r.evaluation.external import TOOLS
from c2r.evaluation.truth import TrueCamera
from c2r.evaluation.videos import Cut
from c2r.media.reader import probe, read_frames
from c2r.media.writer import write_video
from tests import clips, tiny
from tests.metrics.test_generation_measures import RIGHT, SIZE, YAW, filmed

SCENES = {"game/a": "astronaut", "game/b": "coffee", "blockout/a": "chelsea", "blockout/c": "astronaut"}
DOVER = "path, aesthetic score, technical score, overall/final score\n"


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """`copy` is the controls at another size and rate. `frozen` does not move, and lacks one."""
    monkeypatch.chdir(tmp_path)
    for name, photograph in SCENES.items():
        frames = tiny.filmed(photograph, 4, (96, 64), speed=2)
        write_video(tmp_path / f"controls/{name}.mov", frames, 16)
        clips.write(tmp_path / f"copy/{name}.MP4", frames.repeat(2, 0).repeat(2, 1).repeat(2, 2), 32)
        if name != "blockout/c":
            write_video(tmp_path / f"frozen/{name}.mp4", frames[:1].repeat(4, 0), 16)
    (tmp_path / "controls/game/a.txt").write_text("=a <i>room</i>")
    return tmp_path


def command(root, *more):
    common = f"eval generation --controls controls --output out --size 96x64 --encoder {root / 'dino'}"
    return [*common.split(), "--outputs", *more]


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_methods_are_compared_on_the_videos_they_share(root, folders, capsys):
    (folders / "dover.csv").write_text(DOVER + "/elsewhere/x/game/a.mp4, 10.0, 20.0,9\nx/blockout/a.mp4, 30, 60,9\n")
    assert main(command(root, "copy", "held still=frozen", "--dover", "held still=dover.csv")) == 0
    results = json.loads((folders / "out/generation.json").read_bytes())
    copy, frozen = results["methods"].values()
    assert copy["flow_agreement"]["mean"] > 0.95 and frozen["flow_agreement"]["mean"] < 0.05
    assert frozen["subject_consistency"]["mean"] == pytest.approx(1, abs=1e-3)
    assert "camera_translation_error" not in copy and results["counts"]["copy"]["camera_translation_error"] == 0
    assert results["missing"] == {"copy": [], "held still": ["blockout/c.mov"]} and len(results["videos"]) == 3
    assert frozen["dover_technical"]["mean"] == 40 and "dover_technical" not in copy
    assert results["categories"]["game"]["held still"]["dover_aesthetic"]["mean"] == 10
    lead = results["differences"]["copy minus held still"]["flow_agreement"]["mean"]
    assert lead == pytest.approx(copy["flow_agreement"]["mean"] - frozen["flow_agreement"]["mean"])
    names = [row["method"] for row in rows_of(folders / "out/generation.csv")]
    assert len(names) == 7 and {"game: copy", "copy minus held still"} < set(names)
    out, page = capsys.readouterr().out, (folders / "out/generation.html").read_text("utf-8")
    assert "held still lacks 1 videos" in out and "are not VBench's" in out and "VBench subject" not in out
    assert page.count("<video") == 3 and "<i>" not in page

    listed = rows_of(folders / "out/vefx-copy.csv")
    assert [row["instruction"] for row in listed][1] == "'=a <i>room</i>"
    with (folders / "vefx.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, [*listed[0], "IF", "RQ", "EE", "Overall"])
        writer.writeheader()
        writer.writerows(row | {"IF": 1, "RQ": 2.5, "EE": 4} for row in listed)
    assert main(command(root, "copy", "--vefx", "copy=vefx.csv", "--overwrite")) == 0
    assert (
        json.loads((folders / "out/generation.json").read_bytes())["methods"]["copy"]["vefx_rendering"]["mean"] == 2.5
    )


def write_camera(path, turn, travel, **changes):
    """The camera of `filmed`, in a world with other axes."""
    world, matrices = RigidTransform.from_components([3, 1, 2], Rotation.from_rotvec([1, 2, 0])), []
    for share in np.linspace(0, 1, 9):
        rotation = Rotation.from_rotvec(np.multiply(turn, share), degrees=True).inv()
        matrices.append((world * RigidTransform.from_components(np.multiply(travel, share), rotation)).as_matrix())
    content = {"fps": 16, "size": SIZE, "focal_length": 160 * 3**0.5, "camera_to_world": np.array(matrices).tolist()}
    path.write_text(json.dumps(content | changes))


def test_methods_are_scored_against_the_true_video_and_camera(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    true = filmed(YAW, RIGHT).permute(0, 2, 3, 1).numpy()
    for name, frames in {"controls": true // 2, "truth": true, "frozen": true[:1].repeat(9, 0)}.items():
        write_video(tmp_path / name / "a.mp4", frames, 16, crf=4)
    write_video(tmp_path / "controls/b.mp4", true[:2], 16)
    write_camera(tmp_path / "truth/a.camera.json", YAW, RIGHT)
    more = ["--truth", "truth", "--size", "256x192", "--vgg", str(root / "vgg")]  # the crop narrows the field of view
    assert main(command(root, "frozen", "exact=truth", *more)) == 0
    results = json.loads((tmp_path / "out/generation.json").read_bytes())
    frozen, exact = results["videos"]["a.mp4"].values()
    assert (exact["psnr"], exact["lpips"]) == (100, 0) and frozen["psnr"] < 20 and frozen["lpips"] != 0
    assert exact["true_rotation_error"] < 0.2 and exact["true_translation_error"] < 0.15
    assert frozen["true_rotation_error"] == pytest.approx(3, abs=0.01)
    assert (frozen["true_translation_error"], frozen["camera_recovered"]) == pytest.approx((1, 1))
    assert results["missing"]["(truth)"] == ["b.mp4"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"fps": 24}, "24 poses a second"),
        ({"size": 5}, "not a camera"),
        ({"camera_to_world": [np.diag([1, 1, -1, 1]).tolist()]}, "each matrix a rotation"),
        ({"camera_to_world": [np.eye(4).tolist()]}, "has 1 poses"),
    ],
)
def test_a_wrong_camera_file_is_refused(tmp_path, changes, cause):
    write_camera(tmp_path / "a.camera.json", YAW, RIGHT, **changes)
    with pytest.raises(UserError, match=cause):
        TrueCamera.beside(tmp_path / "a.mp4", Cut(SIZE, 9)).poses(9)


def test_refusals(root, folders, refused):
    write_video(folders / "other/z.mp4", clips.numbered(2), 16)
    assert "no video in common" in refused(*command(root, "copy", "other"))
    assert "is not a folder" in refused(*command(root, "gone"))
    assert "one name" in refused(*command(root, "a=copy", "A=frozen"))
    assert "not one of copy" in refused(*command(root, "copy", "--dover", "x=y.csv"))
    assert not list(folders.glob("out/*"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("b.mp4,1,2,3", "names none"),
        ("a.mp4,high,2,3", "not a score"),
        ("x/a.mp4,1,2,3\ny/a.mp4,1,5,3", "two different"),
    ],
)
def test_a_wrong_result_file_is_refused(tmp_path, text, cause):
    (tmp_path / "dover.csv").write_text(DOVER + text)
    with pytest.raises(UserError, match=cause):
        TOOLS["dover"].read(tmp_path / "dover.csv", ["a.mp4"])


@pytest.mark.hub
def test_realism_is_recorded_as_model_judged(root, folders, capsys, monkeypatch):
    monkeypatch.setattr("c2r.prepare.footage.captioner.NUM_FRAMES", 1)  # each frame takes the judge seconds
    judge = "HuggingFaceTB/SmolVLM-256M-Instruct"
    write_video(folders / "one/game/a.mp4", tiny.filmed("astronaut", 2), 16)
    assert main(command(root, "one", "--judge", judge)) == 0
    results = json.loads((folders / "out/generation.json").read_bytes())
    assert results["settings"]["judge"] == judge and f"model-judged, by {judge}" in capsys.readouterr().out
    assert ("realism" in results["methods"]["one"]) == bool(results["counts"]["one"]["realism"])


def export(trained, videos, output, *more):
    paths = ["--bridge", trained / "bridge", "--videos", videos, "--output", output, "--size", "64x48", *more]
    return ["export-pairs", *map(str, paths)]


@pytest.mark.parametrize(("trainer", "count", "prompt"), [("vace", 81, "a room"), ("editto", 73, transfer.INSTRUCTION)])
def test_pairs_have_the_frames_and_the_table_that_each_trainer_reads(trained, tmp_path, trainer, count, prompt):
    write_video(tmp_path / "in/a.mp4", tiny.panning_video(0, 90), 16)
    (tmp_path / "in/a.txt").write_text("a room")
    assert main(export(trained, tmp_path / "in", tmp_path / "out", "--trainer", trainer)) == 0
    [row] = rows_of(tmp_path / "out/metadata.csv")
    assert list(row) == ["video", "vace_video", "prompt"] and row["prompt"] == prompt
    real, coarse = (tmp_path / "out" / row[key] for key in ("video", "vace_video"))
    assert [(probe(p).count, probe(p).size, probe(p).fps) for p in (real, coarse)] == [(count, (64, 48), 16)] * 2
    source = transfer.resize(tiny.panning_video(0, 90)[0][:, 2:45], (64, 48)).astype(int)
    assert np.abs(next(read_frames(real)) - source).mean() < 7 < np.abs(next(read_frames(coarse)) - source).mean()


def test_an_interrupted_export_leaves_no_output_and_is_picked_up(trained, tmp_path, monkeypatch, refused):
    calls, coarsen = [], transfer.coarsen

    def fail_once(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            raise OSError("disk full")
        return coarsen(*arguments)

    monkeypatch.setattr(transfer, "coarsen", fail_once)
    arguments = export(trained, trained / "clips", tmp_path / "out", "--frames", 5, "--max-videos", 4)
    assert "disk full" in refused(*arguments) and not (tmp_path / "out").exists()
    assert "other settings" in refused(*arguments, "--look", "flat-coarse")
    assert main(arguments) == 0 and len(calls) == 5 and len(rows_of(tmp_path / "out/metadata.csv")) == 4
