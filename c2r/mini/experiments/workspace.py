"""The workspace of the demo and of the experiments: mini configs, on the procedural world or on footage."""

import itertools
from collections.abc import Iterable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from c2r.console import say
from c2r.errors import UserError
from c2r.files import clear_leftovers, shipped, write_json
from c2r.mini.experiments.datasets import Dataset, Footage, World
from c2r.workflow.stages import Stages, earlier_run, set_aside
from c2r.workflow.workspace import SHARDS, Workspace

OUTPUTS = (
    *("data", "logs", "decoder", "bridge", "bridges", "prior", "model"),
    *("scores", "metrics.json", "report.html"),
)


def take_over(output: Path, kind: str, request: dict[str, Any], inputs: Iterable[Path] = ()) -> None:
    """Make `output` the folder of the run that `request` describes. Another run there is moved aside, not lost."""
    for path, name in itertools.product(inputs, OUTPUTS):
        if path.resolve().is_relative_to((output / name).resolve()):
            raise UserError(f"{path} is inside {output / name}, which this {kind} writes; choose another --output.")
    marker = output / f"{kind}.json"
    if earlier_run(marker, kind) not in (None, request):
        aside = set_aside(output, [*OUTPUTS, marker.name])
        say(f"{output} held a run with other footage or settings, or of another release, which is now in {aside}.")
    clear_leftovers(output)
    write_json(marker, request)


class MiniWorkspace(Workspace):
    """One run. `settings` are as in configs/demo/full.yaml. Without footage, it learns the procedural world."""

    kind = "run"

    def __init__(self, output: Path, footage: Path | None, settings: Any, pairs: str | None = None) -> None:
        """The overlays in configs/world/ or configs/footage/ are merged onto the mini configs."""
        self.uses_world = not footage and not pairs
        overlays = shipped("configs/world" if self.uses_world else "configs/footage")
        configs = {kind: [shipped(f"configs/{kind}/mini.yaml"), *overlays.glob(f"{kind}.yaml")] for kind in SHARDS}
        super().__init__(output, configs | {"cache": [shipped("data_recipes/mini/cache.yaml")]}, settings)
        self.dataset: Dataset = Footage(footage, settings) if footage else World(settings)
        inputs = [Path(path) for path in (footage, pairs) if path]
        request = {"settings": settings, "material": self.dataset.identity, "version": version("c2r")}
        take_over(output, self.kind, request, inputs)

    def data_stages(self, *kinds: str) -> Stages:
        """Return the stages that make any of `pairs` and `clips`."""
        return {kind: (self.path(kind), partial(self.dataset.prepare, kind, self.path(kind))) for kind in kinds}
