"""Find samples that show the same pictures, though their files differ in name, size or compression."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from c2r.media.frames import Frame, resize

GRID = (12, 8)
TOLERANCE = 8
"""In 8-bit levels, in every cell. A fixed camera's clips differ by more wherever something has moved."""


def signature(frames: Sequence[Frame]) -> bytes:
    """Describe a clip or a still by the mean colours of a coarse grid, in its first and last frame."""
    return np.stack([resize(frames[0], GRID), resize(frames[-1], GRID)]).tobytes()


def find_duplicates(signatures: Sequence[bytes]) -> dict[int, int]:
    """Map the number of each duplicate to that of the earlier sample which it repeats."""
    if not signatures:
        return {}
    cells = np.frombuffer(b"".join(signatures), np.uint8).reshape(len(signatures), -1)
    # Samples that are close in every cell are close in these means too, and a tree finds those quickly.
    means = cells.reshape(len(cells), 16, -1).mean(2)
    tree = KDTree(means)
    originals: dict[int, int] = {}
    for number, point in enumerate(means):
        if number not in originals:
            near = np.array(tree.query_ball_point(point, TOLERANCE, p=np.inf))
            near = near[near > number]
            for copy in near[np.abs(cells[near].astype(np.int16) - cells[number]).max(1, initial=0) <= TOLERANCE]:
                originals.setdefault(int(copy), number)
    return dict(sorted(originals.items()))
