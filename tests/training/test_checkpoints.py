"""When `fit` resumes by itself, and what a checkpoint must hold."""

import json
import shutil
import signal
import zipfile

import pytest
import torch
from lightning import Trainer

from c2r.cli.main import main
from c2r.data.seeds import derive_seed
from c2r.data.shards import read_index
from c2r.errors import UserError
from c2r.files import claimed
from c2r.mini.muon import MuonAdamW
from c2r.training.base import Trainable
from c2r.training.decoder import DecoderRecipe
from c2r.training.launch.launcher import launch
from tests import processes, tiny


def fit(root, output, name="bridge", **overrides):
    """Return the steps that this run trained."""
    version = len(list(output.glob("logs/*/version_*")))
    shutil.rmtree(output / "export", ignore_errors=True)
    assert main([*tiny.command("fit", name, root, output, **overrides), processes.callback("Record")]) == 0
    return list(processes.seen(output / "logs", version))


def finished(root, output, name):
    """Copy the logs of the fixture's run of four steps, and return its checkpoint."""
    return shutil.copytree(root / "runs/logs" / name, output / "logs" / name) / "version_0/last.ckpt"


class Subclass(DecoderRecipe):
    """A user's own recipe."""


def test_a_run_resumes_with_other_paths_and_runtime_and_goes_on_if_longer(trained, tmp_path):
    finished(trained, tmp_path, "bridge")
    moved = {"data__path": shutil.copytree(trained / "pairs", tmp_path / "moved"), "data__global_batch_size": 2}
    assert fit(trained, tmp_path, model__runtime__activation_checkpointing=True, trainer__max_steps=5, **moved) == [4]


@pytest.mark.parametrize(
    ("name", "change", "difference"),
    [
        (
            "decoder",
            {"model__optimization__weight_decay": 0.5},
            "`model.optimization.weight_decay` (0.0 then, 0.5 now)",
        ),
        ("decoder", {"model": f"{__name__}.Subclass"}, "`model.class_path`"),
        ("decoder", {"trainer__max_steps": 3}, "`trainer.max_steps` (4 then, 3 now)"),
        ("decoder", {"trainer__accumulate_grad_batches": 2}, "`global batch` (2 then, 4 now)"),
        ("decoder", {"trainer__gradient_clip_val": 1}, "`trainer.gradient_clip_val`"),
        ("adapter", {"model__augmentation__colour": 0.7}, "`model.augmentation` (null then, set now)"),
        ("adapter", {"model__prior": "{root}/wan"}, "`frozen weights`"),
    ],
)
def test_any_other_difference_stops_with_both_ways_forward(trained, tmp_path, refused, name, change, difference):
    checkpoint = finished(trained, tmp_path, name)
    change = {key: str(value).format(root=trained) for key, value in change.items()}
    line = refused(*tiny.command("fit", name, trained, tmp_path, **change))
    assert difference in line and "--checkpoint.resume false" in line and line.endswith(f"--ckpt_path {checkpoint}")
    assert not (tmp_path / "export").exists()


def test_a_finished_checkpoint_is_not_exported_as_if_trained_on_new_data(trained, tmp_path, refused):
    checkpoint = finished(trained, tmp_path, "decoder")
    new = {"data__path": tiny.repack(trained / "pairs", tmp_path / "repacked", 4)}
    line = refused(*tiny.command("fit", "decoder", trained, tmp_path, ckpt_path=checkpoint, **new))
    assert "`training shards`, but has no step left" in line and not (tmp_path / "export").exists()
    assert fit(trained, tmp_path, "decoder", checkpoint__resume=False, **new) == [0, 1, 2, 3]


def test_nor_as_if_trained_with_a_new_callback(trained, tmp_path, refused):
    finished(trained, tmp_path, "decoder")
    assert "Record" in refused(*tiny.command("fit", "decoder", trained, tmp_path), processes.callback("Record"))


def test_a_run_extended_by_ckpt_path_keeps_its_progress_and_takes_the_new_settings(trained, tmp_path, monkeypatch):
    longer = {"ckpt_path": finished(trained, tmp_path, "decoder"), "trainer__max_steps": 8}
    longer |= {"model__optimization": '{"weight_decay": 0.5, "muon_rate": null}'}
    losses = DecoderRecipe.losses

    def stop(self, batch):
        assert self.trainer.optimizers[0].param_groups[0]["weight_decay"] == 0.5
        if self.global_step == 7:
            raise InterruptedError
        return losses(self, batch)

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(DecoderRecipe, "losses", stop)
        launch(tiny.command("fit", "decoder", trained, tmp_path, **longer))
    assert fit(trained, tmp_path, "decoder", **longer) == [6, 7]


def test_a_setting_that_a_checkpoint_predates_counts_only_off_its_default(trained, tmp_path, refused):
    path = finished(trained, tmp_path, "decoder")
    checkpoint = torch.load(path)
    del checkpoint["c2r"]["settings"]["model.optimization.num_muon_iterations"]
    torch.save(checkpoint, path)
    assert "unset then" in refused(
        *tiny.command("fit", "decoder", trained, tmp_path, model__optimization__num_muon_iterations=2)
    )
    assert main(tiny.command("fit", "decoder", trained, tmp_path)) == 0


def test_a_run_of_format_2_resumes_by_its_hashes(trained, tmp_path, refused):
    path = finished(trained, tmp_path, "decoder")
    checkpoint = torch.load(path)
    job = {name: json.loads(text) for name, text in checkpoint["c2r"]["settings"].items() if "." in name}
    job = {name: value for name, value in job.items() if not name.startswith(("trainer.", "model.class_path"))}
    job |= {"data.class_path": "c2r.data.pairs.PairDataModule", "data.batch_size": 2, "trainer.max_steps": 4}
    job |= {name: json.loads(checkpoint["c2r"]["settings"][name]) for name in ("frozen weights", "seed_everything")}
    job["shards"] = [shard["sha256"] for shard in read_index(trained / "pairs", "pairs")["shards"]]
    hashes = {name: f"{derive_seed(json.dumps(value)):016x}" for name, value in job.items()}
    torch.save(checkpoint | {"c2r": {"format_version": 2, "module": "DecoderRecipe", "job": hashes}}, path)
    assert "`global batch`" in refused(*tiny.command("fit", "decoder", trained, tmp_path, data__batch_size=1))
    assert fit(trained, tmp_path, "decoder", trainer__max_steps=5) == [4]


def test_a_checkpoint_with_a_wrong_checksum_is_loaded_by_no_route(trained, tmp_path, refused):
    path = finished(trained, tmp_path, "decoder")
    run = launch(tiny.command("validate", "decoder", trained, tmp_path, ckpt_path="last"))
    with zipfile.ZipFile(path) as archive, path.open("r+b") as file:
        tensors = [member for member in archive.infolist() if "/data/" in member.filename]
        file.seek(max(tensors, key=lambda member: member.file_size).header_offset + 256)
        file.write(b"damage")
    for verb, options in [("fit", {}), ("fit", {"ckpt_path": path}), ("predict", {"ckpt_path": "last"})]:
        assert f"{path} is damaged" in refused(*tiny.command(verb, "decoder", trained, tmp_path, **options))
    with pytest.raises(UserError, match="is damaged"):
        Trainer(logger=False).validate(run.model, datamodule=run.datamodule, ckpt_path=path)
    with pytest.raises(UserError, match="is damaged"):
        DecoderRecipe.load_from_checkpoint(path)


def test_weights_that_are_not_finite_replace_no_checkpoint(trained, tmp_path, refused, monkeypatch):
    def overflow(self, closure, step=MuonAdamW.step):
        step(self, closure)
        if self.state[weight := self.param_groups[1]["params"][0]]["step"] == 3:
            weight.data.fill_(torch.inf)

    monkeypatch.setattr(MuonAdamW, "step", overflow)
    assert "is not finite" in refused(*tiny.command("fit", "decoder", trained, tmp_path, trainer__max_steps=3))
    assert torch.load(next(tmp_path.rglob("last.ckpt")))["global_step"] == 2 and not (tmp_path / "export").exists()


@pytest.mark.parametrize(("held", "setting"), [("logs/decoder/runs", "default_root_dir"), ("export", "export_dir")])
def test_a_second_run_on_the_same_logs_or_export_stops(trained, tmp_path, refused, held, setting):
    with claimed(tmp_path / held):
        line = refused(*tiny.command("fit", "decoder", trained, tmp_path))
    assert "Another run" in line and setting in line and not list(tmp_path.rglob("version_*"))


def test_what_a_killed_run_left_is_cleared(trained, tmp_path):
    (finished(trained, tmp_path, "decoder").parent / ".partial-0123/last.ckpt").mkdir(parents=True)
    assert main(tiny.command("fit", "decoder", trained, tmp_path)) == 0
    assert not list(tmp_path.rglob(".partial*"))


def test_a_failed_write_leaves_the_checkpoint_before_it(trained, tmp_path, monkeypatch, refused):
    save = torch.save

    def fill_the_disk(checkpoint, file):
        if checkpoint["global_step"] == 3:
            file.write(b"half")
            raise OSError("No space left on device")
        save(checkpoint, file)

    monkeypatch.setattr(torch, "save", fill_the_disk)
    assert "No space" in refused(*tiny.command("fit", "bridge", trained, tmp_path, checkpoint__every_seconds=0))
    assert not list(tmp_path.rglob(".partial*"))
    monkeypatch.undo()
    assert fit(trained, tmp_path) == [2, 3]


def test_a_checkpoint_that_lacks_one_adapter_weight_is_refused(trained, tmp_path, refused):
    checkpoint = torch.load(trained / "runs/logs/adapter/version_0/last.ckpt")
    del checkpoint["state_dict"]["adapters.1.fusion.out.bias"]
    torch.save(checkpoint, tmp_path / "last.ckpt")
    arguments = tiny.command("fit", "adapter", trained, tmp_path, ckpt_path=tmp_path / "last.ckpt")
    assert "adapters.1.fusion.out.bias" in refused(*arguments)


def test_ctrl_c_outside_a_training_step_says_so(trained, tmp_path, monkeypatch, capsys):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    handler = signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(Trainable, "setup", interrupt)
    try:
        assert main(tiny.command("fit", "decoder", trained, tmp_path)) == 130
    finally:
        signal.signal(signal.SIGINT, handler)  # Lightning leaves it ignored
    assert capsys.readouterr().err.endswith("c2r: interrupted\n")
