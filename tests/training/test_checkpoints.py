"""When `fit` resumes by itself, and what a checkpoint must hold."""

import shutil
import signal

import torch

from c2r.cli.main import main
from c2r.training.base import Trainable
from tests import processes, tiny


def fit(root, output, **overrides):
    """Return the steps that this run trained."""
    version = len(list(output.glob("logs/*/version_*")))
    shutil.rmtree(output / "export", ignore_errors=True)
    assert main([*tiny.command("fit", "bridge", root, output, **overrides), processes.callback("Record")]) == 0
    return list(processes.seen(output / "logs", version))


def test_only_the_same_job_is_resumed(trained, tmp_path, capsys):
    assert fit(trained, tmp_path) == [0, 1, 2, 3]
    moved = {"data__path": shutil.copytree(trained / "pairs", tmp_path / "moved")}
    assert fit(trained, tmp_path, model__runtime__activation_checkpointing=True, **moved) == []
    assert fit(trained, tmp_path, checkpoint__resume=False) == [0, 1, 2, 3]

    other = {"model__export_dir": tmp_path / "decoder", "trainer__max_steps": 1}
    assert main(tiny.command("fit", "decoder", trained, tmp_path / "other", **other)) == 0
    changes = {
        "model.optimization.learning_rate": {"model__optimization__learning_rate": 0.1},
        "frozen weights": {"model__decoder": tmp_path / "decoder"},
        "shards": {"data__path": tiny.repack(trained / "pairs", tmp_path / "repacked", 4)},
    }
    for name, change in changes.items():
        assert fit(trained, tmp_path, **change) == [0, 1, 2, 3]
        assert f"differs in `{name}`" in capsys.readouterr().err
        shutil.rmtree(max(tmp_path.glob("logs/bridge/version_*")))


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
