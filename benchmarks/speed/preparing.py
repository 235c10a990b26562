"""`c2r prepare`, beside one ffmpeg call for each clip."""

import io
import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np

from benchmarks.speed.footage import SOURCES, copies
from benchmarks.speed.race import Race, psnr, require
from c2r.files import shipped
from c2r.prepare.engine.config import load_recipe
from tests import tiny

SECONDS, NUM_COPIES = 81 / 16, 2


def prepare(scratch: Path, _demo: Path) -> Race:
    """Only c2r also looks for cuts and for black and frozen clips, and writes shards with checksums."""
    source, work = copies(scratch, NUM_COPIES), scratch / "work"
    clips = [
        (f"{copy}/{name}.mp4", number * SECONDS)
        for name, (*_, length) in SOURCES.items()
        for copy in range(NUM_COPIES)
        for number in range(int(length / SECONDS))
    ]

    def ours() -> Path:
        shutil.rmtree(work / "shards", ignore_errors=True)
        overrides = {"input": str(source), "output": str(work / "shards"), "val": 0, "test": 0}
        overrides["drop"] = ["cuts", "black", "frozen"]
        load_recipe([shipped("data_recipes/folder.yaml")], overrides).run()
        return work / "shards"

    def cut(clip: tuple[str, float]) -> bytes:
        output = work / f"{clips.index(clip)}.mp4"
        options = "-vf fps=16,scale=1280:720 -frames:v 81 -c:v libx264 -preset veryfast -crf 16"
        _ffmpeg("-ss", clip[1], "-i", source / clip[0], *options.split(), output)
        return output.read_bytes()

    def baseline() -> list[bytes]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(cut, clips[::-1]))[::-1]  # the longest first

    def agree(shards: Path, expected: list[bytes]) -> str:
        """Score each frame against the source's frame that it shows. The two sides round times differently."""
        samples = tiny.samples_of(shards)["train"]
        prepared = {(json.loads(s["json"])["source"], json.loads(s["json"])["start"]): s["mp4"] for s in samples}
        require(set(prepared) == set(clips), f"{len(prepared)} clips, where {len(clips)} were due")
        scores = []
        for (name, start), other in zip(clips, expected, strict=True):
            if not name.startswith("0/"):
                continue
            rate, options = SOURCES[Path(name).stem][1], f"-t {SECONDS} -vf scale=1280:720 -f rawvideo -"
            true = np.frombuffer(_ffmpeg("-ss", start, "-i", source / name, *options.split()), np.uint8)
            true = true.reshape(-1, 1080, 1280)
            scores.append([_quality(video, true, rate / 16) for video in (prepared[name, start], other)])
        (own, other), size = np.mean(scores, 0), sum(map(len, prepared.values())) / sum(map(len, expected))
        return require(
            own > other - 0.25, f"{len(clips)} clips, {own:.1f} dB against {other:.1f}, {size:.2f}x the bytes"
        )

    return Race(ours, baseline, agree)


def _quality(video: bytes, true: np.ndarray, step: float) -> float:
    with av.open(io.BytesIO(video)) as container:
        frames = [frame.to_ndarray() for frame in container.decode(video=0)]
    nearby = [true[max(0, int((n - 1) * step)) : int((n + 2) * step)] for n in range(len(frames))]
    return np.mean([max(psnr(frame, one) for one in some) for frame, some in zip(frames, nearby, strict=True)])


def _ffmpeg(*arguments: object) -> bytes:
    return subprocess.check_output(["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, arguments)])
