"""Score the alignment filter on every look, with planted faults whose right answers are known.

    python -m benchmarks.alignment FOLDER

It takes one still from every second video of FOLDER, with guessed depth, and test scenes of the world, with true depth.
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from c2r.media.decoding.containers import VIDEO_SUFFIXES
from c2r.media.frames import Frame, crop
from c2r.media.reader import read_frames
from c2r.mini.world.scene import Scene, Shot
from c2r.prepare.editors.alignment import AlignmentFilter, measure
from c2r.prepare.editors.facets import Plane
from c2r.prepare.footage.sources import find_sources
from c2r.prepare.looks.catalogue import LOOKS, needs_depth
from c2r.prepare.looks.depth_maps import guess_disparity

WIDTH, HEIGHT = SIZE = (512, 288)
NUM_WORLD_SCENES = 24


def warped(image: Frame, zoom: float, shift: np.ndarray) -> Frame:
    """Zoom about the centre, and shift."""
    offset = (np.array(SIZE) - 1) / 2 * (1 - zoom) + shift
    return cv2.warpAffine(image, np.c_[zoom * np.eye(2), offset], SIZE, borderMode=cv2.BORDER_REFLECT)


def is_right(real: Frame, twin: Frame, shift: np.ndarray | None, may_reject: bool) -> bool:
    """A kept twin is right if its shift is found to within 1% of the height. With no `shift`, it must be rejected."""
    found = measure(real, twin)
    if AlignmentFilter().fault(found):
        return may_reject
    return shift is not None and np.abs(np.array(found.shift) * HEIGHT - shift).max() <= 0.01 * HEIGHT


def score(reals: list[Frame], twins: list[Frame]) -> dict[str, float]:
    """Return the share of right answers for each kind of pair."""
    rng, unmoved, answers = np.random.default_rng(0), np.zeros(2), defaultdict(list)
    for number, (real, twin) in enumerate(zip(reals, twins, strict=True)):
        other, angle = twins[number - rng.integers(1, len(twins))], rng.uniform(0, 2 * np.pi)
        shift = rng.uniform(0.015, 0.08) * HEIGHT * np.array([np.cos(angle), np.sin(angle)])
        zoom, patched = 1 + rng.choice([-1, 1]) * rng.uniform(0.04, 0.15), twin.copy()
        x, y = rng.integers(WIDTH // 2), rng.integers(HEIGHT // 2)
        patched[y : y + HEIGHT // 2, x : x + WIDTH // 2] = crop(other, (WIDTH // 2, HEIGHT // 2), zoom=2)
        answers["good"].append(is_right(real, twin, unmoved, may_reject=False))
        answers["shifted"].append(is_right(real, warped(twin, 1, shift), shift, may_reject=True))
        for kind, bad in {"zoomed": warped(twin, zoom, unmoved), "swapped": other, "part": patched}.items():
            answers[kind].append(is_right(real, bad, None, may_reject=True))
    return {kind: fmean(right) for kind, right in answers.items()}


def report(title: str, reals: list[Frame], disparities: list[Plane]) -> None:
    """Print a row for each look."""
    print(f"{title}: {len(reals)} stills")
    for name, look in LOOKS.items():
        twins = list(map(look, reals, disparities) if needs_depth(look) else map(look, reals))
        print(f"{name:<18}", *(f"{kind} {share:.0%} " for kind, share in score(reals, twins).items()), flush=True)


def main() -> None:
    """Score the footage, and then the world."""
    sources = sorted(source.path for source in find_sources(Path(sys.argv[1]), VIDEO_SUFFIXES))
    stills = [np.array(crop(next(read_frames(path)), SIZE)) for path in sources[1::2]]
    report("footage", stills, [*map(guess_disparity, stills)])
    shots = [Shot(Scene.numbered("test", number), SIZE, 1) for number in range(NUM_WORLD_SCENES)]
    report("world", [shot.finished()[0] for shot in shots], [1 / shot.geometry.depth_map()[0] for shot in shots])


if __name__ == "__main__":
    main()
