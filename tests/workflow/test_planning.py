import os
import re
import signal
import socket
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c2r.cli.main import main
from c2r.errors import UserError
from c2r.media.frames import encode_png
from c2r.workflow import estimates, processes, training_run
from c2r.workflow.downloads import Downloads, Pretrained
from c2r.workflow.footage import DataRecipe, Survey, clips_by_scene, hold_out
from c2r.workflow.scales import Hardware, HeldOut, largest_scale, load_scale
from c2r.workflow.training_run import TrainingRun
from tests import tiny


def test_a_dry_run_needs_no_gpu_and_no_network_and_writes_nothing(root, tmp_path, monkeypatch, capsys, no_estimates):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the network was used"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    assert main(["train", str(root / "footage"), "--scale", "Single-GPU", "--dry-run", "clips.num_frames=5"]) == 0
    out = capsys.readouterr().out
    assert re.search(r"dinov3-vitl16\S* +1.2 GB +DINOv3 License; gated", out) and "CC BY-NC 4.0" in out
    assert "Downloads: 32.4 GB" in out and "Qwen" not in out  # every video has a caption
    assert re.findall(r"(?m)^  (\w+(?: check)?)  ", out)[1:] == [
        *("pairs", "clips", "bridge check", "bridge", "cache", "adapter check", "adapter", "report")
    ]
    assert "Looks: clay, " in out and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("gpus", "gigabytes", "scale"),
    [(0, 0, "mini"), (1, 17.1, "mini"), (1, 23.6, "single-gpu"), (8, 42, "single-gpu"), (8, 85, "paper")],
)
def test_the_scale_follows_the_hardware(gpus, gigabytes, scale):
    assert largest_scale(Hardware(gpus, gigabytes)) == scale


def test_steps_follow_the_footage_within_bounds_and_several_gpus_get_a_process(root, tmp_path, monkeypatch):
    overrides = {"clips.num_frames": "5", "configs.adapter+": "configs/overlays/stills.yaml"}
    run = TrainingRun(root / "footage", tmp_path, load_scale("paper", overrides=overrides), {}, None)
    assert run.surveys["clips"].count("train") == 4 * 4 and run.resolved["adapter"]["model"]["init_args"]["stills"]
    for epochs, steps in {1: 1000, 4000: 4000 * 16 // 32, 10**6: 12_183}.items():
        run.scale.length["adapter"].epochs = epochs
        assert run.num_steps("adapter") == steps
    commands = []
    monkeypatch.setattr(training_run, "run_in_child", commands.append)
    run.stages()["adapter"][1]()
    assert commands[0][0] == "fit" and "--trainer.max_steps=12183" in commands[0]


def test_a_child_gets_the_stop_signal_and_decides_the_exit_status(monkeypatch):
    script = f"trap 'exit 138' USR1; sleep 0.1; kill -USR1 {os.getpid()}; while :; do sleep 0.01; done"
    popen, before = subprocess.Popen, signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(subprocess, "Popen", lambda _: popen(["sh", "-c", script]))
    with pytest.raises(SystemExit, match="138"):
        processes.run_in_child([])
    assert signal.getsignal(signal.SIGINT) == before


@given(st.dictionaries(st.text(max_size=3), st.integers(1, 50), min_size=1, max_size=40))
def test_most_clips_are_left_to_train_on(num_clips):
    splits, total = hold_out(num_clips, HeldOut()), sum(num_clips.values())
    assert not set(splits["test"]) & set(splits["val"])
    assert sum(num_clips[scene] for scenes in splits.values() for scene in scenes) <= total / 4
    assert bool(splits["test"]) == (min(num_clips.values()) <= total / 4)


def test_a_held_out_folder_of_frames_gives_no_training_pairs(tmp_path):
    for scene in range(5):
        (folder := tmp_path / f"footage/shot{scene}").mkdir(parents=True)
        for number, frame in enumerate(tiny.panning_video(scene, 5)):
            (folder / f"{number:04d}.png").write_bytes(encode_png(frame))
    paths, configs = {"input": str(tmp_path / "footage")}, load_scale("mini").config_files()
    held_out = hold_out(clips_by_scene(DataRecipe(configs["clips"], paths)), HeldOut())
    [scene], pairs = held_out["test"], Survey.of(DataRecipe(configs["pairs"], paths), held_out)
    assert pairs.splits["test"] == [f"{scene}/{number:04d}" for number in range(5)] and pairs.count("test") == 5


def test_gated_weights_stop_the_run_before_any_work(train, tmp_path, hub, refused):
    hub.is_gated = True
    names = ["decoder.model.encoder.name=me/encoder", "prior.model.text_encoder=me/text"]
    message = refused(*train(tmp_path / "run", *names))
    assert "me/encoder; it is gated" in message and "Also out of reach: me/text" in message
    assert not list(tmp_path.glob("run/*"))
    hub.is_gated, hub.files = False, {"config.json": b"{}"}
    Downloads([Pretrained("me/encoder")]).require_access()
    assert hub.sent == {"config.json": 0}


def test_a_full_disk_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(estimates, "free_gb", lambda _: 10)
    estimates.require_room([(tmp_path / "run", 6), (tmp_path / "cache", 4)])
    with pytest.raises(UserError, match=r"needs about 11\.0 GB"):
        estimates.require_room([(tmp_path / "run", 6), (tmp_path / "cache", 5)])


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--scale", "huge"], "no scale 'huge'"),
        (["lenght.bridge.epochs=2"], "no setting `lenght"),
        (["length.clips={epochs: 1, min_steps: 1}"], "sets `length.clips`"),
        (["configs.bridge=[]"], "no `configs.bridge`"),
        (["decoder.model.wdth=2"], "decoder: there is no setting `model.wdth`"),
        (["needs.gpus=99"], "needs 99 GPUs"),
        (["clips.num_frames=81"], "gives no clips to train on"),
        (["--from", "nowhere"], "nowhere has no c2r.json"),
    ],
)
def test_bad_options_are_refused_before_any_work(train, tmp_path, refused, no_estimates, more, cause):
    assert cause in refused(*train(tmp_path, *more)) and not list(tmp_path.iterdir())


def test_the_users_own_files_are_left_alone(train, root, tmp_path, refused):
    (tmp_path / "notes.txt").write_text("mine")
    assert "not a training run's folder" in refused(*train(tmp_path))
    assert "one inside the other" in refused(*train(root / "footage/run"))
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
