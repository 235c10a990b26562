"""Measure the joins, the colour drift and the memory of long videos.

python -m benchmarks.joins MODEL RENDERS
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from c2r import C2RPipeline
from c2r.cli.quiet import quiet_libraries
from c2r.evaluation.videos import Cut, VideoSet
from c2r.generation.windowing.joins import Overlap
from c2r.generation.windowing.windows import shots
from c2r.media.frames import Frames
from c2r.media.writer import write_video

NUM_WINDOWS = 10


def peak_megabytes(model: str, frames: Frames, fps: float) -> float:
    """Run `c2r generate` in a process of its own."""
    with tempfile.TemporaryDirectory() as folder:
        write_video(Path(folder, "in.mp4"), frames, fps)
        options = [f"{folder}/in.mp4", f"--model={model}", "--prompt=a street", f"--output={folder}/out.mp4"]
        child = subprocess.Popen([sys.executable, "-m", "c2r", "generate", *options], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024


def main(model: str, renders: str) -> None:
    """Print a line for each render whose first ten windows are one shot."""
    pipeline = C2RPipeline.from_pretrained(model)
    length = pipeline.model.clip.num_frames
    overlap = Overlap.of(length, pipeline.model.prior.shape.frames_per_latent)
    stride = overlap.stride(length)
    count = length + (NUM_WINDOWS - 1) * stride
    # A change is at a join if it leads into, through or out of the frames that two windows make afresh.
    changes = np.arange(count - 1) - stride - overlap.num_pinned + 1
    is_join = (changes >= 0) & (changes % stride <= overlap.num_faded) & (changes < (NUM_WINDOWS - 1) * stride)
    for name, frames in VideoSet(Path(renders), 100).read(Cut(pipeline.model.clip.size, count, pipeline.fps), count):
        if sum(1 for _ in shots(frames)) > 1:
            print(f"{name}: has a cut")
            continue
        steps = np.abs(np.diff(pipeline(frames, "").frames.astype(float), axis=0)).mean((1, 2, 3))
        stills = [pipeline(frames[:1].repeat(count, 0), "", hold_colour=hold).frames for hold in (True, False)]
        held, free = (np.abs(v[:length].mean((0, 1, 2)) - v[-length:].mean((0, 1, 2))).max() for v in stills)
        print(
            f"{name}: joins {steps[is_join].mean() / steps[~is_join].mean():.2f}x, drift {held:.2f} (free {free:.2f})"
        )
    for num_windows in (2, NUM_WINDOWS, 10 * NUM_WINDOWS):
        video = frames[:1].repeat(length + (num_windows - 1) * stride, 0)
        print(f"{num_windows} windows: {peak_megabytes(model, video, pipeline.fps):.0f} MiB")


if __name__ == "__main__":
    with quiet_libraries():
        main(*sys.argv[1:])
