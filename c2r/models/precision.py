"""Choose the device and the arithmetic from the hardware."""

import torch


def best_device() -> torch.device:
    """Return a CUDA GPU if there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_fast_bf16(device: torch.device) -> bool:
    """Tell whether the device has bf16 instructions. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def frozen_dtype(device: torch.device) -> torch.dtype:
    """Choose the type of Wan's weights: bf16 on a GPU that has it, and fp32 elsewhere."""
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
