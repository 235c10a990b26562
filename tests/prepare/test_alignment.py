import cv2
import numpy as np
import pytest

from c2r.prepare.editors.alignment import AlignmentFilter, correct, measure
from c2r.prepare.editors.filters import LOOKS
from tests import tiny

NAMES = ["astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry"]
SIZE = (320, 180)


def warped(image, zoom=1.0, x=0, y=0):
    matrix = np.array([[zoom, 0, (SIZE[0] - 1) / 2 * (1 - zoom) + x], [0, zoom, (SIZE[1] - 1) / 2 * (1 - zoom) + y]])
    return cv2.warpAffine(image, matrix, SIZE, borderMode=cv2.BORDER_REFLECT)


@pytest.mark.parametrize("look", LOOKS)
def test_good_pairs_are_kept_small_shifts_found_and_the_rest_rejected(look):
    photos, limits = [tiny.photograph(name, SIZE) for name in NAMES], AlignmentFilter()
    for number, real in enumerate(photos):
        twin, other = LOOKS[look](real), LOOKS[look](photos[number - 1])
        for shift in ((0, 0), (6, -4)):
            found = measure(real, warped(twin, 1, *shift))
            assert limits.fault(found) is None
            assert np.array(found.shift) * SIZE[1] == pytest.approx(shift, abs=2.5)  # the rocket has few level edges
        patched = twin.copy()
        patched[40:140, 80:240] = other[40:140, 80:240]
        for bad in (warped(twin, 1.06), warped(twin, 0.92), warped(twin, 1, -14, 3), other, patched, twin * 0 + 128):
            assert limits.fault(measure(real, bad))


def test_correcting_lays_every_twin_on_the_real_image():
    real = tiny.photograph("astronaut", SIZE)
    shifts = {"a": (6, -4), "b": (-3, 0), "c": (0, 0)}
    twins = {name: warped(real, 1, *shift) for name, shift in shifts.items()}
    cropped, mended = correct(real, twins, {name: (x / SIZE[1], y / SIZE[1]) for name, (x, y) in shifts.items()})
    assert cropped.shape == real.shape and all(np.array_equal(twin, cropped) for twin in mended.values())
    assert np.array_equal(correct(real, {"c": real}, {"c": (0.004, 0)})[0], real)
