"""Large videos to time on, made from the demo's photographs and kept between runs."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import skimage.data

from c2r.console import say
from c2r.files import staged
from c2r.media.frames import Frame, Size, crop

SOURCES = {
    "1080p60-a": ((1920, 1080), 60, 12, 20.5),
    "1080p60-b": ((1920, 1080), 60, 12, 10.5),
    "2160p30": ((3840, 2160), 30, 40, 10.5),
}
"""Each one's size, rate, megabits a second and seconds. The bit rates are those of a good upload."""
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry", "hubble_deep_field")
GRAIN = 2.0


def copies(scratch: Path, count: int) -> Path:
    """Return a folder that has each source so many times, which makes more than one shard."""
    for number in range(count):
        shutil.copytree(footage(scratch), scratch / f"work/copies/{number}", copy_function=os.link)
    return scratch / "work/copies"


def footage(scratch: Path) -> Path:
    """Return the folder of sources, which x264 has compressed with its usual keyframes and B-frames."""
    folder = scratch / "footage"
    if not folder.exists():
        say(f"Writing {folder}, once.")
        with staged(folder) as partial:
            partial.mkdir()
            for seed, (name, (size, fps, megabits, seconds)) in enumerate(SOURCES.items()):
                raw = f"-f rawvideo -pix_fmt yuv420p -s {size[0]}x{size[1]} -r {fps} -i -"
                codec = f"-c:v libx264 -preset veryfast -b:v {megabits}M -colorspace bt709"
                command = ["ffmpeg", "-v", "error", *raw.split(), *codec.split(), partial / f"{name}.mp4"]
                with subprocess.Popen(command, stdin=subprocess.PIPE) as ffmpeg:
                    for frame in _filmed(size, fps, seconds, np.random.default_rng(seed)):
                        ffmpeg.stdin.write(cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420))
                (partial / f"{name}.txt").write_text("A wall of photographs.")
    return folder


def _filmed(size: Size, fps: int, seconds: float, rng: np.random.Generator) -> Iterator[Frame]:
    """Pan, zoom and roll over a wall of photographs, with a sensor's grain."""
    tile = (size[0] // 3, size[1] // 2)
    tiles = [crop(getattr(skimage.data, name)(), tile) for name in PHOTOGRAPHS]
    wall = np.vstack([np.hstack([tiles[n] for n in row]) for row in rng.integers(len(tiles), size=(3, 5))])
    grain = np.abs(rng.normal(0, GRAIN * 1.66, (size[1] + 64, *wall.shape[1:]))).astype(np.uint8)
    for time in np.arange(0, seconds, 1 / fps):
        matrix = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), 4 * np.sin(time), 1 + 0.15 * np.sin(time / 2))
        matrix[:, 2] -= tile[0] * (1 + 0.8 * np.sin(time / 3)), tile[1] * (0.5 + 0.3 * np.cos(time / 2))
        view, (x, y) = cv2.warpAffine(wall, matrix, size, borderMode=cv2.BORDER_REFLECT), rng.integers(64, size=2)
        yield cv2.add(view, grain[y : y + size[1], x : x + size[0]])
