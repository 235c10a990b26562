import re
import sys
from importlib.util import find_spec

from c2r.cli import startup
from c2r.media.writer import write_video
from tests import processes, tiny

UNUSED = (
    *("gradio", "kornia", "lightning", "lpips", "openai", "tensorboard", "torchmetrics", "webdataset"),
    *("scipy.integrate", "scipy.linalg", "scipy.optimize", "scipy.stats", "c2r.training", "c2r.metrics"),
)


def test_generate_leaves_unused_packages_unimported_and_its_output_is_flushed(stills_model, tmp_path):
    write_video(source := tmp_path / "in.mp4", tiny.panning_video(0, 2), 16)
    command = ["generate", source, "--model", stills_model, "--prompt", "a room", "--output", tmp_path / "out.mp4"]
    status, output = processes.finish(processes.start("-X", "importtime", "-m", "c2r", *command, PYTHONUNBUFFERED=""))
    assert status == 0 and f"{tmp_path / 'out.mp4'}\n" in output, output[-2000:]
    imported = re.findall(r"^import time:.*\| +(\S+)$", output, re.MULTILINE)
    assert "c2r.generation.pipeline" in imported
    assert [package for package in UNUSED if any(name.startswith(f"{package}.") for name in imported)] == []


def test_a_deferred_or_hidden_package_can_still_be_used(tmp_path, monkeypatch):
    (tmp_path / "slow_package").mkdir()
    (tmp_path / "slow_package/__init__.py").write_text("ANSWER = 42")
    (tmp_path / "slow_package/part.py").write_text("from slow_package import ANSWER")
    monkeypatch.syspath_prepend(tmp_path)
    with startup._hidden("slow_package"):
        assert not find_spec("slow_package")
    assert find_spec("slow_package")

    monkeypatch.setitem(sys.modules, "slow_package", startup._Deferred("slow_package"))
    import slow_package

    assert isinstance(sys.modules["slow_package"], startup._Deferred)
    from slow_package.part import ANSWER

    assert slow_package.ANSWER == ANSWER == 42
