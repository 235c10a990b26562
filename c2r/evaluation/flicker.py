"""`c2r eval flicker`: the paper's Table 1, for any bridges on any videos."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.stats import kendalltau

from c2r.data.pairs import PairDataModule
from c2r.errors import UserError
from c2r.evaluation import paper
from c2r.evaluation.fidelity import FIDELITY_COLUMNS, fidelity
from c2r.evaluation.reports.intervals import by_metric, estimate
from c2r.evaluation.reports.pages import VideoGrid, video_grid, write_results
from c2r.evaluation.reports.tables import Column, Table
from c2r.evaluation.videos import Cut, VideoSet
from c2r.exports.bridge import load_bridge
from c2r.media.frames import Frames, Size
from c2r.metrics import BoundaryDice, MotionError, PerceptualFlicker, SmoothedFlicker
from c2r.metrics.base import Clip
from c2r.metrics.flow import choose_flow
from c2r.metrics.perceptual import VGG_WEIGHTS, Perceptual
from c2r.prepare.editors.filters import LOOKS
from c2r.runtime.precision import best_device
from c2r.runtime.tensors import to_frames, to_tensor

TRUE_COARSE = "true coarse"
NUM_PREVIEWS, MAX_PAIRS = 12, 1000
COLUMNS = [
    Column("perceptual_flicker", "perceptual flicker ↓"),
    Column("smoothed_flicker", "smoothed flicker ↓"),
    Column("motion_error", "motion error ↓"),
    Column("boundary_dice", "boundary Dice ↑"),
]

type VideoPair = tuple[str, Frames, Frames | None]
"""A real video's title, its frames and, if it is known, its true coarse video."""


def name_bridges(folders: Sequence[Path]) -> dict[str, Path]:
    """Name the bridges by the shortest path suffixes that are all different."""
    paths = list(dict.fromkeys(folder.resolve() for folder in folders))
    for depth in itertools.count(1):
        names = ["/".join(path.parts[-depth:]) for path in paths]
        if len({TRUE_COARSE, *names}) > len(paths):
            break
    return dict(zip(names, paths, strict=True))


def held_out_pairs(shards: str | Path, look: str, size: Size) -> Iterator[tuple[Frames, Frames]]:
    """Yield the real and the coarse image of the test pairs, or else of the validation pairs, as clips of one frame."""
    data = PairDataModule(shards, size, 1, [look])
    examples = data.examples("test" if data.usable("test") else "val")
    for example in (examples[position] for position in range(min(len(examples), MAX_PAIRS))):
        yield to_frames(example.real), to_frames(example.coarse)


class FlickerTable:
    """Scores bridges in one look."""

    def __init__(
        self, bridges: Mapping[str, Path], look: str | None = None, flow: str = "dis", vgg: str = VGG_WEIGHTS
    ) -> None:
        """`look` is by default the first bridge's first. `flow` is `dis` or `raft`."""
        self.device, self.flow_name = best_device(), flow.upper()
        self.bridges = {name: load_bridge(folder).to(self.device) for name, folder in bridges.items()}
        self.look = look or next(iter(self.bridges.values())).looks[0]
        for name, bridge in self.bridges.items():
            if self.look not in bridge.looks:
                raise UserError(f"{bridges[name]} has no look '{self.look}'; choose from {', '.join(bridge.looks)}.")
        estimator = choose_flow(flow)
        self.perceptual = Perceptual(vgg).to(self.device)
        metrics = (
            PerceptualFlicker(self.perceptual),
            SmoothedFlicker(),
            MotionError(estimator),
            BoundaryDice(estimator),
        )
        self.metrics = {column.key: metric.to(self.device) for column, metric in zip(COLUMNS, metrics, strict=True)}

    def with_true_coarse(self, title: str, real: Frames) -> VideoPair:
        """Add the true coarse video, if the look is one of the built-in filters."""
        return title, real, LOOKS[self.look].video(real) if self.look in LOOKS else None

    def read(self, videos: VideoSet, cut: Cut) -> Iterator[VideoPair]:
        """Yield the videos for `write`."""
        return itertools.starmap(self.with_true_coarse, videos.read(cut, min_frames=2))

    def write(self, videos: Iterable[VideoPair], cut: Cut, pairs: str | Path | None, output: Path) -> None:
        """Score, print, and write `flicker.*` in `output`. Fidelity uses `pairs`, or else the true coarse videos."""
        records: dict[str, list[dict[str, float]]] = defaultdict(list)
        grids: list[VideoGrid] = []
        for real, coarse in held_out_pairs(pairs, self.look, cut.size) if pairs else ():
            for name, frames in self._coarsen(real).items():
                records[name].append(fidelity(frames, coarse, self.perceptual))
        for title, real, true_coarse in videos:
            pseudo, reference = self._coarsen(real), Clip(to_tensor(real, torch.device("cpu")))
            true = {} if true_coarse is None else {TRUE_COARSE: true_coarse}
            for name, frames in (pseudo | true).items():
                clip = Clip(to_tensor(frames, torch.device("cpu")))
                records[name].append({key: metric.score(clip, reference) for key, metric in self.metrics.items()})
                if true and name in pseudo and not pairs:
                    records[name].append(fidelity(frames, true[TRUE_COARSE], self.perceptual))
            if len(grids) < NUM_PREVIEWS:
                grids.append(video_grid(title, {"real video": real} | true | pseudo, cut.fps))
        scores = {name: by_metric(rows) for name, rows in records.items()}
        results = {name: {key: estimate(values) for key, values in row.items()} for name, row in scores.items()}
        first = scores[next(iter(self.bridges))]
        notes = [
            f"{len(first['motion_error'])} videos at {cut}, with {self.flow_name} flow. "
            "Brackets hold 95% bootstrap intervals.",
            self._fidelity_note(pairs, len(first.get("psnr", []))),
        ]
        steps = {name: bridge.recipe["steps"] for name, bridge in self.bridges.items() if bridge.recipe}
        if len(set(steps.values())) > 1:
            notes.append(f"They trained for unequal steps: {', '.join(f'{name} {n}' for name, n in steps.items())}.")
        table = Table(f"Flicker in the look {self.look}", "bridge", COLUMNS + FIDELITY_COLUMNS, results, notes)
        write_results(
            output / "flicker", results, [self._with_paper_columns(table), *self._paired_differences(scores)], grids
        )

    def _coarsen(self, real: Frames) -> dict[str, Frames]:
        pixels = to_tensor(real, self.device)
        return {name: to_frames(bridge(pixels, self.look)) for name, bridge in self.bridges.items()}

    def _fidelity_note(self, pairs: str | Path | None, count: int) -> str:
        if not count:
            return "Fidelity is not measured, and a constant picture would win on flicker; give --pairs."
        where = f"on {count} held-out pairs of {pairs}" if pairs else "against the true coarse videos"
        return f"PSNR and LPIPS are fidelity, {where}: without it, a constant picture would win on flicker."

    def _with_paper_columns(self, table: Table) -> Table:
        rows = {name: row for name, bridge in self.bridges.items() if (row := paper.row_of(bridge.recipe))}
        if not rows:
            return table
        columns = [Column(f"paper_{column.key}", f"paper: {column.title}", 4) for column in COLUMNS]
        reported = {name: dict(zip((c.key for c in columns), paper.TABLE_1[rows[name]], strict=True)) for name in rows}
        notes = [
            "The paper's columns are as it reports them for the same recipe. Its definitions, data and scale are not "
            "these, so only the ordering can be compared."
        ]
        if len(set(rows.values())) > 2:
            taus = []
            for column, paper_column in zip(COLUMNS, columns, strict=True):
                means = [getattr(table.rows[name][column.key], "mean") for name in rows]  # noqa: B009
                tau = kendalltau(means, [reported[name][paper_column.key] for name in rows]).statistic
                taus.append(f"{column.title[:-2]} {tau:+.2f}")
            notes.append(f"Agreement of the two orderings (Kendall's τ, from -1 to +1): {', '.join(taus)}.")
        cells = {name: {**row, **reported.get(name, {})} for name, row in table.rows.items()}
        return Table(table.title, table.heading, [*table.columns, *columns], cells, table.notes + notes)

    def _paired_differences(self, scores: Mapping[str, Mapping[str, list[float]]]) -> list[Table]:
        chosen = (name for name, bridge in self.bridges.items() if paper.row_of(bridge.recipe) == paper.CHOSEN)
        baseline = next(chosen, next(iter(self.bridges)))
        rows = {
            name: {key: estimate(np.subtract(values, scores[baseline][key])) for key, values in scores[name].items()}
            for name in self.bridges
            if name != baseline
        }
        note = "Videos differ more than bridges do. These intervals cancel that. They do not cover training seeds."
        title = f"Difference from {baseline}, video by video"
        return [Table(title, "bridge", COLUMNS + FIDELITY_COLUMNS, rows, [note], is_signed=True)] if rows else []
