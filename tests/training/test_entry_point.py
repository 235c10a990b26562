"""Every shipped config, through the installed `lightning` command, on tiny shards and with no download."""

import inspect
import json
import sys
from fractions import Fraction
from pathlib import Path

import pytest
import torch
from lightning import Trainer
from safetensors.torch import load_file

from c2r.cli.main import main
from c2r.evaluation.reports.curves import read_curves
from c2r.files import shipped
from c2r.media.reader import probe
from c2r.training.launch.launcher import read_settings
from tests import processes, tiny

NAMES = ["decoder", "bridge", "prior", "adapter"]
CONFIGS = {
    kind: sorted(path.stem for path in shipped(f"configs/{kind}").glob("*.yaml"))
    for kind in [*NAMES, "cluster", "overlays"]
}
RUN_EACH = """
import json, runpy, sys
script, commands = sys.argv[1:]
for sys.argv[1:] in json.loads(commands):
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        assert stop.code == 0
"""


def checkpoint(root, name):
    return root / f"runs/logs/{name}/version_0/last.ckpt"


@pytest.mark.smoke
def test_lightning_fit(trained, tmp_path):
    """One process runs the installed script for each config, since its imports take longer than the training."""
    commands = json.dumps([tiny.command("fit", name, trained, tmp_path / name) for name in NAMES])
    script = Path(sys.executable).with_name("lightning")
    status, output = processes.finish(processes.start("-c", RUN_EACH, script, commands, HF_HOME=str(tmp_path / "none")))
    assert status == 0, output
    for name in NAMES:
        assert list((tmp_path / name / "export").rglob("*.safetensors"))
        curves = read_curves(tmp_path / name / "logs" / name)
        assert list(curves["train/loss"]) == [1, 2, 3, 4]
        assert list(curves["val/loss"]) == [2, 4]


@pytest.mark.smoke
@pytest.mark.parametrize(("name", "scale"), [(n, scale) for n in NAMES for scale in CONFIGS[n] if scale != "mini"])
def test_the_large_configs_train_with_only_their_sizes_shrunk(paper, tmp_path, name, scale):
    few = {"trainer__max_steps": 2, "data__batch_size": 1, "data__global_batch_size": 1}  # many CPUs emulate bf16
    assert main(tiny.command("fit", name, paper, tmp_path, scale, **few)) == 0
    curves = read_curves(tmp_path / "logs" / name)
    assert list(curves["train/loss"]) == [1, 2] and list(curves["val/loss"]) == [2]
    assert all(norm > 0 for norm in curves["optimizer/gradient_norm"].values())
    assert (tmp_path / "export/weights.safetensors").is_file()


@pytest.mark.parametrize("overlay", [f"{kind}/{name}" for kind in ("cluster", "overlays") for name in CONFIGS[kind]])
def test_every_overlay_stacks_on_the_papers_config_and_changes_it(overlay):
    base, more = (f"--config={shipped(f'configs/{name}.yaml')}" for name in ("adapter/paper", overlay))
    plain, stacked = read_settings([base]), read_settings([base, more])
    assert stacked != plain
    assert stacked["model"]["init_args"]["widths"] == plain["model"]["init_args"]["widths"]
    assert stacked["data"]["init_args"]["num_frames"] == 81


def test_the_papers_bridge_trains_with_a_decoder_of_ones_own(paper, tmp_path):
    short = {"trainer__max_steps": 1, "trainer__precision": "32-true"}
    assert main(tiny.command("fit", "decoder", paper, tmp_path / "own", "dinov3", **short)) == 0
    own = {"model__decoder__source": None, "model__decoder__encoder": None, "model__decoder": tmp_path / "own/export"}
    assert main(tiny.command("fit", "bridge", paper, tmp_path, "paper", **short | own)) == 0
    assert "RAEv2" not in (tmp_path / "export/c2r.json").read_text()


@pytest.mark.parametrize("name", ["bridge", "adapter"])
def test_activation_checkpointing_does_not_change_the_result(paper, tmp_path, name):
    for is_on in (True, False):
        options = {"model__runtime__activation_checkpointing": is_on, "trainer__precision": "32-true"}
        options |= {"data__global_batch_size": 2, "trainer__limit_val_batches": 0}
        assert main(tiny.command("fit", name, paper, tmp_path / str(is_on), "paper", **options)) == 0
    torch.testing.assert_close(*map(load_file, tmp_path.glob("*/export/weights.safetensors")), rtol=0, atol=1e-5)


def test_epochs_become_steps(trained, tmp_path):
    options = {"trainer__max_steps": -1, "trainer__max_epochs": 1, "data__global_batch_size": 4}
    assert main(tiny.command("fit", "adapter", trained, tmp_path, **options)) == 0
    curves = read_curves(tmp_path / "logs/adapter")
    assert (list(curves["train/loss"]), list(curves["val/loss"])) == ([1, 2, 3], [2])  # of 12 clips


@pytest.mark.smoke
@pytest.mark.parametrize("name", NAMES)
def test_validate_test_and_predict(trained, tmp_path, name):
    for verb in ("validate", "test", "predict"):
        assert main(tiny.command(verb, name, trained, tmp_path, ckpt_path=checkpoint(trained, name))) == 0
    curves, in_training = read_curves(tmp_path / "logs" / name), read_curves(trained / "runs/logs" / name)
    [validated], [tested] = curves["val/loss"].values(), curves["test/loss"].values()
    assert validated == pytest.approx(in_training["val/loss"][4], rel=1e-3)
    assert tested > 0 and tested != validated
    predictions = [probe(path) for path in tmp_path.glob("logs/*/*/predictions/*")]
    expected = [1] * 5 if name in ("decoder", "bridge") else [tiny.NUM_FRAMES] * 4
    assert [info.num_frames(info.fps) for info in predictions] == expected
    assert {info.size for info in predictions} == {tiny.SIZE}


@pytest.mark.parametrize(
    ("name", "trainable"),
    [
        ("decoder", {"decoder"}),
        ("bridge", {"bridge"}),
        ("prior", {"experts", "hint", "codec"}),
        ("adapter", {"adapters"}),
    ],
)
def test_checkpoints_hold_no_frozen_weights(trained, name, trainable):
    path = checkpoint(trained, name)
    state = torch.load(path, weights_only=True)["state_dict"]
    assert {key.split(".")[0] for key in state} == trainable
    # The weights and at most two optimiser moments of each; nothing else of any size.
    assert path.stat().st_size < 3 * sum(tensor.nbytes for tensor in state.values()) + 100_000


@pytest.mark.parametrize(
    ("name", "overrides", "cause"),
    [
        ("bridge", {"model__head_widht": 3}, "no setting `model.head_widht`"),
        ("bridge", {"model__homography__strenght": 1}, "no setting `model.homography.strenght`"),
        ("bridge", {"model__loss__rgb": "high"}, "`model.loss.rgb` does not fit: Expected a float"),
        ("bridge", {"model__runtime__wan_dtype": "fp16"}, "choice from ['auto', 'bfloat16', 'float32']"),
        ("bridge", {"config": "configs/bridge/mnii.yaml"}, "such as configs/bridge/mini.yaml"),
        ("bridge", {"ckpt_path": shipped("configs")}, "configs is not a file"),
        ("bridge", {"ckpt_path": shipped("configs/bridge/mini.yaml")}, "is no checkpoint"),
        ("bridge", {"model__export_dir": shipped("configs/bridge/mini.yaml/out")}, "cannot be written"),
        ("bridge", {"model__decoder": "nowhere"}, "nowhere has no c2r.json"),
        ("bridge", {"data__looks": "[flat-coarse]"}, "match them"),
        ("bridge", {"data__size": [44, 32]}, "multiples of 8"),
        ("bridge", {"model__homography__strength": 4}, "strength 4"),
        ("decoder", {"model__encoder__blocks": [9]}, "blocks 0 to 3"),
        ("decoder", {"trainer__max_steps": -1}, "max_steps"),
        ("bridge", {"trainer__precision": "16-true"}, "overflows in fp16"),
        ("bridge", {"trainer__precision": "bf16-true"}, "stay in fp32"),
        ("bridge", {"trainer__strategy": "fsdp"}, "strateg"),
        ("bridge", {"trainer__strategy": "ddp_spawn"}, "not supported"),
        ("bridge", {"trainer__strategy": "ddp", "trainer__num_nodes": 2}, "torchrun"),
        ("bridge", {"data__global_batch_size": 5}, "make it 4 or 6"),
        ("bridge", {"data__global_batch_size": 4, "trainer__accumulate_grad_batches": 3}, "accumulate_grad_batches"),
        ("adapter", {"data__num_frames": 4}, "4k + 1"),
        ("adapter", {"data__path": "nowhere"}, "nowhere has no index.json"),
        ("adapter", {"model__prior": "/nowhere/at/all"}, "Cannot load /nowhere"),
        ("adapter", {"ckpt_path": "nowhere.ckpt"}, "nowhere.ckpt"),
    ],
)
def test_mistakes_give_one_line(trained, tmp_path, refused, name, overrides, cause):
    assert cause in refused(*tiny.command("fit", name, trained, tmp_path, **overrides))


def test_an_export_is_never_overwritten(trained, tmp_path, refused):
    arguments = tiny.command("fit", "decoder", trained, tmp_path, model__export_dir=trained / "decoder")
    assert "already exists" in refused(*arguments)


def test_a_finished_checkpoint_is_exported_again(trained, tmp_path):
    assert main(tiny.command("fit", "decoder", trained, tmp_path, ckpt_path=checkpoint(trained, "decoder"))) == 0
    assert (tmp_path / "export/weights.safetensors").read_bytes() == (
        trained / "decoder/weights.safetensors"
    ).read_bytes()


def test_a_checkpoint_that_would_build_an_object_is_not_loaded(trained, tmp_path, refused):
    torch.save(torch.load(checkpoint(trained, "decoder")) | {"extra": Fraction(1, 3)}, tmp_path / "other.ckpt")
    arguments = tiny.command("fit", "decoder", trained, tmp_path, ckpt_path=tmp_path / "other.ckpt")
    assert "more than weights" in refused(*arguments)


def test_a_checkpoint_sets_no_setting_and_imports_nothing(trained, tmp_path):
    planted = {"hyper_parameters": {"_class_path": "this.Zen", "width": 3}}
    torch.save(torch.load(checkpoint(trained, "decoder")) | planted, tmp_path / "other.ckpt")
    assert main(tiny.command("validate", "decoder", trained, tmp_path, ckpt_path=tmp_path / "other.ckpt")) == 0
    assert "this" not in sys.modules


def test_scoring_needs_a_checkpoint_that_fits(trained, tmp_path, refused):
    assert "--ckpt_path" in refused(*tiny.command("validate", "adapter", trained, tmp_path))
    wrong = tiny.command("validate", "adapter", trained, tmp_path, ckpt_path=checkpoint(trained, "bridge"))
    assert "does not fit" in refused(*wrong)


def test_a_limit_keeps_its_type_whichever_way_round_typing_cached_the_hint(monkeypatch):
    hints = inspect.unwrap(Trainer.__init__).__annotations__
    for split in ("train", "val", "test"):
        monkeypatch.setitem(hints, f"limit_{split}_batches", float | int | None)
    limits = ["--trainer.limit_train_batches=0.5", "--trainer.limit_val_batches=1", "--trainer.limit_test_batches=1.0"]
    trainer = read_settings([f"--config={shipped('configs/bridge/mini.yaml')}", *limits])["trainer"]
    assert [repr(trainer[f"limit_{split}_batches"]) for split in ("train", "val", "test")] == ["0.5", "1", "1.0"]
