import json
import os
import shlex
import shutil
import subprocess

import numpy as np
import pytest
import torch

from c2r.cli.main import main
from c2r.data.clips import ClipDataModule
from c2r.data.pairs import PairDataModule
from c2r.evaluation import paper
from c2r.files import shipped
from c2r.media.reader import read_frames
from c2r.mini.experiments import controls
from c2r.mini.experiments.datasets import Footage, World
from c2r.mini.experiments.flicker import PAPER_RECIPES
from c2r.mini.world.scene import Scene, Shot
from c2r.prepare.editors.filters import LOOKS
from c2r.runtime.placement import Placement
from c2r.training.conditioning import Conditioner
from c2r.training.launch.launcher import read_settings
from tests import tiny


def experiment(name, root, folder, *more, **settings):
    """The command line that runs an experiment with tiny models and one step a stage."""
    kinds = ["decoder", "bridge", *["prior", "adapter"] * (name == "study")]
    settings |= tiny.mini_settings(kinds, root, **{"trainer.max_steps": 1})
    settings |= {"pairs": {"count": 6}, "held_out": {"num_frames": 2}, "vgg": str(root / "vgg")}
    settings |= {"world": {"num_scenes": 3}}
    (folder / "tiny.yaml").write_text(json.dumps(settings))
    return ["experiment", name, *map(str, ["--config", folder / "tiny.yaml", "--output", folder / "out", *more])]


def test_the_overlays_are_the_rows_of_table_1():
    rows = []
    for recipe in PAPER_RECIPES:
        configs = [f"--config={shipped(f'configs/{name}.yaml')}" for name in ("bridge/mini", f"ablation/{recipe}")]
        model = read_settings(configs)["model"]["init_args"]
        assert not model["num_colours"]
        rows.append(paper.row_of({"homography": model["homography"]["strength"], **model["loss"]}))
    assert rows == list(paper.TABLE_1)


@pytest.mark.smoke
def test_only_missing_bridges_are_trained_and_only_unseen_scenes_are_scored(root, tmp_path, capsys):
    arguments = experiment("flicker", root, tmp_path, "--footage", root / "footage", recipes=["none", "ours"])
    assert main(arguments) == 0
    shutil.rmtree(tmp_path / "out/mini/bridges/ours")
    capsys.readouterr()
    assert main([*arguments, "--look", "outlined-coarse"]) == 0
    out, err = capsys.readouterr()
    assert "none: already there" in err and "ours: already there" not in err
    assert "look outlined-coarse" in out and "2 videos" in out and "2.2028" in out
    assert list(json.loads((tmp_path / "out/flicker.json").read_bytes())) == ["none", "ours", "true coarse"]
    assert "look flat-coarse" in (tmp_path / "out/earlier-1/flicker.md").read_text("utf-8")


def test_the_users_own_pairs_are_trained_on_and_their_scenes_are_not_scored(root, tmp_path, capsys):
    own = ["--pairs", root / "pairs", "--footage", root / "footage", "--bridges", tmp_path / "mine"]
    assert main(experiment("flicker", root, tmp_path, *own, recipes=["1x"])) == 0
    out = capsys.readouterr().out
    assert "2 videos" in out and "held-out pairs of" in out and (tmp_path / "mine/1x/c2r.json").is_file()


def test_at_paper_scale_nothing_trains_and_the_array_command_works(trained, tmp_path, capsys):
    shutil.copytree(trained / "bridge", tmp_path / "my bridges/1x")
    tiny.write_video(tmp_path / "videos/one.mp4", tiny.panning_video(0, 2), 16)
    own = ["--scale", "paper", "--bridges", tmp_path / "my bridges", "--footage", tmp_path / "videos"]
    assert main(experiment("flicker", trained, tmp_path, *own)) == 0
    out = capsys.readouterr().out
    assert "lacks 5 of the 6" in out and "about 486" in out and "256×256" in out
    assert [path.name for path in (tmp_path / "my bridges").iterdir()] == ["1x"]

    tasks, _sbatch, array, *script = shlex.split(next(line for line in out.splitlines() if "sbatch" in line))
    assert array == "--array=0-4"
    (tmp_path / "srun").write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > {tmp_path}/called\n')
    (tmp_path / "srun").chmod(0o755)
    slurm = {"JOB_ID": "9", "ARRAY_JOB_ID": "7", "ARRAY_TASK_ID": "3", "JOB_NUM_NODES": "3", "NTASKS_PER_NODE": "8"}
    variables = {f"SLURM_{key}": value for key, value in slurm.items()} | dict([tasks.split("=")])
    subprocess.run(["bash", *script], env=variables | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}, check=True)
    model = read_settings((tmp_path / "called").read_text().partition("\nfit\n")[2].splitlines())["model"]["init_args"]
    assert model["export_dir"] == str(tmp_path / "my bridges/1x-lpips") and model["homography"]["strength"] == 1


@pytest.mark.smoke
def test_the_study_scores_every_control_in_the_world(root, tmp_path, capsys):
    assert main(experiment("study", root, tmp_path, num_images=[2], clips={"count": 2})) == 0
    scores, leads = json.loads((tmp_path / "out/study.json").read_bytes()).values()
    assert len(scores) == len(controls.CONTROLS) + 1 and len(leads) == len(controls.CONTROLS) - 1
    lead = scores["decoded controls, 2 images"]["psnr"]["mean"] - scores["true coarse videos (oracle)"]["psnr"]["mean"]
    assert leads["2 images: over true coarse videos (oracle)"]["psnr"]["mean"] == pytest.approx(lead)
    assert set(scores["decoded controls, not augmented"]) == {"psnr", "lpips", "iou", "colour"}
    assert {path.name for path in (tmp_path / "out/mini/data").iterdir()} == {"pairs", "clips"}


def test_each_control_is_its_own_and_the_decoded_one_is_the_products(trained):
    conditioner = Conditioner(trained / "bridge", str(trained / "prior"), tiny.TEXT_LENGTH)
    conditioner.place(Placement(torch.device("cpu")), [])
    clips, kinds = ClipDataModule(trained / "clips", tiny.SIZE, 5, 1), ("raw", "decoded", "own", "oracle")
    footage = Footage(trained / "footage", {"held_out": {"num_frames": 2, "fps": 16}, "max_test_scenes": 2})
    maker = controls.Controls(conditioner, clips, footage)
    made = {kind: next(maker.from_clips(kind, 1)) for kind in kinds}
    video, caption, _ = made["own"]
    assert all(torch.equal(one[0], video) for one in made.values())
    assert len({one[2].numpy().tobytes() for one in made.values()}) == 4
    products = (conditioner.control(conditioner(video, caption, look)["coarse"]) for look in conditioner.looks)
    assert any(torch.equal(made["decoded"][2], control) for control in products)
    stills = list(maker.from_pairs(PairDataModule(trained / "pairs", tiny.SIZE, 1, max_images=2), 8))
    assert len(stills) == 8 and len({video.numpy().tobytes() for video, _, _ in stills}) == 2
    assert all(torch.equal(video[0], video[4]) and text.endswith("room") for video, text, _ in stills)


def test_the_oracles_blockout_is_the_twin_of_its_training_clip(tmp_path):
    world = World({"pairs": {}, "clips": {"count": 2}})
    world.prepare("clips", tmp_path / "clips")
    for sample in tiny.samples_of(tmp_path / "clips")["train"]:
        real, origin = np.stack(list(read_frames(sample["mp4"]))), json.loads(sample["json"])
        shot = Shot(Scene.numbered("train", origin["number"], origin["seed"]), (96, 64), 5)
        assert np.abs(real.astype(int) - shot.finished()).mean() < 4 and world.caption(origin) == sample["txt"].decode()
        assert np.array_equal(world.true_coarse(real, origin, "clay"), shot.blockout("clay"))


def test_a_mistyped_setting_is_refused(root, tmp_path, refused):
    assert "sets `seed`" in refused(*experiment("study", root, tmp_path, seed=1))
    assert "no pairs in the look" in refused(*experiment("flicker", root, tmp_path, "--look", "anime"))


def test_uneven_twins_differ_from_the_filters_by_a_little_and_repeatably(root, tmp_path):
    twins = {}
    for name, unevenness in {"none": 0, "some": 0.5, "again": 0.5}.items():
        settings = ["recipe=uneven-pairs", f"unevenness={unevenness}", "fps=1", "looks=[flat-coarse]"]
        assert main(tiny.prepare("pairs-filters", root / "footage", tmp_path / name, *settings)) == 0
        examples = PairDataModule(tmp_path / name, tiny.SIZE, 1).examples("train")
        twins[name] = examples.first(5).coarse.float()
    exact = LOOKS["flat-coarse"].video(examples.first(5).real.movedim(1, -1).numpy())
    assert torch.equal(twins["none"], torch.from_numpy(exact).movedim(-1, 1).float())
    assert torch.equal(twins["some"], twins["again"]) and 2 < (twins["some"] - twins["none"]).abs().mean() < 30


def test_given_bridges_are_only_scored_by_default_on_the_worlds_held_out_scenes(trained, tmp_path, capsys):
    assert main(experiment("flicker", trained, tmp_path, "--bridges", trained / "bridge")) == 0
    assert "3 videos" in capsys.readouterr().out and not (tmp_path / "out/mini").exists()


def test_by_default_the_world_is_learned_and_scored_against_its_true_blockouts(root, tmp_path, capsys):
    assert main(experiment("flicker", root, tmp_path, recipes=["none"])) == 0
    assert "look clay" in capsys.readouterr().out
    results = json.loads((tmp_path / "out/flicker.json").read_bytes())
    assert list(results) == ["none", "true coarse"] and "psnr" in results["none"]
