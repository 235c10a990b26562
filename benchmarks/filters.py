"""Score the alignment filter and the cut detector on a folder of videos that are each one shot.

    python -m benchmarks.filters FOLDER [SCENE ...]

With scenes named, only those are scored. The faults are planted, so the right answers are known.
"""

import itertools
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from c2r.media.decoding.containers import VIDEO_SUFFIXES
from c2r.media.frames import Frame, crop
from c2r.media.reader import read_frames
from c2r.media.shots import CutDetector, thumbnail
from c2r.prepare.editors.alignment import AlignmentFilter, measure
from c2r.prepare.editors.filters import LOOKS
from c2r.prepare.footage.sources import find_sources

WIDTH, HEIGHT = 512, 288
STILLS_PER_VIDEO = 4


def warped(image: Frame, zoom: float, shift: np.ndarray) -> Frame:
    """Zoom about the centre, and shift."""
    offset = (np.array([WIDTH, HEIGHT]) - 1) / 2 * (1 - zoom) + shift
    return cv2.warpAffine(image, np.c_[zoom * np.eye(2), offset], (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)


def is_right(real: Frame, twin: Frame, shift: np.ndarray | None, may_reject: bool) -> bool:
    """A kept twin is right if its shift is found to within 1% of the height. With no `shift`, it must be rejected."""
    found = measure(real, twin)
    if AlignmentFilter().fault(found):
        return may_reject
    return shift is not None and np.abs(np.array(found.shift) * HEIGHT - shift).max() <= 0.01 * HEIGHT


def score_alignment(stills: list[list[Frame]]) -> None:
    """Print, for each look, the share of right answers for each kind of pair."""
    rng, still = np.random.default_rng(0), np.zeros(2)
    for name, look in LOOKS.items():
        twins, answers = [[look(real) for real in video] for video in stills], defaultdict(list)
        for number, video in enumerate(stills):
            for real, twin in zip(video, twins[number], strict=True):
                other, angle = twins[number - rng.integers(1, len(stills))][0], rng.uniform(0, 2 * np.pi)
                shift = rng.uniform(0.015, 0.08) * HEIGHT * np.array([np.cos(angle), np.sin(angle)])
                zoom, patched = 1 + rng.choice([-1, 1]) * rng.uniform(0.04, 0.15), twin.copy()
                x, y = rng.integers(WIDTH // 2), rng.integers(HEIGHT // 2)
                patched[y : y + HEIGHT // 2, x : x + WIDTH // 2] = crop(other, (WIDTH // 2, HEIGHT // 2), zoom=2)
                answers["good"].append(is_right(real, twin, still, may_reject=False))
                answers["shifted"].append(is_right(real, warped(twin, 1, shift), shift, may_reject=True))
                for kind, bad in {"zoomed": warped(twin, zoom, still), "swapped": other, "part": patched}.items():
                    answers[kind].append(is_right(real, bad, None, may_reject=True))
        print(
            f"{name:<18}",
            *(f"{kind} {fmean(right):.1%} " for kind, right in answers.items()),
            f"of {len(answers['good'])}",
        )


def score_cuts(videos: list[list[Frame]]) -> None:
    """Print the cuts found within the videos, and the share found of all splices between two of them."""
    false = sum(sum(map(CutDetector().starts_shot, video)) for video in videos)
    splices = [[*map(CutDetector().starts_shot, [*a[-6:], b[0]])][-1] for a, b in itertools.permutations(videos, 2)]
    print(f"cuts: {false} within {sum(map(len, videos))} frames; {fmean(splices):.1%} of {len(splices)} splices")


def main() -> None:
    """Read the videos at 16 fps, and score both."""
    stills, thumbnails = [], []
    for source in find_sources(Path(sys.argv[1]), VIDEO_SUFFIXES):
        if source.scene in (sys.argv[2:] or [source.scene]):
            frames = [crop(frame, (WIDTH, HEIGHT)) for frame in itertools.islice(read_frames(source.path, 16), 320)]
            stills.append([np.array(frame) for frame in frames[:: -(-len(frames) // STILLS_PER_VIDEO)]])
            thumbnails.append([thumbnail(frame) for frame in frames])
    score_cuts(thumbnails)
    score_alignment(stills)


if __name__ == "__main__":
    main()
