"""The paper's configs on real processes, with gloo on the CPU, against one process. The adapters take stills."""

import functools
import shutil
import signal

import pytest
import torch
from safetensors.torch import load_file

from c2r.cli.main import main
from c2r.evaluation.reports.curves import read_curves
from tests import processes, tiny

NUM_STEPS = 5  # of 4 samples, so the 12 clips or 15 pairs run into a second epoch
RECORD = processes.callback("Record")
LEAN = "lean-bridge"
"""The bridge without LPIPS and recomputation, which are two thirds of its time, for tests of stopping and resuming."""


def job(name, root, output, layout=None, devices=1, **overrides):
    options = {
        "trainer__accelerator": "cpu",
        "trainer__devices": devices,
        "trainer__precision": "32-true",  # Wan's weights stay in bf16, with fp32 tensors among them
        "trainer__max_steps": NUM_STEPS,
        "trainer__val_check_interval": 3,
        "data__batch_size": 1,
        "checkpoint__every_seconds": 0,
    }
    if name == LEAN:
        name, options = "bridge", options | {"model__loss__lpips": 0, "model__runtime__activation_checkpointing": False}
    overlays = [f"cluster/{layout}"] * bool(layout) + ["overlays/stills"] * (name == "adapter")
    return [*tiny.command("fit", name, root, output, "paper", overlays, **options | overrides), RECORD]


def weights(output):
    return load_file(output / "export/weights.safetensors")


@pytest.fixture(scope="module")
def alone(paper, tmp_path_factory):
    """The folder of an unbroken run on one process."""

    @functools.cache
    def train(name):
        output = tmp_path_factory.mktemp(name)
        processes.fork(job(name, paper, output))
        # The last layers start at zero, so this is how far they have come: far beyond the tolerance.
        assert max(t.abs().max() for key, t in weights(output).items() if key.endswith("out.weight")) > 1e-4
        assert name != "adapter" or all(t.any() for key, t in weights(output).items() if ".stills." in key)
        return output

    return train


def assert_same_run(output, reference, tolerance=1e-5):
    torch.testing.assert_close(weights(output), weights(reference), rtol=0, atol=tolerance)
    versions = sorted(int(path.name.split("_")[1]) for path in output.glob("logs/*/version_*"))
    seen = {step: seeds for version in versions for step, seeds in processes.seen(output / "logs", version).items()}
    assert seen == processes.seen(reference / "logs", 0)
    ours, theirs = (read_curves(next((folder / "logs").iterdir())) for folder in (output, reference))
    assert ours["train/loss"] == pytest.approx(theirs["train/loss"], rel=1e-3)
    assert list(ours["val/loss"]) == list(theirs["val/loss"])


@pytest.mark.parametrize("layout", ["ddp", "fsdp"])
@pytest.mark.parametrize("name", ["bridge", "adapter"])
def test_two_processes_end_with_the_weights_of_one(paper, alone, tmp_path, name, layout):
    """The shards are one tar, which is fewer than the ranks. For one case, Lightning starts the second process."""
    watch = [processes.callback("ExpectShards")] if layout == "fsdp" else []
    arguments = [*job(name, paper, tmp_path, layout, 2), *watch]
    output = processes.run(arguments) if (name, layout) == ("bridge", "fsdp") else processes.fork(arguments, 2)
    assert_same_run(tmp_path, alone(name))
    assert "Warning" not in output
    if name == "bridge":
        bundled = (folder / "export/decoder/weights.safetensors" for folder in (tmp_path, alone(name)))
        assert len({path.read_bytes() for path in bundled}) == 1


@pytest.mark.slow
def test_two_nodes_under_torchrun_end_with_the_weights_of_one(paper, alone, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1", "--master-addr=127.0.0.1"]
    torchrun.append(f"--master-port={processes.free_port()}")
    arguments = job("adapter", paper, tmp_path, "fsdp", trainer__num_nodes=2)
    nodes = [processes.start(*torchrun, f"--node-rank={rank}", "-m", "c2r", *arguments) for rank in (0, 1)]
    for status, output in [processes.finish(node) for node in nodes]:
        assert status == 0, output
    assert_same_run(tmp_path, alone("adapter"))


def test_so_do_two_nodes_under_ddp(paper, alone, tmp_path):
    processes.fork(job(LEAN, paper, tmp_path, "ddp", trainer__num_nodes=2), 2, as_nodes=True)
    assert_same_run(tmp_path, alone(LEAN))


@pytest.mark.parametrize(
    ("devices", "workers"),
    [(1, 0), (2, 2), pytest.param(1, 2, marks=pytest.mark.slow), pytest.param(2, 0, marks=pytest.mark.slow)],
)
def test_a_killed_job_resumes_when_it_is_run_again(paper, alone, tmp_path, devices, workers):
    arguments = job("adapter", paper, tmp_path, "fsdp" if devices > 1 else None, devices, data__num_workers=workers)
    processes.fork([*arguments, processes.callback("Signal", name="SIGKILL", step=2)], devices, -signal.SIGKILL)
    assert not (tmp_path / "export").exists()
    assert "after step 2" in processes.fork(arguments, devices)
    assert min(processes.seen(tmp_path / "logs", 1)) == 2
    assert_same_run(tmp_path, alone("adapter"), tolerance=1e-5 if devices > 1 else 0)


@pytest.mark.parametrize(("name", "before", "after"), [("SIGUSR1", 2, 1), ("SIGTERM", 1, 2), ("SIGINT", 1, 1)])
def test_a_schedulers_signal_saves_and_stops_and_other_ranks_go_on(paper, alone, tmp_path, name, before, after):
    """The signal comes between two passes of a step, and the number of passes then changes."""
    first = job(LEAN, paper, tmp_path, "ddp", before, data__num_workers=1, checkpoint__every_seconds=9999)
    output = processes.fork(
        [*first, processes.callback("Signal", name=name, step=1)], before, 128 + signal.Signals[name]
    )
    assert f"Stopped by {name} after step 1" in output and "Traceback" not in output
    assert not (tmp_path / "export").exists()
    processes.fork(job(LEAN, paper, tmp_path, "ddp", after), after)
    assert min(processes.seen(tmp_path / "logs", 1)) == 1
    assert_same_run(tmp_path, alone(LEAN))


def test_a_second_ctrl_c_stops_at_once_with_one_line(paper, tmp_path):
    arguments = job(LEAN, paper, tmp_path, data__num_workers=1, checkpoint__every_seconds=9999)
    output = processes.fork([*arguments, processes.callback("Signal", name="SIGINT", step=1, twice=True)], status=130)
    assert output.endswith("c2r: interrupted\n") and "Traceback" not in output
    assert not list(tmp_path.rglob("last.ckpt"))


def test_ranks_stay_in_step_past_damaged_samples_and_uneven_shards(paper, tmp_path):
    clips = tiny.repack(paper / "clips", tmp_path / "clips", per_shard=5)  # 5, 5 and 2
    for number in (1, 7):
        tiny.damage(clips, "train", number)
    options = {"data__path": clips, "trainer__max_steps": 3, "trainer__limit_val_batches": 0}
    output = processes.fork(job("adapter", paper, tmp_path, "ddp", 2, **options), 2)
    assert all(f"train-00000{shard}.tar has a damaged sample" in output for shard in (0, 1))
    assert read_curves(tmp_path / "logs/adapter")["skipped/samples"][3] == output.count("Skipped: ") >= 2
    assert [len(set(seeds)) for seeds in processes.seen(tmp_path / "logs", 0).values()] == [4, 4, 4]


def test_one_pass_over_the_global_batch_equals_several(paper, alone, tmp_path):
    assert main(job("bridge", paper, tmp_path, data__batch_size=4)) == 0
    assert_same_run(tmp_path, alone("bridge"))


def test_a_run_goes_on_from_its_place_with_another_global_batch(paper, alone, tmp_path):
    checkpoint = shutil.copy(alone(LEAN) / "logs/bridge/version_0/last.ckpt", tmp_path)
    longer = {"trainer__max_steps": 7, "data__global_batch_size": 2, "ckpt_path": checkpoint}
    assert main(job(LEAN, paper, tmp_path / "on", **longer)) == 0
    assert main(job(LEAN, paper, tmp_path / "whole", trainer__max_steps=6)) == 0
    on = processes.seen(tmp_path / "on/logs", 0)
    assert sorted(on[5] + on[6]) == processes.seen(tmp_path / "whole/logs", 0)[5]
