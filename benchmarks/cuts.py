"""Score the cut detector on a folder of videos that are each one shot.

    python -m benchmarks.cuts FOLDER [SCENE ...]

With scenes named, only those are scored. The cuts are planted, so the right answers are known.
"""

import itertools
import sys
from pathlib import Path
from statistics import fmean

from c2r.media.decoding.containers import VIDEO_SUFFIXES
from c2r.media.frames import Frame, crop
from c2r.media.reader import read_frames
from c2r.media.shots import CutDetector, thumbnail
from c2r.prepare.footage.sources import find_sources

SIZE = (512, 288)


def score_cuts(videos: list[list[Frame]]) -> None:
    """Print the cuts found within the videos, and the share found of all splices between two of them."""
    false = sum(sum(map(CutDetector().starts_shot, video)) for video in videos)
    splices = [[*map(CutDetector().starts_shot, [*a[-6:], b[0]])][-1] for a, b in itertools.permutations(videos, 2)]
    print(f"cuts: {false} within {sum(map(len, videos))} frames; {fmean(splices):.1%} of {len(splices)} splices")


def main() -> None:
    """Read the videos at 16 fps, and score them."""
    thumbnails = []
    for source in find_sources(Path(sys.argv[1]), VIDEO_SUFFIXES):
        if source.scene in (sys.argv[2:] or [source.scene]):
            frames = itertools.islice(read_frames(source.path, 16), 320)
            thumbnails.append([thumbnail(crop(frame, SIZE)) for frame in frames])
    score_cuts(thumbnails)


if __name__ == "__main__":
    main()
