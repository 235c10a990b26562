"""Still images that a video is conditioned on: a reference, which gives its look, and keyframes, which it shows."""

from dataclasses import dataclass

import torch
from torch import Tensor

REFERENCE, ABSENT = -1, -2


@dataclass(frozen=True)
class Stills:
    """The same number of places for each video of a batch.

    Args:
        images: uint8 (batch, places, 3, height, width).
        frames: (batch, places). A keyframe's frame number, or `REFERENCE`, or `ABSENT` for a place that is empty.
    """

    images: Tensor
    frames: Tensor

    def latent_frames(self, frames_per_latent: int) -> Tensor:
        """Return the latent frame that each keyframe falls in. It is 0 for the other places."""
        return (self.frames.clamp(min=0) + frames_per_latent - 1) // frames_per_latent

    @classmethod
    def of(cls, videos: list[list[tuple[int, Tensor]]], num_places: int, blank: Tensor) -> "Stills":
        """Pack each video's first (frame, image) pairs. `blank` has an image's shape, type and device."""
        rows = [[*stills, *[(ABSENT, blank)] * num_places][:num_places] for stills in videos]
        images = torch.stack([torch.stack([image for _, image in row]) for row in rows])
        return cls(images, torch.tensor([[frame for frame, _ in row] for row in rows], device=blank.device))
