"""PSNR and LPIPS of videos against the real ones."""

import torch
from torchmetrics.functional.image import peak_signal_noise_ratio

from c2r.evaluation.reports.tables import Column
from c2r.media.frames import Frames
from c2r.metrics.perceptual import Perceptual
from c2r.runtime.tensors import to_tensor, to_unit

LPIPS_STRIDE = 7
"""LPIPS is taken on every seventh frame. Seven is prime to four, so it meets every place in a latent frame."""
MAX_PSNR = 100.0
"""What identical videos score, since an infinity has no mean and no place in JSON."""
FIDELITY_COLUMNS = [Column("psnr", "PSNR ↑", 2), Column("lpips", "LPIPS ↓")]


def psnr(video: Frames, real: Frames) -> float:
    """In dB, over all the frames."""
    first, second = (to_unit(to_tensor(frames, torch.device("cpu"))) for frames in (video, real))
    return min(MAX_PSNR, peak_signal_noise_ratio(first, second, data_range=1.0).item())


@torch.no_grad()
def fidelity(video: Frames, real: Frames, perceptual: Perceptual) -> dict[str, float]:
    """Return one clip's `psnr` and its mean `lpips`."""
    device = next(perceptual.parameters()).device
    first, second = (to_unit(to_tensor(frames, device)) for frames in (video, real))
    return {
        "psnr": psnr(video, real),
        "lpips": perceptual(first[::LPIPS_STRIDE], second[::LPIPS_STRIDE]).mean().item(),
    }
