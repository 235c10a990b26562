"""The demo's self-contained HTML page."""

import base64
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from c2r.demo.comparison import Scene
from c2r.evaluation.curves import chart, read_curves
from c2r.evaluation.fidelity import LPIPS_STRIDE
from c2r.files import staged
from c2r.media.frames import resize
from c2r.media.writing import encode_video

ZOOM = 2
"""Panels are enlarged before encoding, since H.264 halves the resolution of colour."""
ROWS = {
    "generated": "Generated",
    "coarse_input": "The coarse input, unchanged",
    "wrong_control": "Generated from another scene's control",
    "prior_only": "The prior, with no control",
}


def write_report(path: Path, scenes: list[Scene], fps: float, logs: dict[str, Path], **facts: Any) -> None:
    """Write the page. `logs` has each model's log folder, and `facts` the rest of what the template shows."""
    charts = {}
    for model, folder in logs.items():
        if losses := {name: curve for name, curve in read_curves(folder).items() if name.endswith("/loss")}:
            charts[model] = chart(losses)
    num_frames, height, width, _ = next(iter(scenes[0].panels.values()))[0].shape
    environment = Environment(loader=PackageLoader("c2r.demo", "."), autoescape=True, undefined=StrictUndefined)
    page = environment.get_template("report.html.j2").render(
        scenes=[(scene, _mosaic(scene, fps)) for scene in scenes],
        charts=charts,
        rows=ROWS,
        clip={"width": width, "height": height, "num_frames": num_frames, "fps": fps},
        lpips_stride=LPIPS_STRIDE,
        **facts,
    )
    with staged(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _mosaic(scene: Scene, fps: float) -> str:
    """Tile a scene's videos, a row for each look, into one base64 MP4, so that they cannot fall out of step."""
    framed = np.pad(np.array(list(scene.panels.values())), [(0, 0)] * 3 + [(1, 1)] * 2 + [(0, 0)], constant_values=255)
    tiled = np.concatenate([np.concatenate(row, axis=2) for row in framed], axis=1)
    frames = (resize(frame, (ZOOM * frame.shape[1], ZOOM * frame.shape[0])) for frame in tiled)
    return base64.b64encode(encode_video(frames, fps, crf=18)).decode()
