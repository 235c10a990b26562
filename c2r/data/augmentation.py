"""Change a pseudo-control's colours and tones at random, so that adapters cannot take the appearance from it."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jsonargparse.typing import ClosedUnitInterval, NonNegativeFloat
from torch import Tensor

from c2r.data.seeds import generator_for

NUM_TONE_POINTS = 5
GAINS = (0.6, 1.2)
"""The range of the tone curve's overall gain."""
EDGE_GAIN = 2.5


@dataclass(frozen=True)
class ControlAugmentation:
    """One random colour change for a whole clip, with no change of geometry. A grey control stays grey.

    Args:
        colour: Each pixel's difference from grey goes through a random matrix whose entries have this deviation.
            At 0, colours stay as they are.
        tone: How far each of five points on the tone curve may move, where black to white is 1.
        sharpen: The share of clips whose edges are made steeper, since a bridge's are softer than a renderer's.
        desaturate: The share of clips that then turn grey. A flat-coloured control becomes clay in random greys.
    """

    colour: NonNegativeFloat = 0.7
    tone: ClosedUnitInterval = 0.25
    sharpen: ClosedUnitInterval = 0.8
    desaturate: ClosedUnitInterval = 0.0

    def __call__(self, coarse: Tensor, seed: int) -> Tensor:
        """Map one clip, uint8 (frames, 3, height, width), to another."""
        generator, pixels = generator_for(seed, "control augmentation"), coarse.float() / 255
        if torch.rand((), generator=generator) < self.sharpen:
            pixels = _steepened(pixels)
        grey = pixels.mean(1, keepdim=True)
        chroma = pixels - grey
        if self.colour:
            columns = (self.colour * torch.randn(3, 3, 1, 1, generator=generator)).to(pixels)
            chroma = (chroma[:, :, None] * columns).sum(1)
        if torch.rand((), generator=generator) < self.desaturate:
            chroma = chroma.mean(1, keepdim=True).expand_as(chroma)
        if self.tone:
            grey = self._tone_curve(generator).to(pixels)[(grey * 255).round().long()]
        return ((grey + chroma).clamp(0, 1) * 255).round().to(torch.uint8)

    def _tone_curve(self, generator: torch.Generator) -> Tensor:
        """Sample a lookup table for the 256 grey levels."""
        points = torch.linspace(0, 1, NUM_TONE_POINTS) * torch.empty(()).uniform_(*GAINS, generator=generator)
        points += torch.empty(NUM_TONE_POINTS).uniform_(-self.tone, self.tone, generator=generator)
        return F.interpolate(points[None, None], 256, mode="linear", align_corners=True).flatten()


def _steepened(pixels: Tensor) -> Tensor:
    """Push each value towards the nearer extreme of its neighbourhood. Unlike unsharp masking, this leaves no halo."""
    high, low = F.max_pool2d(pixels, 3, 1, 1), -F.max_pool2d(-pixels, 3, 1, 1)
    return torch.lerp((high + low) / 2, pixels, EDGE_GAIN).clamp(low, high)
