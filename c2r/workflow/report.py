"""Score a run's model on held-out clips, and write `metrics.json` and a self-contained `report.html`."""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from c2r.console import progress
from c2r.data.shards import ShardReader, Split, num_samples, read_index
from c2r.evaluation.fidelity import FIDELITY_COLUMNS, fidelity
from c2r.evaluation.reports.intervals import by_metric
from c2r.evaluation.reports.pages import render, video_grid
from c2r.evaluation.reports.tables import Column, Table
from c2r.evaluation.videos import Cut
from c2r.exports.bridge import load_bridge
from c2r.exports.format import read_export
from c2r.files import write_json, write_text
from c2r.generation.pipeline import C2RPipeline
from c2r.media.frames import Frames, crop
from c2r.metrics.perceptual import Perceptual
from c2r.prepare.footage.selection import spread
from c2r.runtime.precision import best_device
from c2r.runtime.tensors import to_frames, to_tensor
from c2r.workflow.charts import loss_charts
from c2r.workflow.scales import ReportSettings
from c2r.workflow.workspace import Workspace

ROWS = {
    "generated": "generated",
    "coarse_input": "the coarse input, unchanged",
    "prior_only": "the prior, with no control",
}
SPLIT_NOTES: dict[Split, str] = {
    "test": "These scenes were held out from all training.",
    "val": "These are validation scenes, which nothing was trained on.",
    "train": "The footage has too few scenes to hold any out, so these are training clips, and flatter the model.",
}
PANEL_WIDTH = 416
"""The most that a video has on the page, which keeps the file small."""


@dataclass
class Example:
    """A real clip, and the bridge's coarse version of it."""

    title: str
    caption: str
    real: Frames
    coarse: Frames


def write_report(run: Workspace, settings: ReportSettings) -> None:
    """Evaluate a run whose training is done."""
    manifest, index = read_export(run.path("adapter"), "model"), read_index(run.path("clips"), "clips")
    clip, split = manifest["clip"], next(split for split in SPLIT_NOTES if num_samples(index, split))
    cut = Cut(tuple(manifest["sampling"]["size"] or clip["size"]), clip["num_frames"], clip["fps"])
    # All at once, so that the bridge has left the GPU before the prior arrives.
    examples = list(_examples(run, ShardReader(run.path("clips"), index, split), cut, settings.num_clips))
    pipeline, perceptual = C2RPipeline.from_pretrained(run.path("adapter")), Perceptual(settings.vgg)
    scores, grids = defaultdict(list), []
    for seed, example in enumerate(progress(examples, "Generating", len(examples))):
        videos = {"coarse_input": example.coarse}
        for row, control in (("generated", True), ("prior_only", False)):
            video = pipeline(example.coarse, example.caption, seed=seed, control=control)
            videos[row] = _resized(video.frames, cut.size)
        for row in ROWS:
            scores[row].append(fidelity(videos[row], example.real, perceptual))
        size = (width := min(PANEL_WIDTH, cut.size[0]), cut.size[1] * width // cut.size[0] // 2 * 2)
        panels = {"input": example.coarse, "generated": videos["generated"], "real": example.real}
        grids.append(video_grid(example.title, {name: _resized(v, size) for name, v in panels.items()}, cut.fps))
    means = {row: {key: fmean(values) for key, values in by_metric(scores[row]).items()} for row in ROWS}
    notes = [
        f"{len(examples)} clips at {cut}, against the real ones. {SPLIT_NOTES[split]}",
        "Each input is the bridge's coarse version of the real clip. Your own renders differ from those, and a look "
        "that hides the colours leaves them to the prompt, so judge by the videos too.",
    ]
    tables = [Table("Scores", "video", FIDELITY_COLUMNS, {title: means[row] for row, title in ROWS.items()}, notes)]
    write_json(run.output / "metrics.json", means | {"split": split, "num_clips": len(examples)})
    print(tables[0].text(120))
    if (gap := run.output / "gap/gap.json").is_file():
        tables.append(_gap_table(json.loads(gap.read_bytes())))
    values = {"tables": tables, "grids": grids, "charts": loss_charts(run.output / "logs")}
    page = render("workflow/templates/report.html.j2", title="c2r train", licences=manifest["licences"], **values)
    write_text(run.output / "report.html", page)


def _examples(run: Workspace, clips: ShardReader, cut: Cut, count: int) -> Iterator[Example]:
    """Spread the examples over the clips, and give them the looks in turn."""
    coarsener = load_bridge(run.path("bridge")).to(device := best_device())
    for number, look in zip(spread(min(count, len(clips)), len(clips)), itertools.cycle(coarsener.looks)):
        with clips.decoding(number) as sample:
            real, caption, origin = cut.read(sample["mp4"]), sample["txt"].decode(), json.loads(sample["json"])
        title = f"{origin['source']} at {origin['start']:.1f} s, as {look}" + f": “{caption}”" * bool(caption)
        yield Example(title, caption, real, to_frames(coarsener(to_tensor(real, device), look)))


def _resized(frames: Frames, size: tuple[int, int]) -> Frames:
    return np.stack([crop(frame, size) for frame in frames])


def _gap_table(gap: dict) -> Table:
    distances = gap["looks"] | {"real footage": gap["real"], "two halves of your renders": gap["halves"]}
    rows = {name: {"distance": value} for name, value in distances.items()}
    notes = [f"The nearest look is {gap['nearest']}. gap/gap.png shows each beside your renders."]
    return Table("Gap to your renders", "look", [Column("distance", "Fréchet distance ↓", 2)], rows, notes)
