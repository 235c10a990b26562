"""The demo's self-contained HTML page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from c2r.evaluation.fidelity import LPIPS_STRIDE
from c2r.evaluation.reports.curves import chart, read_curves
from c2r.evaluation.reports.pages import mosaic, render
from c2r.files import write_text
from c2r.mini.demo.comparison import Generated, blurred
from c2r.mini.demo.showcase import Showcase
from c2r.mini.demo.verdict import ROWS, findings
from c2r.mini.experiments.material import HeldOutClip
from c2r.models.bridge import Coarsener
from c2r.runtime.tensors import to_frames, to_tensor

NUM_SHOWN = 12


def write_report(
    path: Path,
    showcase: Showcase,
    clips: Sequence[HeldOutClip],
    generated: Generated,
    coarsener: Coarsener,
    logs: dict[str, Path],
    metrics: dict[str, Any],
    splits: dict[str, list[str]],
    fps: float,
) -> None:
    """Write the page. `logs` has each model's log folder, and `splits` the scenes that it trained on."""
    charts = {}
    for model, folder in logs.items():
        if losses := {name: curve for name, curve in read_curves(folder).items() if name.endswith("/loss")}:
            charts[model] = chart(losses)
    is_world, device, scenes = clips[0].judge is not None, next(coarsener.parameters()).device, []
    for clip in clips[:NUM_SHOWN]:
        rows = []
        for look, coarse in clip.coarse.items():
            pseudo = to_frames(coarsener(to_tensor(clip.real, device), look))
            rows.append([coarse, *[blurred(coarse)] * (not is_world), generated[clip.name, look], clip.real, pseudo])
        scenes.append((clip, mosaic(rows, fps)))
    num_frames, height, width, _ = clips[0].real.shape
    page = render(
        "mini/demo/report.html.j2",
        title="c2r demo",
        is_world=is_world,
        coarse=mosaic([[showcase[0]]], fps),
        prompted={prompt: mosaic([[video]], fps) for prompt, video in showcase[1].items()},
        findings=findings(metrics),
        scenes=scenes,
        held_out=[clip.name for clip in clips],
        splits=splits,
        metrics=metrics,
        rows=ROWS,
        charts=charts,
        shape={"width": width, "height": height, "num_frames": num_frames, "fps": fps},
        lpips_stride=LPIPS_STRIDE,
    )
    write_text(path, page)
