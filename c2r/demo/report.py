"""The demo's self-contained HTML page."""

from pathlib import Path
from typing import Any

from c2r.demo.comparison import Scene
from c2r.evaluation.curves import chart, read_curves
from c2r.evaluation.fidelity import LPIPS_STRIDE
from c2r.evaluation.reports import mosaic, render
from c2r.files import write_text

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
    page = render(
        "demo/report.html.j2",
        title="c2r demo",
        scenes=[(scene, mosaic(list(scene.panels.values()), fps)) for scene in scenes],
        charts=charts,
        rows=ROWS,
        clip={"width": width, "height": height, "num_frames": num_frames, "fps": fps},
        lpips_stride=LPIPS_STRIDE,
        **facts,
    )
    write_text(path, page)
