"""`c2r eval gap`: how far a bridge's pseudo-coarse videos lie from actual renders, as the adapters would see them."""

from collections import defaultdict
from pathlib import Path

from c2r.errors import UserError
from c2r.evaluation.reports.pages import write_results
from c2r.evaluation.reports.tables import Column, Table
from c2r.evaluation.videos import Cut, VideoSet
from c2r.exports.bridge import load_bridge
from c2r.media.frames import Frame, Frames
from c2r.media.sheets import strip, write_sheet
from c2r.metrics.frechet import Moments, frechet_distance
from c2r.models.encoder import DinoEncoder
from c2r.runtime.precision import best_device
from c2r.runtime.tensors import to_frames, to_tensor

NUM_FRAMES, FPS = 8, 2
"""A low rate, since neighbouring frames have nearly the same features."""
NUM_PREVIEWS = 6
HALVES, REAL = "two halves of the renders", "real footage"


def evaluate_gap(bridge: Path, videos: VideoSet, renders: VideoSet, output: Path) -> None:
    """Print the distances, and write `gap.*` in `output`."""
    device = best_device()
    coarsener = load_bridge(bridge).to(device)
    encoder = DinoEncoder.from_description(coarsener.decoder.encoder).to(device)
    cut = Cut(coarsener.size, NUM_FRAMES, FPS)
    moments: dict[str, Moments] = defaultdict(Moments)
    previews: dict[str, list[Frame]] = defaultdict(list)

    def add(name: str, frames: Frames) -> None:
        features = encoder.control_features(to_tensor(frames, device))
        moments[name] += Moments.of(
            features - features.mean((1, 2), keepdim=True)
        )  # a frame's mean mostly encodes content
        if len(previews[name]) < NUM_PREVIEWS:
            previews[name].append(frames[len(frames) // 2].copy())

    num_renders = 0
    for num_renders, (_, frames) in enumerate(renders.read(cut), 1):
        add(f"renders {num_renders % 2}", frames)
    if num_renders < 2:
        raise UserError(f"{renders.path} has one render, and a yardstick needs two halves; give a folder of several.")
    for _, real in videos.read(cut):
        add(REAL, real)
        for look in coarsener.looks:
            add(look, to_frames(coarsener(to_tensor(real, device), look)))

    halves = moments["renders 0"], moments["renders 1"]
    looks = {look: frechet_distance(moments[look], halves[0] + halves[1]) for look in coarsener.looks}
    baselines = {HALVES: frechet_distance(*halves), REAL: frechet_distance(moments[REAL], halves[0] + halves[1])}
    nearest = min(looks, key=looks.__getitem__)
    verdict = "nearer to them than" if looks[nearest] < baselines[REAL] else "no nearer to them than"
    notes = [
        f"The nearest look to your {num_renders} renders is {nearest}. It is {verdict} real footage is.",
        "The two halves show how much your renders differ among themselves. Distances grow with any difference in "
        "content, and with few videos.",
        f"{output / 'gap.png'} shows each set.",
    ]
    rows = {name: {"distance": value} for name, value in (looks | baselines).items()}
    columns = [Column("distance", "Fréchet distance of control features ↓", 2)]
    sheet = {"your renders": (previews["renders 1"] + previews["renders 0"])[:NUM_PREVIEWS]}
    sheet |= {f"{name}: {rows[name]['distance']:.2f}": previews[name] for name in [*looks, REAL]}
    write_sheet(output / "gap.png", [(label, strip(panels)) for label, panels in sheet.items()], columns=1)
    results = {"looks": looks, "halves": baselines[HALVES], "real": baselines[REAL], "nearest": nearest}
    write_results(output / "gap", results, [Table("Gap to the renders", "set", columns, rows, notes)])
