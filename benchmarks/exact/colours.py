"""Check that the demo's model paints the benchmark's `shapes` in the prompt's colour.

    python -m benchmarks.exact.colours BENCHMARK OUTPUTS

Its world has other shades and lights than Cycles' truth, so each generated pixel is named after the nearest pixel in
the world's own renders under that prompt: a shape of one of the six colours, or the background.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from c2r.evaluation.cases import find_cases
from c2r.evaluation.videos import Cut
from c2r.media.frames import Frames
from c2r.mini.world.appearance import APPEARANCES, WORDINGS, Appearance
from c2r.mini.world.measures import iou
from c2r.mini.world.scene import Scene, Shot

COLOURS = list(WORDINGS["colour"])
BACKGROUND = len(COLOURS)
CUT = Cut((96, 64), 33)
REFERENCES = [Shot(Scene.numbered("train", number), (48, 32), 1) for number in range(12)]


def name_pixels(video: Frames, appearance: Appearance) -> np.ndarray:
    """Return each pixel's place in `COLOURS`, or `BACKGROUND`."""
    pixels, names = [], []
    for shot in REFERENCES:
        matte = shot.geometry.matte()
        shapes = [shot.finished(appearance._replace(colour=colour))[matte == 1] for colour in COLOURS]
        for name, group in enumerate([*shapes, shot.finished(appearance)[matte == 0]]):
            pixels.append(group)
            names += [name] * len(group)
    return np.array(names)[KDTree(np.concatenate(pixels)).query(video)[1]]


def score(video: Frames, matte: np.ndarray, appearance: Appearance) -> tuple[bool, float]:
    """Tell whether most of the true shapes' area has the prompted colour, and return that colour's IoU with them."""
    is_prompted = name_pixels(video, appearance) == COLOURS.index(appearance.colour)
    return bool(is_prompted[matte].mean() > 0.5), iou(is_prompted, matte)


def report(benchmark: Path, outputs: Path) -> None:
    """Print the scores beside two baselines that learn nothing."""
    appearances = {appearance.prompt(): appearance for appearance in APPEARANCES}
    cases = find_cases(benchmark / "controls/shapes", {"generated": outputs / "shapes"})
    mattes = [CUT.read(benchmark / "mattes/shapes" / case.name)[..., 0] > 127 for case in cases]
    rows: dict[str, list[tuple[bool, float]]] = {"generated": [], "another shot's matte": [], "input": []}
    for number, case in enumerate(cases):
        video, control = CUT.read(case.outputs["generated"]), CUT.read(case.control)
        pairs = (video, mattes[number]), (video, mattes[number - 1]), (control, mattes[number])
        for row, pair in zip(rows.values(), pairs, strict=True):
            row.append(score(*pair, appearances[case.prompt]))
    for name, row in rows.items():
        obeyed, overlap = np.mean(row, axis=0)
        print(f"{name:<21} colour in {obeyed:4.0%} of {len(row)} shots, IoU {overlap:.3f}")


if __name__ == "__main__":
    report(*map(Path, sys.argv[1:]))
