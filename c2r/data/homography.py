"""One random homography for both halves of a pair."""

import math
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
import torch
from kornia.geometry.transform import get_perspective_transform, warp_perspective
from torch import Tensor

from c2r.data.batches import Pairs, WarpedPairs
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

    def views(self, pair: Pairs, twice: bool = False) -> WarpedPairs:
        """Warp a batch of one pair, on the CPU. With `twice`, add a second view."""
        seed, (height, width) = int(pair.seed), pair.real.shape[2:]
        first = self.matrices([seed], width, height)[0] if self.strength else None
        views = _warp_pair(pair, first)
        if not twice:
            return views
        move = Homography(SECOND_VIEW).matrices([derive_seed(seed, "second view")], width, height)[0]
        second = _warp_pair(pair, move if first is None else move.double() @ first.double())
        return replace(views, next_view=second, move=move[None])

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
    """Move a batch, differentiably. Return it, and a mask that is 1 where a pixel came from within `inside`."""
    shape = (images.shape[-2], images.shape[-1])
    with torch.autocast(images.device.type, enabled=False):  # bf16 coordinates are off by whole pixels
        moved = warp_perspective(images, matrices, shape, "bicubic", "border")
        return moved, (warp_perspective(inside, matrices, shape) > 0.999).to(images.dtype)


def _warp_pair(pair: Pairs, matrix: Tensor | None) -> WarpedPairs:
    """On 8-bit pixels OpenCV takes a tenth of `warp`'s time, so a loader's worker can do it."""
    height, width = pair.real.shape[2:]
    if matrix is None:
        return pair.convert(WarpedPairs, inside=torch.ones(1, 1, height, width, dtype=torch.bool))
    moved = partial(cv2.warpPerspective, M=matrix.double().numpy(), dsize=(width, height))
    inside = torch.from_numpy(moved(np.full((height, width), 255, np.uint8)) == 255)
    # Bicubic, since bilinear weights would blur the hard edges that the bridge is there to learn.
    bicubic = partial(moved, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    real, coarse = (
        torch.from_numpy(bicubic(x[0].movedim(0, -1).numpy())).movedim(-1, 0) for x in (pair.real, pair.coarse)
    )
    return pair.convert(WarpedPairs, real=real[None], coarse=coarse[None], inside=inside[None, None])
