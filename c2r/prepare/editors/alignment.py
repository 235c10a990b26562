"""Measure how well a coarse twin lies on its real image, and correct a small shift.

The two share no colours or textures, only the directions of their edges. So each becomes a field of edge directions,
as complex numbers at twice the angle, which makes dark-to-light and light-to-dark the same. The fields are
correlated at every shift and at a few zooms. A mesh or a wireframe has edges of its own, which lower the correlation
at every shift alike, so a match is judged by how far the best shift stands out from the others.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from c2r.media.frames import Frame, fit_size, resize, size_of

NUM_PIXELS = 320 * 180
ZOOMS = (1.0, 0.99, 1.01, 0.98, 1.02, 0.965, 1.035, 0.95, 1.05, 0.93, 1.07, 0.9, 1.1)
BLUR = 3.0
"""In pixels at that size: wide enough to see past the texture that a coarse look removes."""
SURROUND = 6.0
"""Directions are compared after their mean over this many pixels is taken out, or any two horizons would match."""
SAME_COLOURS = 0.3
"""A part whose colours follow the real ones, with errors below this share of the twin's variance, is unchanged."""
DOUBT = 0.75
"""A zoom or a shift is believed only if it raises the correlation by this many standard deviations."""
SEARCH = 0.1
"""How far shifts are looked for, as a share of the shorter side."""
UNNOTICED_SHIFT = 0.006
"""A look moves its edges about this much by itself."""
Field = NDArray[np.complex64]
Planes = NDArray[np.float32]


@dataclass(frozen=True)
class Alignment:
    """How a twin lies on its real image."""

    shift: tuple[float, float]
    """How far the twin lies to the right and down, as shares of the shorter side."""
    zoom: float
    significance: float
    """The correlation at that shift, in standard deviations of the correlation at all shifts."""
    agreement: float
    """Once the shift is undone: 1 if every edge of the twin runs along one of the real image, and 0 by chance."""
    worst_agreement: float
    """The same for its strong edges, in the worst ninth of the picture. A ninth that kept its colours scores 1."""


@dataclass
class AlignmentFilter:
    """The limits that a pair must keep.

    Args:
        max_shift: A shift up to this share of the shorter side is corrected. A larger one is rejected.
        max_zoom: The largest change of scale.
        min_agreement: The least agreement of the edges' directions, from 0 (chance) to 1.
        min_local_agreement: The same, for every part of the picture. Less is asked if the whole agrees little.
        min_significance: How far the best shift must stand out from the others, in standard deviations.
    """

    max_shift: float = 0.05
    max_zoom: float = 0.025
    min_agreement: float = 0.05
    min_local_agreement: float = 0.19
    min_significance: float = 5.0

    def fault(self, alignment: Alignment) -> str | None:
        """Name what is wrong with a pair, if anything is."""
        # A look with many edges of its own agrees little as a whole, and in some parts not at all.
        local_limit = min(self.min_local_agreement, 0.75 * (alignment.agreement - 0.28))
        faults = {
            "other content": alignment.significance < self.min_significance or alignment.agreement < self.min_agreement,
            "zoomed": abs(alignment.zoom - 1) > self.max_zoom,
            "shifted too far": max(map(abs, alignment.shift)) > self.max_shift,
            "content changed in part": alignment.worst_agreement < local_limit,
        }
        return next((name for name, is_found in faults.items() if is_found), None)


def measure(real: Frame, twin: Frame) -> Alignment:
    """Compare two images of one size."""
    size = fit_size(size_of(real), NUM_PIXELS, 1)
    first, second = (_blurred(resize(image, size), BLUR) for image in (real, twin))
    directions = _directions(first, 1)
    zoom, shift, significance = _best_match(_details(directions), _details(_directions(second, 12)))
    second = _undo(second, zoom, shift)
    edges, strong_edges = _directions(second, 12), _directions(second, 30)
    agreement = float((edges * directions.conj()).real.sum() / max(float(np.abs(edges).sum()), 1e-6))
    smoothing = 0.02  # a part with next to no edges has nothing to disagree with
    local = (_ninths((strong_edges * directions.conj()).real) + smoothing) / (_ninths(np.abs(strong_edges)) + smoothing)
    local[_ninths(_colour_errors(first, second)) < SAME_COLOURS] = 1
    return Alignment((shift[0] / min(size), shift[1] / min(size)), zoom, significance, agreement, float(local.min()))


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


def _best_match(real: Field, twin: Field) -> tuple[float, tuple[int, int], float]:
    """Return the zoom and the shift at which two fields correlate best, and the significance of that peak."""
    reach = round(SEARCH * min(real.shape))
    shape = [cv2.getOptimalDFTSize(side + reach) for side in real.shape]
    spectrum, peaks = fft.fft2(real, shape).conj(), {}
    for zoom in ZOOMS:
        unzoomed = _field(_undo(_planes(twin), zoom, (0, 0)))
        scores = fft.ifft2(fft.fft2(unzoomed, shape) * spectrum).real * zoom
        near = np.roll(scores, (reach, reach), (0, 1))[: 2 * reach + 1, : 2 * reach + 1]
        row, column = np.unravel_index(near.argmax(), near.shape)
        peaks[zoom] = (near.max(), (int(column) - reach, int(row) - reach), scores[0, 0], scores.std() + 1e-6)
    zoom = max(peaks, key=lambda zoom: peaks[zoom][0])
    if peaks[zoom][0] - peaks[1][0] < DOUBT * peaks[1][3]:
        zoom = 1.0
    peak, shift, unshifted, deviation = peaks[zoom]
    return zoom, shift if peak - unshifted > DOUBT * deviation else (0, 0), float(peak / deviation)


def _directions(smooth: Planes, faint: float) -> Field:
    """Each pixel's edge direction, with a length near 1 where the image steps by well over `faint` levels."""
    x, y = (cv2.Sobel(smooth, -1, *order, scale=BLUR * 2.5 / 8) for order in ((1, 0), (0, 1)))
    xx, xy, yy = (product @ np.full(3, 1 / 3, np.float32) for product in (x * x, x * y, y * y))
    return np.asarray((xx - yy + 2j * xy) / (xx + yy + faint**2), np.complex64)


def _details(field: Field) -> Field:
    return field - _field(_blurred(_planes(field), SURROUND))


def _colour_errors(real: Planes, twin: Planes) -> Planes:
    """Return the squared error of the best affine map from real colours to the twin's, over the twin's variance."""
    known, wanted = ((image - image.mean((0, 1))).reshape(-1, 3) for image in (real, twin))
    errors = wanted - known @ np.linalg.lstsq(known[::7], wanted[::7])[0]
    return np.square(errors).mean(1).reshape(real.shape[:2]) / (wanted.var() + 1e-6)


def _ninths(plane: Planes) -> Planes:
    """Average over every window of a third of the width and the height."""
    rows, columns = (side // 3 for side in plane.shape)
    means = np.asarray(cv2.blur(plane, (columns, rows)), np.float32)
    return means[rows // 2 : -(rows // 2), columns // 2 : -(columns // 2)]


def _blurred(image: Frame | Planes, deviation: float) -> Planes:
    return np.asarray(cv2.GaussianBlur(image.astype(np.float32), (0, 0), deviation), np.float32)


def _field(planes: Planes) -> Field:
    return planes.view(np.complex64)[..., 0]


def _planes(field: Field) -> Planes:
    return np.dstack([field.real, field.imag])


def _undo(planes: Planes, zoom: float, shift: tuple[int, int]) -> Planes:
    """Take a zoom about the centre, and a shift, out of an image."""
    size = planes.shape[1::-1]
    centre = (np.array(size) - 1) / 2
    matrix = np.column_stack([zoom * np.eye(2), centre + zoom * (np.array(shift) - centre)])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(planes, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE), np.float32)
