"""Pairs whose twin is a faceted render of the image's depth."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from c2r.media.decoding.images import IMAGE_SUFFIXES
from c2r.media.frames import Frame, aspects_differ
from c2r.media.reader import probe
from c2r.media.search import find_files
from c2r.prepare.editors.facets import Plane, render
from c2r.prepare.engine.jobs import Plan, Skip
from c2r.prepare.footage.excerpts import Excerpt
from c2r.prepare.footage.sources import SearchResult, Source
from c2r.prepare.pairs import PairRecipe

LEVELS = {"faceted-coarse": (900, 0.8), "faceted-coarser": (250, 0.35)}
"""Each look's vertices, and how much of the image's colour it keeps."""
_ENDINGS = (".depth", "_depth", "-depth")


@dataclass(kw_only=True)
class GeometryPairRecipe(PairRecipe):
    """Depth comes from `NAME.depth.npy`, `.png` or `.tif` beside an image, or else from a model.

    Args:
        looks: Which looks to make.
        depth_files: What those files hold. In both, 0 and NaN mean unknown; an infinite depth is the sky.
        depth_model: A transformers depth model. Unset, stills without a depth file are skipped.
    """

    looks: list[str] = field(default_factory=lambda: list(LEVELS))
    depth_files: Literal["depth", "disparity"] = "depth"
    depth_model: str | None = "depth-anything/Depth-Anything-V2-Small-hf"

    def available_looks(self) -> list[str]:
        return list(LEVELS)

    def find(self) -> SearchResult:
        found = super().find()
        folder = self.input if self.input.is_dir() else self.input.parent
        maps = [path for path in find_files(folder, {".npy", ".png", ".tif", ".tiff"}) if _is_depth(path)]
        self.maps = {path.with_name(path.stem[: -len(_ENDINGS[0])]): path for path in maps}
        found.sources = [source for source in found.sources if not _is_depth(source.path)]
        found.known -= set(maps)  # so that a depth map without an image is reported as unused
        return found

    def files_of(self, source: Source) -> list[Path]:
        return [source.path, *filter(None, [self._map_of(source.path)])]

    def start(self, plan: Plan, part: tuple[int, int]) -> bool:
        self.recent = threading.local()
        if self.depth_model and not all(self._map_of(one.source.path) for one in self.selections):
            from c2r.models.depth import DepthEstimator  # transformers takes seconds to import
            from c2r.prepare.engine.devices import use_device

            use_device(part)
            self.model = DepthEstimator(self.depth_model)
        return True

    def edit(self, still: Excerpt, look: str) -> Frame:
        if getattr(self.recent, "still", None) is not still:  # the looks of one still share its depth
            self.recent.disparity, self.recent.still = self._disparity(still), still
        return render(still.frames[0], self.recent.disparity, *LEVELS[look])

    def _map_of(self, path: Path) -> Path | None:
        return self.maps.get(path.with_suffix("")) if path.suffix.lower() in IMAGE_SUFFIXES else None

    def _disparity(self, still: Excerpt) -> Plane:
        path = self._map_of(still.source.path)
        if path is None and not self.depth_model:
            raise Skip("twins with no depth", str(still))
        if path is None:
            return self.model(still.frames[0])
        disparity = read_disparity(path, self.depth_files)
        if aspects_differ((disparity.shape[1], disparity.shape[0]), probe(still.source.path).size):
            raise Skip("twins with unusable depth", f"{path} has another aspect than its image")
        return np.ascontiguousarray(still.view.of_map(disparity).clip(disparity.min(), disparity.max()))


def read_disparity(path: Path, holds: str) -> Plane:
    """Read a map as inverse depth, filling each unknown pixel from the nearest known one."""
    try:
        is_array = path.suffix.lower() == ".npy"
        content = np.load(path) if is_array else cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
        values = np.atleast_3d(np.asarray(content, np.float32).squeeze())
    except (ValueError, EOFError, cv2.error) as error:
        raise Skip("twins with unusable depth", f"{path} is damaged") from error
    if values.ndim != 3 or not np.array_equal(values[..., 0], values[..., :3].max(-1), equal_nan=True):
        raise Skip("twins with unusable depth", f"{path} is not one grey channel; save the values, not a colour map")
    with np.errstate(divide="ignore"):
        disparity = 1 / values[..., 0] if holds == "depth" else values[..., 0]
    unknown = ~(np.isfinite(disparity) & (values[..., 0] > 0))
    if unknown.all():
        raise Skip("twins with unusable depth", f"{path} has no value above 0")
    return disparity[tuple(distance_transform_edt(unknown, return_distances=False, return_indices=True))]


def _is_depth(path: Path) -> bool:
    return path.stem.lower().endswith(_ENDINGS)
