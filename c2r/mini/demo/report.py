"""Score the demo's model, and write `metrics.json` and a self-contained HTML page."""

from collections.abc import Callable
from typing import Any

from c2r.data.shards import read_index
from c2r.evaluation.fidelity import LPIPS_STRIDE
from c2r.evaluation.reports.pages import mosaic, render
from c2r.exports.bridge import load_bridge
from c2r.files import write_json, write_text
from c2r.generation.pipeline import C2RPipeline
from c2r.metrics.perceptual import Perceptual
from c2r.mini.demo.scores import blurred, compare, try_seeds
from c2r.mini.demo.showcase import showcase, still_showcase
from c2r.mini.demo.stills import try_keyframes, try_references
from c2r.mini.demo.verdict import ROWS, findings
from c2r.mini.experiments.datasets import World
from c2r.mini.experiments.workspace import MiniWorkspace
from c2r.runtime.precision import best_device
from c2r.runtime.tensors import to_frames, to_tensor
from c2r.workflow.charts import loss_charts

NUM_PREVIEWS = 12
WORLD_MEASURES: dict[str, Callable[..., dict[str, Any]]] = {
    "no_colour": try_seeds,
    "references": try_references,
    "keyframes": try_keyframes,
}
"""By their key in the demo's settings and in `metrics.json`."""


def write_report(run: MiniWorkspace) -> None:
    """Evaluate a run whose training is done."""
    device, clips = best_device(), list(run.dataset.held_out())
    pipeline = C2RPipeline.from_pretrained(run.output / "model")
    generated, metrics = compare(clips, pipeline, Perceptual().to(device))
    stills = {}
    if isinstance(run.dataset, World):
        for key, measure in WORLD_MEASURES.items():
            options = dict(run.settings[key])
            metrics[key] = measure(pipeline, run.dataset.scenes()[: options.pop("num_scenes")], **options)
        stills = still_showcase(pipeline)
    write_json(run.output / "metrics.json", metrics)

    coarsener, scenes, fps = load_bridge(run.output / "bridge").to(device), [], pipeline.fps
    for clip in clips[:NUM_PREVIEWS]:
        rows = []
        for look, coarse in clip.coarse.items():
            pseudo = to_frames(coarsener(to_tensor(clip.real, device), look))
            rows.append(
                [coarse, *[blurred(coarse)] * (not run.uses_world), generated[clip.name, look], clip.real, pseudo]
            )
        scenes.append((clip, mosaic(rows, fps)))
    blockout, prompted = showcase(pipeline, clips)
    page = render(
        "mini/demo/report.html.j2",
        title="c2r demo",
        is_world=run.uses_world,
        coarse=mosaic([[blockout]], fps),
        prompted={prompt: mosaic([[video]], fps) for prompt, video in prompted.items()},
        stills={name: mosaic([[still], [video]], fps) for name, (still, video) in stills.items()},
        findings=findings(metrics),
        scenes=scenes,
        clips=clips,
        splits=read_index(run.data / "clips", "clips")["scenes"],
        metrics=metrics,
        rows=ROWS,
        charts=loss_charts(run.output / "logs"),
        fps=fps,
        lpips_stride=LPIPS_STRIDE,
    )
    write_text(run.output / "report.html", page)
