"""Measure how well a coarse twin lies on its real image, and correct a small shift.

The two share no colours or textures, only the directions of their edges. So each becomes a field of edge directions,
as complex numbers at twice the angle, which makes dark-to-light and light-to-dark the same. The fields are
correlated at every shift and at a few zooms.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from c2r.media.frames import Frame, fit_size, resize, size_of

NUM_PIXELS = 320 * 180
ZOOMS = (1.0, 0.99, 1.01, 0.98, 1.02, 0.965, 1.035, 0.95, 1.05, 0.93, 1.07, 0.9, 1.1)
BLUR = 3.0
"""In pixels at that size: wide enough to see past the texture that a coarse look removes."""
SEARCH = 0.1
"""How far shifts are looked for, as a share of the shorter side."""
UNNOTICED_SHIFT = 0.006
"""A look moves its edges about this much by itself."""
Field = NDArray[np.complex64]


@dataclass(frozen=True)
class Alignment:
    """How a twin lies on its real image."""

    shift: tuple[float, float]
    """How far the twin lies to the right and down, as shares of the shorter side."""
    zoom: float
    agreement: float
    """Once the shift is undone: 1 if every edge of the twin runs along one of the real image, and 0 by chance."""
    worst_agreement: float
    """The same, in the ninth of the picture where it is least."""


@dataclass
class AlignmentFilter:
    """The limits that a pair must keep.

    Args:
        max_shift: A shift up to this share of the shorter side is corrected. A larger one is rejected.
        max_zoom: The largest change of scale.
        min_agreement: The least agreement of the edges' directions, from 0 (chance) to 1.
        min_local_agreement: The same, for every part of the picture.
    """

    max_shift: float = 0.05
    max_zoom: float = 0.025
    min_agreement: float = 0.28
    min_local_agreement: float = 0.19

    def fault(self, alignment: Alignment) -> str | None:
        """Name what is wrong with a pair, if anything is."""
        faults = {
            "other content": alignment.agreement < self.min_agreement,
            "zoomed": abs(alignment.zoom - 1) > self.max_zoom,
            "shifted too far": max(map(abs, alignment.shift)) > self.max_shift,
            "content changed in part": alignment.worst_agreement < self.min_local_agreement,
        }
        return next((name for name, is_found in faults.items() if is_found), None)


def measure(real: Frame, twin: Frame) -> Alignment:
    """Compare two images of one size."""
    size = fit_size(size_of(real), min(NUM_PIXELS, real.shape[0] * real.shape[1]), 1)
    directions, edges = _directions(resize(real, size), 1), _directions(resize(twin, size), 12)
    reach = round(SEARCH * min(size))
    shape = [cv2.getOptimalDFTSize(side + reach) for side in directions.shape]
    spectrum, peaks = np.fft.fft2(directions - directions.mean(), shape).conj(), {}
    for zoom in ZOOMS:
        scores = np.fft.ifft2(np.fft.fft2(_undo(edges, zoom, (0, 0)), shape) * spectrum).real * zoom
        scores = np.roll(scores, (reach, reach), (0, 1))[: 2 * reach + 1, : 2 * reach + 1]
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        peaks[zoom] = (scores.max(), (int(column) - reach, int(row) - reach), scores[reach, reach])
    zoom = max(peaks, key=lambda zoom: peaks[zoom][0] * (1 - abs(zoom - 1) / 2))  # in doubt, no zoom
    peak, shift, unshifted = peaks[zoom]
    if unshifted > 0.97 * peak:  # along a straight edge or in a blur, every shift fits about as well
        shift = (0, 0)
    edges = _undo(edges, zoom, shift)
    along, mass = (edges * directions.conj()).real, np.abs(edges)
    window = (size[0] // 3, size[1] // 3)
    smoothing = 0.04  # a part with next to no edges has nothing to disagree with
    local = (cv2.blur(along, window) + smoothing) / (cv2.blur(mass, window) + smoothing)
    inside = local[window[1] // 2 : -(window[1] // 2), window[0] // 2 : -(window[0] // 2)]
    agreement = float(along.sum() / max(float(mass.sum()), 1e-6))
    return Alignment((shift[0] / min(size), shift[1] / min(size)), zoom, agreement, float(inside.min()))


def correct(
    real: Frame, twins: dict[str, Frame], shifts: dict[str, tuple[float, float]]
) -> tuple[Frame, dict[str, Frame]]:
    """Undo each twin's shift, by cropping all the images to the largest view of the same aspect that they share."""
    width, height = size = size_of(real)
    moves = np.array([(0, 0), *(shifts[look] for look in twins)])
    moves = np.rint(moves * (np.abs(moves).max(1, keepdims=True) > UNNOTICED_SHIFT) * min(size)).astype(int)
    corners = moves - moves.min(0)
    scale = (1 - corners.max(0) / size).min()
    columns, rows = int(width * scale), int(height * scale)
    images = zip([real, *twins.values()], corners, strict=True)
    first, *rest = (resize(image[y : y + rows, x : x + columns], size) for image, (x, y) in images)
    return first, dict(zip(twins, rest, strict=True))


def _directions(image: Frame, faint: float) -> Field:
    """Each pixel's edge direction, with a length near 1 where the image steps by well over `faint` levels."""
    smooth = cv2.GaussianBlur(image.astype(np.float32), (0, 0), BLUR)
    step = (cv2.Sobel(smooth, -1, 1, 0) + 1j * cv2.Sobel(smooth, -1, 0, 1)) * (BLUR * 2.5 / 8)
    return (np.square(step).mean(-1) / (np.square(np.abs(step)).mean(-1) + faint**2)).astype(np.complex64)


def _undo(field: Field, zoom: float, shift: tuple[int, int]) -> Field:
    """Take a zoom about the centre, and a shift, out of a field."""
    centre = (np.array(field.shape[::-1]) - 1) / 2
    matrix = np.column_stack([zoom * np.eye(2), centre + zoom * (np.array(shift) - centre)])
    planes = np.dstack([field.real, field.imag])
    moved = cv2.warpAffine(planes, matrix, field.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    return moved.view(np.complex64)[..., 0]
