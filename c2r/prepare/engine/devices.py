"""Give each `--part I/N` process on a machine a GPU of its own."""

import torch

from c2r.runtime.precision import best_device


def use_device(part: tuple[int, int]) -> torch.device:
    """Return a part's device, and make it the one that `cuda` means in this thread."""
    device = best_device()
    if device.type == "cuda":
        device = torch.device("cuda", part[0] % torch.cuda.device_count())
        torch.cuda.set_device(device)
    return device
