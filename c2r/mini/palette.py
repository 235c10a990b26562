"""Snap a decoded image to the few colours that its look is painted in.

A small bridge cannot place hard colour steps, so it outputs gradients, which keep the real image's shading.
Adapters trained on those would rely on a cue that no actual coarse video has.
"""

import cv2
import torch
from torch import Tensor

from c2r.runtime.precision import full_precision

NUM_FITTED_PIXELS = 50_000
_PIXELS_PER_PASS = 8192
_OPPONENT = torch.tensor([[0.3, 1.5, -0.75], [0.6, -1.5, -0.75], [0.1, 0.0, 1.5]])
"""RGB to lightness and two colour differences, which weigh more: otherwise a mid grey would snap to green."""


def fit_palette(images: Tensor, num_colours: int) -> Tensor:
    """Choose (num_colours, 3) colours for uint8 (batch, 3, height, width), by k-means."""
    pixels = images.movedim(1, -1).flatten(0, -2)
    chosen = torch.randint(len(pixels), (NUM_FITTED_PIXELS,), generator=torch.Generator().manual_seed(0))
    cv2.setRNGSeed(0)
    stop = (cv2.TERM_CRITERIA_MAX_ITER | cv2.TERM_CRITERIA_EPS, 20, 0.5)
    points = (pixels[chosen].float() @ _OPPONENT).numpy()
    centres = cv2.kmeans(points, num_colours, None, stop, 1, cv2.KMEANS_PP_CENTERS)[2]
    return (torch.from_numpy(centres) @ _OPPONENT.inverse()).round().clamp(0, 255).to(torch.uint8)


def snap(images: Tensor, palette: Tensor) -> Tensor:
    """Replace each pixel of uint8 (batch, 3, height, width) by its nearest colour."""
    pixels, axes = images.movedim(1, -1), _OPPONENT.to(images.device)
    with full_precision(images.device):
        colours = palette.float() @ axes
        nearest = [
            torch.addmm(colours.square().sum(1), part.float(), axes @ colours.T, alpha=-2).min(1).indices
            for part in pixels.flatten(0, -2).split(_PIXELS_PER_PASS)
        ]
    return palette[torch.cat(nearest)].view(pixels.shape).movedim(-1, 1)
