import pytest
import torch

from c2r.errors import UserError
from c2r.runtime import precision
from c2r.runtime.precision import best_device


@pytest.fixture
def machine(monkeypatch):
    """Pretend that there is an NVIDIA GPU, of which torch reports this."""

    def old_driver():
        raise RuntimeError("The NVIDIA driver on your system is too old")

    def pretend(is_built=True, is_available=False, capability=(9, 0), visible=None):
        monkeypatch.setattr(precision, "_has_nvidia_gpu", lambda: True)
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: is_built)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: is_available)
        monkeypatch.setattr(torch.cuda, "init", old_driver)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Made-up GPU")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_86", "sm_120", "compute_120"])
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    best_device.cache_clear()
    yield pretend
    best_device.cache_clear()


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({"is_built": False}, "built without CUDA"),
        ({}, "driver on your system is too old"),
        ({"visible": ""}, "CUDA_VISIBLE_DEVICES is ''"),
        ({"visible": "7"}, "CUDA_VISIBLE_DEVICES ('7')"),
        ({"is_available": True, "capability": (6, 1)}, "no kernels for sm_61"),
    ],
)
def test_a_gpu_that_is_not_used_is_explained_once(machine, capsys, state, reason):
    machine(**state)
    assert best_device().type == best_device().type == "cpu"
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("Device: cpu.") and reason in line


@pytest.mark.parametrize("capability", [(8, 9), (13, 0)])
def test_a_usable_gpu_is_named(machine, capsys, capability):
    machine(is_available=True, capability=capability)
    assert best_device().type == "cuda"
    assert capsys.readouterr().err == "Device: cuda (Made-up GPU).\n"


def test_a_gpu_that_was_asked_for_is_not_replaced(machine):
    machine(is_built=False)
    with pytest.raises(UserError, match="built without CUDA"):
        best_device("cuda")
