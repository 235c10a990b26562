"""Choose the device and the arithmetic from the hardware."""

import os
import re
import shutil
from functools import cache
from pathlib import Path

import torch

from c2r.console import say
from c2r.errors import UserError, one_line

_REINSTALL = "install a build for it from pytorch.org"


@cache
def best_device(requested: str | torch.device | None = None) -> torch.device:
    """Return the requested device or, by default, a usable CUDA GPU or else the CPU. Name it once, on stderr."""
    fallback = "cuda" if requested is None and torch.cuda.is_available() and not _missing_kernels() else "cpu"
    device = torch.device(requested or fallback)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise UserError(f"Cannot use {device}: {_why_no_gpu() or 'this machine has no GPU; choose cpu'}.")
    name = f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else ""
    reason = _why_no_gpu() if requested is None and device.type == "cpu" else None
    if os.environ.get("LOCAL_RANK", "0") == "0":
        say(f"Device: {device}{name}." + (f" This machine's GPU is not used: {reason}." if reason else ""))
    return device


def _has_nvidia_gpu() -> bool:
    """Look for the driver's device files or, where there are none (Windows, WSL), for its tool."""
    return any(Path("/dev").glob("nvidia[0-9]*")) or bool(shutil.which("nvidia-smi"))


def _missing_kernels() -> str | None:
    """Name the GPU's architecture if torch has no code for it. `torch.cuda.is_available` is true even then."""
    gpu = torch.cuda.get_device_capability()
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))  # none under ROCm
    # A binary (sm) runs on later GPUs of its major version, and PTX (compute) on every later GPU.
    fits = [(int(a), int(b)) <= gpu and (kind == "compute" or int(a) == gpu[0]) for kind, a, b in targets]
    return f"sm_{gpu[0]}{gpu[1]}" if targets and not any(fits) else None


def _why_no_gpu() -> str | None:
    """Give the cause and the fix, or None if the machine seems to have no GPU."""
    if torch.cuda.is_available():
        return f"torch {torch.__version__} has no kernels for {_missing_kernels()}; {_REINSTALL}"
    if torch.backends.mps.is_available():
        return "c2r does not run on Apple's GPUs"
    if not _has_nvidia_gpu():
        return f"it is AMD's, which torch {torch.__version__} cannot use" if Path("/dev/kfd").exists() else None
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA; {_REINSTALL}"
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) in ("", "-1"):
        return f"CUDA_VISIBLE_DEVICES is '{visible}', which hides it; unset that"
    try:
        torch.cuda.init()
    except RuntimeError as error:  # says, for one, that the driver is too old
        setting = "" if visible is None else f"CUDA_VISIBLE_DEVICES ('{visible}') and "
        return f"check {setting}that its driver supports CUDA {torch.version.cuda} ({one_line(error, 120)})"
    return "torch cannot start CUDA; check its driver"


def has_fast_bf16(device: torch.device) -> bool:
    """Tell whether the device has bf16 instructions. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def frozen_dtype(device: torch.device) -> torch.dtype:
    """Choose the type of a prior's weights: bf16 on a GPU that has it, and fp32 elsewhere."""
    return torch.bfloat16 if device.type == "cuda" and has_fast_bf16(device) else torch.float32


def device_precision(device: torch.device) -> torch.autocast:
    """Compute in bf16 where it is fast and in fp32 elsewhere, whatever autocast the caller has on."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bf16(device))


def full_precision(device: torch.device) -> torch.autocast:
    """Compute in the weights' own type, whatever autocast the caller has on."""
    return torch.autocast(device.type, enabled=False)


def free_memory(device: torch.device) -> float:
    """Return the bytes that this process could still take. Main memory is not budgeted."""
    if device.type != "cuda":
        return float("inf")
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
