"""Check the measures on real footage, where the right answer is known.

    python -m benchmarks.measures FOOTAGE BRIDGE [SCENE ...]

Name the scenes that the bridge did not train on. The alignment measures should rank a video above a shifted copy, and
that above another scene. `eval gap` should name the look of true coarse videos, given other scenes as its real footage.
"""

import json
import sys
import tempfile
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import torch

from c2r import metrics
from c2r.cli.quiet import quiet_libraries
from c2r.evaluation import gap
from c2r.evaluation.videos import Cut, VideoSet
from c2r.exports.bridge import load_bridge
from c2r.media.writer import write_video
from c2r.metrics.base import Clip
from c2r.models.encoder import DinoEncoder
from c2r.prepare.editors.filters import LOOKS
from c2r.runtime.tensors import to_tensor

SIZE, SHIFT, DELAY, NUM_FRAMES = (320, 192), 32, 4, 17


def rank_alignment(scenes: VideoSet) -> None:
    """The control is a filter's look of each scene. The shifted copy is 32 pixels across and 4 frames late."""
    encoder = DinoEncoder.last_block("facebook/dinov2-small", 16)
    measures = [metrics.DinoDisplacement(encoder), metrics.FlowAgreement()]
    measures += [metrics.CameraRotationError(), metrics.CameraTranslationError()]
    wide = [
        frames for _, frames in scenes.read(Cut((SIZE[0] + SHIFT, SIZE[1]), NUM_FRAMES + DELAY), NUM_FRAMES + DELAY)
    ]
    aligned, scores = [frames[:NUM_FRAMES, :, : SIZE[0]] for frames in wide], []
    for number, frames in enumerate(wide):
        videos = (
            LOOKS["outlined-coarse"].video(aligned[number]),
            aligned[number],
            frames[DELAY:, :, SHIFT:],
            aligned[number - 1],
        )
        control, *others = (Clip(to_tensor(video, torch.device("cpu"))) for video in videos)
        scores.append([[measure.score(other, control) for other in others] for measure in measures])
    for measure, rows in zip(measures, np.swapaxes(scores, 0, 1), strict=True):
        rows = rows[~np.isnan(rows).any(1)]
        in_order = (np.diff(rows) * (-1 if measure.higher_is_better else 1) > 0).all(1).sum()
        print(f"{type(measure).__name__}: {rows.mean(0).round(3)}; in order on {in_order} of {len(rows)}")


def name_looks(scenes: VideoSet, others: VideoSet, bridge: Path) -> None:
    """The renders are made at the bridge's size, since the filters' lengths are shares of that."""
    cut = Cut(load_bridge(bridge).size, gap.NUM_FRAMES, gap.FPS)
    for look, image_filter in LOOKS.items():
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()):
            for number, (_, frames) in enumerate(scenes.read(cut)):
                write_video(Path(folder, f"renders/{number}.mp4"), image_filter.video(frames), gap.FPS, crf=4)
            gap.evaluate_gap(bridge, others, VideoSet(Path(folder, "renders"), 100), Path(folder))
            result = json.loads(Path(folder, "gap.json").read_bytes())
        print(look, json.dumps(result))


if __name__ == "__main__":
    footage, bridge, *unseen = sys.argv[1:]
    with quiet_libraries():
        held_out = VideoSet(Path(footage), 100, lambda path: path.stem in unseen)
        name_looks(held_out, VideoSet(Path(footage), 40, lambda path: path.stem not in unseen), Path(bridge))
        rank_alignment(held_out)
