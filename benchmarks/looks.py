"""Train one mini model on the default looks and one on the filter looks, and give both a grey blockout.

    python -m benchmarks.looks DEMO OUTPUT

DEMO is the folder of a finished `c2r demo`, whose prior and clips both models share. Their pairs come from the shipped
recipes, run on the world's finished frames and true depth. The world's own blockouts are only the test input.
It prints the scores, and writes looks.png and generated.png. The same command resumes.
"""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from c2r import C2RPipeline
from c2r.data.shards import read_index
from c2r.evaluation.fidelity import fidelity
from c2r.evaluation.reports.intervals import by_metric, estimate
from c2r.files import shipped, staged
from c2r.media.frames import encode_png
from c2r.media.sheets import strip, write_sheet
from c2r.metrics.perceptual import Perceptual
from c2r.mini.world.measures import Judge
from c2r.mini.world.scene import Scene, Shot
from c2r.prepare.engine.config import load_recipe
from c2r.prepare.looks.catalogue import DEFAULT_LOOKS, LOOKS, needs_depth
from c2r.training.launch.launcher import launch

SIZE = (96, 64)
NUM_STILLS, STILLS_SEED = 1500, 2
RECIPES = {"default": "pairs", "filter": "pairs-filters"}
NUM_TEST_SCENES, NUM_SHOWN, NUM_FRAMES = 54, 5, 9
STEPS = {"decoder": 250, "bridge": 500, "adapter": 1200}


def draw_looks(path: Path) -> None:
    """Write a sheet of the default looks."""
    shots = [Shot(Scene.numbered("val", number), (768, 512), num_frames=1) for number in (1, 4, 7)]
    stills = [(shot.finished()[0], 1 / shot.geometry.depth_map()[0]) for shot in shots]
    columns = {"the still": [frame for frame, _ in stills]}
    for name, look in ((name, LOOKS[name]) for name in DEFAULT_LOOKS):
        columns[name] = [look(frame, disparity) if needs_depth(look) else look(frame) for frame, disparity in stills]
    cells = [(name, np.vstack([strip([frame]) for frame in frames])) for name, frames in columns.items()]
    write_sheet(path, cells, columns=len(cells))


def write_stills(folder: Path) -> None:
    """Render training scenes as photographs with depth maps."""
    with staged(folder) as unfinished:
        unfinished.mkdir()
        for number in range(NUM_STILLS):
            shot = Shot(Scene.numbered("train", number, STILLS_SEED), SIZE, num_frames=1)
            (unfinished / f"{number}.png").write_bytes(encode_png(shot.finished()[0]))
            np.save(unfinished / f"{number}.depth.npy", shot.geometry.depth_map()[0])


def prepare(recipe: str, source: Path, output: Path, **settings: object) -> None:
    """Run a shipped data recipe."""
    paths = {"input": str(source), "output": str(output), "workers": 1}
    load_recipe([shipped(f"data_recipes/{recipe}.yaml")], paths | settings).run()


def fit(kind: str, shards: Path, export: Path, **model: object) -> None:
    """Train by the demo's configs, for fewer steps."""
    configs = [f"--config={shipped(f'configs/{name}.yaml')}" for name in (f"{kind}/mini", f"world/{kind}")]
    options = {f"model.{key}": value for key, value in (model | {"export_dir": export}).items()}
    options |= {"data.path": shards, "trainer.default_root_dir": export.parent / "logs"}
    options |= {"trainer.max_steps": STEPS[kind], "trainer.val_check_interval": STEPS[kind] // 2}
    launch(["fit", *configs, *(f"--{key}={value}" for key, value in options.items())])


def train(recipe: str, stills: Path, demo: Path, run: Path) -> None:
    """Make `run/model`. As at full scale, no augmentation recolours the controls: only the looks hide colours."""
    pairs, decoder, bridge, cache = (run / name for name in ("pairs", "decoder", "bridge", "cache"))
    prior = demo / "prior"
    if not pairs.exists():
        prepare(recipe, stills, pairs, size=SIZE, val=0.02, test=0, drop=[])
    looks, parts = read_index(pairs, "pairs")["looks"], {"bridge": str(bridge), "prior": str(prior)}
    stages = {
        decoder: partial(fit, "decoder", pairs, decoder),
        bridge: partial(fit, "bridge", pairs, bridge, decoder=decoder, looks=looks),
        cache: partial(prepare, "mini/cache", demo / "data/clips", cache, text_length=24, **parts),
        run / "model": partial(fit, "adapter", cache, run / "model", stills="null", augmentation="null", **parts),
    }
    for output, make in stages.items():
        if not output.exists():
            make()


def score(output: Path) -> None:
    """Generate from the clay blockouts of test scenes, and compare with their true renders."""
    pipelines = {f"{name} looks": C2RPipeline.from_pretrained(output / name / "model") for name in RECIPES}
    perceptual, scores, cells = Perceptual(), defaultdict(list), []
    for number in range(NUM_TEST_SCENES):
        shot = Shot(Scene.numbered("test", number), SIZE, NUM_FRAMES)
        judge, blockout, prompt = Judge(shot), shot.blockout("clay"), shot.scene.appearance.prompt()
        videos = {"input": blockout}
        videos |= {name: pipeline(blockout, prompt, seed=number).frames for name, pipeline in pipelines.items()}
        for name, video in videos.items():
            scores[name].append(fidelity(video, judge.true, perceptual) | judge.scores(video))
        if number < NUM_SHOWN:
            cells += [(name, strip([video[0]])) for name, video in (videos | {f"true: {prompt}": judge.true}).items()]
    write_sheet(output / "generated.png", cells, columns=len(scores) + 1)
    for name, rows in scores.items():
        print(name)
        for metric, values in by_metric(rows).items():
            found = estimate(values)
            print(f"  {metric:<16}{found.mean:6.2f} [{found.low:.2f}, {found.high:.2f}]")


def main() -> None:
    """Train both models, and score them."""
    demo, output = map(Path, sys.argv[1:])
    draw_looks(output / "looks.png")
    if not (output / "stills").exists():
        write_stills(output / "stills")
    for name, recipe in RECIPES.items():
        train(recipe, output / "stills", demo, output / name)
    score(output)


if __name__ == "__main__":
    main()
