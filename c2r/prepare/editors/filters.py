"""Four coarse looks made by image filters. They stand in for the paper's editor-made looks.

Each is a fixed function of one frame, and every length is a share of the frame's shorter side, so a look is
the same at any resolution and gives a true coarse twin for any video.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from jsonargparse.typing import ClosedUnitInterval, NonNegativeFloat, PositiveInt

from c2r.media.frames import Frame, Frames

INK = np.array([20, 16, 24], np.float32)


@dataclass(frozen=True)
class FilterLook:
    """Remove detail, paint what is left in a few flat colours, and perhaps ink its edges."""

    detail: ClosedUnitInterval
    """Shapes narrower than about this share of the shorter side disappear."""
    num_shades: PositiveInt
    """Levels of lightness."""
    chroma_step: PositiveInt
    """Spacing of the palette's colours, in CIELAB units."""
    saturation: NonNegativeFloat
    """Gain on chroma."""
    outline: ClosedUnitInterval = 0.0
    """Width of the ink line as a share of the shorter side; 0 draws none."""

    def __call__(self, frame: Frame) -> Frame:
        side = min(frame.shape[:2])
        window = median_window(self.detail * side)
        # Evening out texture first lets the median keep the outlines of objects.
        even = cv2.bilateralFilter(frame, min(window + 2, 15), sigmaColor=60, sigmaSpace=window)
        lab = cv2.cvtColor(cv2.medianBlur(even, window), cv2.COLOR_RGB2Lab)
        flat = cv2.cvtColor(cv2.LUT(lab, self._palette()), cv2.COLOR_Lab2RGB)
        flat = cv2.medianBlur(flat, median_window(window / 2))  # specks where a colour sits on a threshold
        if not self.outline:
            return np.asarray(flat)
        ink = _edges(np.asarray(lab), self.outline * side)[..., None]
        return np.rint(flat * (1 - ink) + INK * ink).astype(np.uint8)

    def video(self, frames: Frames) -> Frames:
        """Return the true coarse twin of a clip."""
        return np.stack([self(frame) for frame in frames])

    def _palette(self) -> np.ndarray:
        """Map each 8-bit L, a and b to the nearest one in the palette."""
        values = np.arange(256)
        shades = np.linspace(40, 240, self.num_shades)[values * self.num_shades // 256]
        chroma = 128 + np.round((values - 128) * self.saturation / self.chroma_step) * self.chroma_step
        return np.stack([shades, chroma, chroma], -1).clip(0, 255).astype(np.uint8)[None]


def median_window(width: float) -> int:
    """Return the nearest width that OpenCV's median filter takes."""
    return min(max(3, int(width) | 1), 255)


def _edges(lab: np.ndarray, width: float) -> np.ndarray:
    """Return ink cover in [0, 1], along the dark side of each step in lightness."""
    lightness = lab[..., 0].astype(np.float32)
    ridge = cv2.GaussianBlur(lightness, (0, 0), width) - cv2.GaussianBlur(lightness, (0, 0), width / 2)
    return np.clip((ridge - 2.5) / 2, 0, 1)


LOOKS = {
    "flat-coarse": FilterLook(detail=0.04, num_shades=5, chroma_step=16, saturation=1.4),
    "flat-coarser": FilterLook(detail=0.08, num_shades=4, chroma_step=24, saturation=1.4),
    "outlined-coarse": FilterLook(detail=0.04, num_shades=5, chroma_step=16, saturation=1.7, outline=0.012),
    "outlined-coarser": FilterLook(detail=0.08, num_shades=4, chroma_step=24, saturation=1.7, outline=0.018),
}
