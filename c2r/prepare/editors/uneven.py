"""Filter looks that differ a little from one picture to the next, as an image editor's do."""

import dataclasses
from typing import cast

import cv2
import numpy as np
from jsonargparse.typing import ClosedUnitInterval

from c2r.data.seeds import derive_seed
from c2r.media.frames import Frame, displace, size_of
from c2r.prepare.editors.filters import FilterLook
from c2r.prepare.footage.excerpts import Excerpt
from c2r.prepare.looks.recipe import FilterPairRecipe

GAIN, TINT, DETAIL, DRIFT = 0.2, 0.06, 0.3, 0.02
"""Deviations at full unevenness. The first three are of logarithms; the last is a share of the shorter side."""


@dataclasses.dataclass(kw_only=True)
class UnevenPairRecipe(FilterPairRecipe):
    """Each twin has its own brightness, tint and level of detail, and its shapes drift from their places.

    Args:
        unevenness: Scales all four.
    """

    unevenness: ClosedUnitInterval = 0.5

    def available_looks(self) -> list[str]:
        return [name for name, look in self.catalogue.items() if isinstance(look, FilterLook)]

    def edit(self, still: Excerpt, look: str) -> Frame:
        frame = still.frames[0]
        rng = np.random.default_rng(derive_seed(self.seed, str(still), str(still.view), look))

        def varied(deviation: float, *shape: int) -> np.ndarray:
            return rng.normal(0, self.unevenness * deviation, shape).astype(np.float32)

        drift = cv2.resize(varied(DRIFT * min(size_of(frame)), 4, 4, 2), size_of(frame), interpolation=cv2.INTER_CUBIC)
        moved = displace(frame, np.asarray(drift))
        graded = np.rint(moved * np.exp(varied(GAIN) + varied(TINT, 3))).clip(0, 255).astype(np.uint8)
        even = cast(FilterLook, self.catalogue[look])
        return dataclasses.replace(even, detail=even.detail * float(np.exp(varied(DETAIL))))(graded)
