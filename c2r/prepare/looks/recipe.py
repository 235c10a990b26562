"""The recipes whose looks are drawn here: the built-in ones, and the user's own."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from c2r.errors import UserError
from c2r.media.decoding.images import IMAGE_SUFFIXES
from c2r.media.frames import Frame, aspects_differ
from c2r.media.reader import probe
from c2r.media.search import find_files
from c2r.prepare.editors import filters
from c2r.prepare.editors.facets import Plane
from c2r.prepare.engine.jobs import Plan, Skip
from c2r.prepare.footage.excerpts import Excerpt
from c2r.prepare.footage.sources import SearchResult, Source
from c2r.prepare.looks.catalogue import DEFAULT_LOOKS, FACETED_LOOKS, LOOKS, Look, build_look, code_of, needs_depth
from c2r.prepare.looks.depth_maps import guess_disparity, read_disparity, sharpened
from c2r.prepare.pairs import PairRecipe

GUESS = "guess"
_ENDINGS = (".depth", "_depth", "-depth")


@dataclass(kw_only=True)
class LookPairRecipe(PairRecipe):
    """Images and video frames to pairs. Depth comes from `NAME.depth.npy`, `.png` or `.tif`, or else from a model.

    Args:
        looks: Which looks to make, where `module.name` is one of your own. By default, the recipe's usual ones and
            those of `styles`.
        styles: Looks of your own, by name. In each, `look` is a built-in look or your `module.name`, and the other
            keys are its parameters.
        depth_files: What those files hold. In both, 0 and NaN mean unknown; an infinite depth is the sky.
        depth_model: A transformers depth model, or `guess` to make depth up from the picture's regions. Unset, stills
            without a depth file get only the looks that need none.
    """

    looks: list[str] = field(default_factory=list)
    styles: dict[str, dict[str, Any]] = field(default_factory=dict)
    depth_files: Literal["depth", "disparity"] = "depth"
    depth_model: str | None = "depth-anything/Depth-Anything-V2-Small-hf"

    usual_looks: ClassVar[tuple[str, ...]] = DEFAULT_LOOKS

    def __post_init__(self) -> None:
        super().__post_init__()
        names = [look.rpartition(".")[2].lower() for look in self.looks]
        imported = {name: {"look": look} for name, look in zip(names, self.looks, strict=True) if "." in look}
        self.styles = self.styles | {name: self.styles.get(name, {}) | style for name, style in imported.items()}
        self.catalogue: dict[str, Look] = LOOKS | {name: build_look(name, style) for name, style in self.styles.items()}
        self.looks = names or list(dict.fromkeys([*self.usual_looks, *self.styles]))
        self.depth_looks = {name for name, look in self.catalogue.items() if name in self.looks and needs_depth(look)}
        self.maps: dict[Path, Path] = {}

    def available_looks(self) -> list[str]:
        return list(self.catalogue)

    def settings(self) -> dict[str, Any]:
        unused = ["styles"] * (not self.styles) + ["depth_files", "depth_model"] * (not self.depth_looks)
        return {key: value for key, value in super().settings().items() if key not in unused}

    def plan(self) -> Plan:
        plan = super().plan()
        if code := [*filter(None, (code_of(self.catalogue[look]) for look in self.looks))]:
            plan.inputs = [plan.inputs, code]
        return plan

    def find(self) -> SearchResult:
        found = super().find()
        if self.depth_looks:
            folder = self.input if self.input.is_dir() else self.input.parent
            maps = [path for path in find_files(folder, {".npy", ".png", ".tif", ".tiff"}) if _is_depth(path)]
            self.maps = {path.with_name(path.stem[: -len(_ENDINGS[0])]): path for path in maps}
            found.sources = [source for source in found.sources if not _is_depth(source.path)]
            found.known -= set(maps)  # so that a depth map without an image is reported as unused
        return found

    def files_of(self, source: Source) -> list[Path]:
        return [source.path, *filter(None, [self._map_of(source.path)])]

    def start(self, plan: Plan, part: tuple[int, int]) -> bool:
        self.recent, self.estimate = threading.local(), guess_disparity
        lacks_depth = self.depth_looks and not all(self._map_of(one.source.path) for one in self.selections)
        if lacks_depth and self.depth_model and self.depth_model != GUESS:
            from c2r.models.depth import DepthEstimator  # transformers takes seconds to import
            from c2r.prepare.engine.devices import use_device

            model = DepthEstimator(self.depth_model, use_device(part))
            self.estimate = lambda frame: sharpened(model(frame))
        return True

    def edit(self, still: Excerpt, look: str) -> Frame:
        frame, depth = still.frames[0], {}
        if look in self.depth_looks:
            if getattr(self.recent, "still", None) is not still:  # the looks of one still share its depth
                self.recent.disparity, self.recent.still = self._disparity(still), still
            depth["disparity"] = self.recent.disparity.copy()
        twin = self.catalogue[look](frame.copy(), **depth)  # copies, since a user's look may draw in place
        if not isinstance(twin, np.ndarray) or (twin.dtype, twin.shape) != (frame.dtype, frame.shape):
            found = f"{twin.dtype} {twin.shape}" if isinstance(twin, np.ndarray) else type(twin).__name__
            raise UserError(f"The look {look} returned {found}; return a uint8 array of shape {frame.shape}.")
        return twin

    def _map_of(self, path: Path) -> Path | None:
        return self.maps.get(path.with_suffix("")) if path.suffix.lower() in IMAGE_SUFFIXES else None

    def _disparity(self, still: Excerpt) -> Plane:
        path = self._map_of(still.source.path)
        if path is None and not self.depth_model:
            raise Skip("twins with no depth", str(still))
        if path is None:
            return self.estimate(still.frames[0])
        disparity = read_disparity(path, self.depth_files)
        if aspects_differ((disparity.shape[1], disparity.shape[0]), probe(still.source.path).size):
            raise Skip("twins with unusable depth", f"{path} has another aspect than its image")
        return np.ascontiguousarray(still.view.of_map(disparity).clip(disparity.min(), disparity.max()))


@dataclass(kw_only=True)
class FilterPairRecipe(LookPairRecipe):
    """The same, with the four filters as its usual looks."""

    usual_looks = tuple(filters.LOOKS)


@dataclass(kw_only=True)
class GeometryPairRecipe(LookPairRecipe):
    """The same, with the two faceted renders as its usual looks."""

    usual_looks = tuple(FACETED_LOOKS)


def _is_depth(path: Path) -> bool:
    return path.stem.lower().endswith(_ENDINGS)
