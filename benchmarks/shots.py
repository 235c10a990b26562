"""Measure the joins of a redo, and what takes cost, on scenes of the demo's world.

python -m benchmarks.shots MODEL [SPLIT]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from c2r import C2RPipeline
from c2r.cli.quiet import quiet_libraries
from c2r.data.shards import Split
from c2r.media.frames import Frames
from c2r.media.video import Video
from c2r.mini.world.blockouts import BLOCKOUTS, Viewport
from c2r.mini.world.scene import Scene, Shot

NUM_SCENES, NUM_FRAMES, NUM_REDONE = 8, 26, 10


def blockout(pipeline: C2RPipeline, split: Split, number: int) -> tuple[Frames, str]:
    """Render a scene, and return it with its caption."""
    scene, looks = Scene.numbered(split, number, 0), list(BLOCKOUTS)
    shot = Shot(scene, (96, 64), NUM_FRAMES, pipeline.fps)
    return np.stack(shot.blockout(looks[number % len(looks)], Viewport())), scene.caption


def join_ratios(frames: Frames, first: int, last: int) -> list[float]:
    """Divide the change between frames at each join by its mean elsewhere."""
    changes = np.abs(np.diff(frames.astype(float), axis=0)).mean((1, 2, 3))
    return (changes[[first - 1, last]] / np.delete(changes, [first - 1, last]).mean()).tolist()


def measure_joins(pipeline: C2RPipeline, split: Split) -> None:
    """Redo ten frames with another seed. By hand, they are generated alone and cut in."""
    rows: dict[str, list[list[float]]] = {"the take": [], "by hand": [], "--into": []}
    for number in range(NUM_SCENES):
        (video, prompt), first = blockout(pipeline, split, number), 6 + number % 6
        last, inside = first + NUM_REDONE - 1, slice(first, first + NUM_REDONE)
        take, part = pipeline(video, prompt, seed=1).frames, pipeline(video[inside], prompt, seed=2).frames
        by_hand = np.concatenate([take[:first], part, take[last + 1 :]])
        redone = pipeline(video, prompt, seed=2, frames=(first, last), into=take).frames
        for row, frames in zip(rows.values(), (take, by_hand, redone), strict=True):
            row.append([*join_ratios(frames, first, last), np.abs(frames[inside] - take[inside].astype(float)).mean()])
    for name, row in rows.items():
        (start, end, new), worst = np.mean(row, 0), np.max(row, 0)[:2].max()
        print(f"{name}: first join {start:.2f}x, second {end:.2f}x, worst {worst:.2f}x; {new:.1f} levels from the take")


def measure_takes(model: str, video: Frames, prompt: str, fps: float) -> None:
    """Time the whole command, from the shell."""
    with tempfile.TemporaryDirectory() as folder:
        Video(video, fps).save(source := Path(folder, "in.mp4"))
        command = [sys.executable, "-m", "c2r", "generate", str(source), f"--model={model}", f"--prompt={prompt}"]
        for count in (1, 8):
            seeds, used, started = map(str, range(count)), _cpu_seconds(), time.perf_counter()
            subprocess.run([*command, f"--output={folder}/out.mp4", "--seed", *seeds], check=True, capture_output=True)
            elapsed = time.perf_counter() - started
            print(f"{count} takes of {len(video)} frames: {elapsed:.1f} s, {_cpu_seconds() - used:.1f} CPU-seconds")


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(model: str, split: Split = "test") -> None:
    """Print the figures."""
    pipeline = C2RPipeline.from_pretrained(model)
    measure_joins(pipeline, split)
    video, prompt = blockout(pipeline, split, 0)
    for count in (5, 8, 17):
        measure_takes(model, video[:count], prompt, pipeline.fps)


if __name__ == "__main__":
    with quiet_libraries():
        main(*sys.argv[1:])  # type: ignore[arg-type]
