import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from c2r.cli.main import main
from c2r.evaluation.flicker import name_bridges
from c2r.evaluation.videos import Cut, VideoSet
from c2r.exports.bridge import load_bridge
from c2r.media.writer import write_video
from c2r.models.bridge import Coarsener
from c2r.prepare.editors.filters import LOOKS
from c2r.runtime.tensors import to_frames, to_tensor
from tests import tiny

KEYS = ["perceptual_flicker", "smoothed_flicker", "motion_error", "boundary_dice"]


def flicker(root, output, *more, videos=None, bridges=("bridge",)):
    paths = ["--videos", videos or root / "footage", "--output", output, "--vgg", root / "vgg"]
    options = ["--bridge", *(root / bridge for bridge in bridges), "--size", "48x32", "--frames", 4, *more]
    return ["eval", "flicker", *map(str, paths + options)]


def with_recipe(source, folder, homography, lpips):
    manifest = json.loads((shutil.copytree(source, folder) / "c2r.json").read_bytes())
    recipe = {"homography": homography, "lpips": lpips, "consistency": 0, "steps": 9}
    (folder / "c2r.json").write_text(json.dumps(manifest | {"recipe": recipe}))
    return folder


@pytest.fixture
def perfect(monkeypatch):
    """Every bridge draws its looks exactly."""

    def forward(self, real, look):
        return to_tensor(LOOKS[look].video(to_frames(real)), real.device)

    monkeypatch.setattr(Coarsener, "forward", forward)


def test_flicker_is_written_four_ways_beside_the_papers_row(trained, tmp_path, capsys):
    chosen = with_recipe(trained / "bridge", tmp_path / "chosen", 2, 0.82)
    assert main(flicker(trained, tmp_path / "out", bridges=("bridge", chosen))) == 0
    results = json.loads((tmp_path / "out/flicker.json").read_bytes())
    assert list(results) == ["bridge", "chosen", "true coarse"]
    assert list(results["true coarse"]) == KEYS
    assert set(results["bridge"]) == {*KEYS, "psnr", "lpips"} and results["bridge"] == results["chosen"]
    assert all(cell["low"] <= cell["mean"] <= cell["high"] for cell in results["bridge"].values())
    rows = [line.split(",") for line in (tmp_path / "out/flicker.csv").read_text("utf-8").splitlines()]
    assert [row[-4] for row in rows] == ["paper_perceptual_flicker", "", "0.8649", ""]
    page = (tmp_path / "out/flicker.html").read_text("utf-8")
    assert len(re.findall(r'src="data:video/mp4', page)) == len(tiny.SCENES)
    for text in (page, capsys.readouterr().out, (tmp_path / "out/flicker.md").read_text("utf-8")):
        assert "only the ordering can be compared" in text and "Difference from chosen" in text
        assert "unequal steps: bridge 4, chosen 9" in text


@pytest.mark.parametrize("with_pairs", [False, True])
def test_a_perfect_bridge_scores_as_the_true_coarse_video(trained, tmp_path, perfect, with_pairs):
    more = ["--look", "outlined-coarse", *["--pairs", trained / "pairs"] * with_pairs]
    assert main(flicker(trained, tmp_path, *more, videos=trained / "clips")) == 0
    ours, true = json.loads((tmp_path / "flicker.json").read_bytes()).values()
    assert (ours.pop("psnr")["mean"], ours.pop("lpips")["mean"]) == (100, 0)
    assert ours == true


def test_bad_videos_are_reported_and_the_rest_are_scored(trained, tmp_path, capsys):
    videos = shutil.copytree(trained / "footage", tmp_path / "videos")
    (videos / "broken.MP4").write_text("not a video")
    write_video(videos / "single.mp4", tiny.panning_video(0, 1), 16)
    assert main(flicker(trained, tmp_path, videos=videos)) == 0
    out, err = capsys.readouterr()
    assert "5 videos" in out and "broken.MP4" in err and "single.mp4" in err


def test_refusals(trained, tmp_path, refused):
    assert "has no look 'anime'" in refused(*flicker(trained, tmp_path, "--look", "anime"))
    assert "of kind 'model'" in refused(*flicker(trained, tmp_path, bridges=["model"]))
    assert "would not fit in memory" in refused(*flicker(trained, tmp_path, "--size", "99999"))
    assert "does not exist" in refused(*flicker(trained, tmp_path, videos=tmp_path / "nowhere"))
    assert not any(tmp_path.iterdir())
    (tmp_path / "flicker.json").write_text("{}")
    assert "--overwrite" in refused(*flicker(trained, tmp_path))
    assert "cannot be written" in refused(*flicker(trained, tmp_path / "flicker.json/below"))


def test_bridges_are_named_by_what_tells_them_apart():
    assert list(name_bridges([Path("/a/x"), Path("/a/y"), Path("/a/x")])) == ["x", "y"]
    assert list(name_bridges([Path("/r/a/bridge"), Path("/r/b/bridge")])) == ["a/bridge", "b/bridge"]


def test_a_limit_takes_videos_from_all_over_the_folder(root):
    taken = dict(VideoSet(root / "footage", 2).read(Cut((32, 32), 3)))
    assert list(taken) == ["green.mp4", "pink.mp4"] and taken["pink.mp4"].shape == (3, 32, 32, 3)


@pytest.mark.parametrize("look", ["flat-coarse", "outlined-coarser"])
def test_the_gap_is_least_to_the_look_of_the_renders(trained, tmp_path, perfect, look):
    for name in ("astronaut", "coffee", "chelsea"):
        real = tiny.filmed(name, 3, (96, 64))
        write_video(tmp_path / f"real/{name}.mp4", real, 2, crf=0)
        write_video(
            tmp_path / f"renders/{name}.mp4",
            LOOKS[look].video(Cut(tiny.SIZE, 3, 2).read(tmp_path / f"real/{name}.mp4")),
            2,
            0,
        )
    paths = {"bridge": trained / "bridge", "videos": tmp_path / "real", "renders": tmp_path / "renders"}
    assert main(["eval", "gap", *(f"--{key}={path}" for key, path in paths.items()), f"--output={tmp_path}"]) == 0
    gap = json.loads((tmp_path / "gap.json").read_bytes())
    assert gap["nearest"] == look and set(gap["looks"]) == set(LOOKS)
    assert gap["looks"][look] < min(gap["real"], gap["halves"])
    assert (tmp_path / "gap.png").is_file()


def test_a_new_look_leaves_the_old_ones_bit_identical(trained, tmp_path, refused):
    old_looks, new_look = ["flat-coarse", "flat-coarser"], "outlined-coarse"
    assert main(tiny.command("fit", "bridge", trained, tmp_path / "old", model__looks=json.dumps(old_looks))) == 0
    options = {"model__extends": tmp_path / "old/export", "model__decoder": "unused", "data__size": [64, 32]}
    assert "already has the look" in refused(*tiny.command("fit", "bridge", trained, tmp_path / "no", **options))
    arguments = tiny.command("fit", "bridge", trained, tmp_path / "new", model__looks=f"[{new_look}]", **options)
    assert main(arguments) == 0
    old, new = (load_bridge(tmp_path / f"{name}/export") for name in ("old", "new"))
    real = to_tensor(tiny.filmed("astronaut", 2, tiny.SIZE), torch.device("cpu"))
    assert new.looks == [*old_looks, new_look] and new.size == old.size
    assert all(torch.equal(old(real, look), new(real, look)) for look in old_looks)
    kept = {key: value[:2] if key == "palettes" else value for key, value in new.bridge.state_dict().items()}
    assert all(torch.equal(value, kept[key]) for key, value in old.bridge.state_dict().items())
    assert new.bridge.heads[2].out.weight.any() and len(np.unique(new.bridge.palettes[2])) > 1
    [checkpoint] = (tmp_path / "new/logs").rglob("last.ckpt")
    assert {key.split(".")[1] for key in torch.load(checkpoint)["state_dict"]} == {"heads", "palettes"}
