"""One random homography for both halves of a pair."""

import math
from dataclasses import dataclass

import torch
from kornia.geometry.transform import get_perspective_transform, warp_perspective
from torch import Tensor

from c2r.data.seeds import derive_seed, generator_for
from c2r.errors import UserError

SECOND_VIEW = 0.3
"""The strength of the move between two views. It shifts the picture by about half a DINO cell."""


@dataclass(frozen=True)
class Homography:
    """Bounds at strength 1, each multiplied by `strength`.

    The paper gives the rotation and, at strength 2, a retained area of 0.5 to 1. The rest are our choice.

    Args:
        strength: 0 switches the warp off; the paper compares 0.5, 1 and 2, and chooses 2.
        crop: The largest share of the area that is cut away.
        translation: The largest shift, as a share of the width and height.
        rotation: The largest turn, in degrees.
        shear: The largest shear, in degrees.
        perspective: The furthest a corner moves, as a share of the width and height.
    """

    strength: float = 2.0
    crop: float = 0.25
    translation: float = 0.03
    rotation: float = 3.55
    shear: float = 2.0
    perspective: float = 0.02

    def __post_init__(self) -> None:
        if self.strength < 0 or self.strength * self.crop >= 1:
            raise UserError(f"A homography of strength {self.strength} is impossible; use 0, 0.5, 1 or 2.")

    def __call__(self, real: Tensor, coarse: Tensor, seeds: list[int]) -> tuple[Tensor, Tensor, Tensor]:
        """Warp float images of shape (batch, 3, height, width).

        Returns:
            Both images, and a (batch, 1, height, width) mask that is 1 where a pixel lies inside its source.
        """
        if not self.strength:
            return real, coarse, torch.ones_like(real[:, :1])
        return _warp_pair(real, coarse, self.matrices(seeds, real.shape[-1], real.shape[-2]))

    def twice(self, real: Tensor, coarse: Tensor, seeds: list[int]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Warp as a call does, and follow that batch with a second view of each pair, as if a frame later.

        Returns:
            What a call does, twice as long, and the (batch, 3, 3) maps from the first views to the second.
        """
        size, others = (real.shape[-1], real.shape[-2]), [derive_seed(seed, "second view") for seed in seeds]
        first, moves = self.matrices(seeds, *size), Homography(SECOND_VIEW).matrices(others, *size)
        matrices = torch.cat([first, (moves.double() @ first.double()).float()])
        return *_warp_pair(real.repeat(2, 1, 1, 1), coarse.repeat(2, 1, 1, 1), matrices), moves

    def matrices(self, seeds: list[int], width: int, height: int) -> Tensor:
        """Draw one (3, 3) map from source pixels to output pixels for each seed."""
        half = torch.tensor([width - 1, height - 1], dtype=torch.float64) / 2
        corners = torch.tensor([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * half
        views = torch.stack([self._view(corners, half, generator_for(seed, "homography")) for seed in seeds])
        return get_perspective_transform(views + half, (corners + half).expand_as(views)).float()

    def _view(self, corners: Tensor, half: Tensor, generator: torch.Generator) -> Tensor:
        """Draw the (4, 2) corners of the region to show, relative to the image's centre."""

        def signed(*shape: int) -> Tensor:
            return torch.rand(shape, generator=generator, dtype=torch.float64) * 2 - 1

        scale = math.sqrt(1 - self.strength * self.crop * abs(signed().item()))
        turn = math.radians(self.strength * self.rotation * signed().item())
        slant = math.tan(math.radians(self.strength * self.shear * signed().item()))
        rotate = corners.new_tensor([[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]])
        shear = corners.new_tensor([[1, 0], [slant, 1]])
        bent = corners + signed(4, 2) * 2 * half * self.strength * self.perspective
        centre = half * (signed(2) * (1 - scale) + signed(2) * 2 * self.strength * self.translation)
        return scale * bent @ shear @ rotate + centre


def warp(images: Tensor, inside: Tensor, matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Move images by these maps. Return them, and a mask that is 1 where a pixel came from within the mask `inside`."""
    shape, matrices = (images.shape[-2], images.shape[-1]), matrices.to(images.device)
    with torch.autocast(images.device.type, enabled=False):  # bf16 coordinates are off by whole pixels
        # Bilinear weights would blur the hard edges that the bridge is there to learn.
        moved = warp_perspective(images, matrices, shape, "bicubic", "border")
        return moved, (warp_perspective(inside, matrices, shape) > 0.999).to(images.dtype)


def _warp_pair(real: Tensor, coarse: Tensor, matrices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    both, inside = warp(torch.cat([real, coarse], 1), torch.ones_like(real[:, :1]), matrices)
    real, coarse = both.clamp(0, 1).chunk(2, dim=1)
    return real, coarse, inside
