"""configs/cluster/train.sbatch, with an `srun` that only notes how it was called."""

import os
import subprocess

from c2r.files import shipped


def steps(folder, **slurm):
    (folder / "srun").write_text('#!/bin/sh\necho "offline=$HF_HUB_OFFLINE $*"\n')
    (folder / "srun").chmod(0o755)
    slurm |= {"JOB_ID": "9", "JOB_NUM_NODES": "3", "NTASKS_PER_NODE": "8", "CPUS_PER_TASK": "6"}
    variables = {f"SLURM_{key}": value for key, value in slurm.items()} | {"PATH": f"{folder}:{os.environ['PATH']}"}
    command = ["bash", shipped("configs/cluster/train.sbatch"), "--checkpoint.resume", "false"]
    return subprocess.check_output(command, env=variables, text=True).splitlines()


def test_each_step_has_its_cores_and_downloads_nothing(tmp_path):
    check, fit = steps(tmp_path)
    assert "c2r check" in check and "c2r fit" in fit
    assert all(step.startswith("offline=1 ") and "--cpus-per-task=6" in step for step in (check, fit))


def test_a_requeued_job_never_starts_afresh(tmp_path):
    [fit] = steps(tmp_path, RESTART_COUNT="1")
    assert fit.endswith("--checkpoint.resume true")
