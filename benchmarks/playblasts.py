"""Score the demo's model on Blender's playblasts, through `c2r generate`.

    python -m benchmarks.playblasts MODEL FOLDER

FOLDER is what benchmarks/blender_shots.py wrote. A playblast has no true render, so each generated pixel is named after
the nearest pixel in the world's own renders under that prompt: a shape of one of the six colours, or the background.
"""

import random
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from c2r.cli.main import main
from c2r.evaluation.videos import Cut
from c2r.media.frames import Frames
from c2r.media.reader import probe
from c2r.mini.world.appearance import APPEARANCES, WORDINGS, Appearance
from c2r.mini.world.measures import iou
from c2r.mini.world.scene import Scene, Shot

COLOURS = list(WORDINGS["colour"])
BACKGROUND = len(COLOURS)
NUM_FRAMES = 16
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


def generate(model: Path, shot: Path, appearance: Appearance) -> tuple[Frames, Cut]:
    """Return the first second of the output, and how to read the same of another video."""
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "out.mp4")
        if main(["generate", str(shot), f"--model={model}", f"--prompt={appearance.prompt()}", f"--output={output}"]):
            sys.exit(1)
        cut = Cut(probe(output).size, NUM_FRAMES)
        return cut.read(output), cut


def report(model: Path, folder: Path) -> None:
    """Print the scores beside two baselines that learn nothing."""
    shots = sorted((folder / "shots").glob("*.mp4"))
    prompts = {
        "on grass at noon": [Appearance(COLOURS[n % len(COLOURS)], "grass", "noon") for n in range(len(shots))],
        "any ground and light": random.Random(0).choices(APPEARANCES, k=len(shots)),
    }
    for title, appearances in prompts.items():
        rows: dict[str, list[tuple[bool, float]]] = {"generated": [], "another shot's shapes": [], "input": []}
        for number, (shot, appearance) in enumerate(zip(shots, appearances, strict=True)):
            video, cut = generate(model, shot, appearance)
            matte, other = (cut.read(folder / "mattes" / one.name)[..., 0] > 127 for one in (shot, shots[number - 1]))
            for row, pair in zip(rows.values(), [(video, matte), (video, other), (cut.read(shot), matte)], strict=True):
                row.append(score(*pair, appearance))
        for name, row in rows.items():
            obeyed, overlap = np.mean(row, axis=0)
            print(f"{len(row)} shots, {title}: {name:<22} colour {obeyed:4.0%}  IoU {overlap:.3f}")


if __name__ == "__main__":
    report(*map(Path, sys.argv[1:]))
