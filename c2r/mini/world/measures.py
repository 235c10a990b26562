"""Score a video against the true renders of its scene. Nothing here is learned."""

import cv2
import numpy as np
from scipy.ndimage import binary_dilation, distance_transform_edt

from c2r.media.frames import Frames
from c2r.mini.world.appearance import WORDINGS
from c2r.mini.world.scene import Shot
from c2r.mini.world.tracing import GROUND

MIN_SHADOW_PIXELS = 10
"""In a frame, on average. A shot with fewer has its shadows out of sight."""


class Judge:
    """The true renders of one shot that the metrics compare a video with."""

    def __init__(self, shot: Shot) -> None:
        appearance, geometry = shot.scene.appearance, shot.geometry
        self.scene, self.true = shot.scene, shot.finished()
        self.alternatives = {name: [shot.finished(one) for one in appearance.alternatives(name)] for name in WORDINGS}
        self.matte = geometry.matte()
        self.empty = shot.without_shapes().finished()
        is_ground = geometry.average(geometry.surfaces == GROUND) == 1
        shadow = geometry.average(shot.shadows(appearance.light))
        self.shaded, self.lit = is_ground & (shadow == 1), is_ground & (shadow == 0)
        nearest = (distance_transform_edt(matte < 1, return_indices=True)[1] for matte in self.matte)
        self.shape_colours = np.stack([frame[*places] for frame, places in zip(self.true, nearest, strict=True)])
        """The true video, with each shape's colours spread outwards over everything else."""

    def scores(self, video: Frames) -> dict[str, float]:
        """Return each attribute's prompt accuracy, `iou`, `edge_sharpness` and, if shadows show, `shadow_depth`."""
        scores = {name: float(self.matches_prompt(video, name)) for name in WORDINGS}
        scores |= {"iou": iou(self.shapes_in(video), self.matte > 0.5), "edge_sharpness": self.edge_sharpness(video)}
        if self.shaded.sum() >= MIN_SHADOW_PIXELS * len(video):
            scores["shadow_depth"] = self._darkening(video) / self._darkening(self.true)
        return scores

    def matches_prompt(self, video: Frames, attribute: str) -> bool:
        """Tell whether it is nearer the true render than any render with another value of the attribute."""
        error = squared_error(video, self.true).mean()
        return all(error < squared_error(video, alternative).mean() for alternative in self.alternatives[attribute])

    def shapes_in(self, video: Frames) -> np.ndarray:
        """Mark the pixels that are more like the nearest true shape than like the sky, ground or shadow behind."""
        behind = np.where(self.matte[..., None] == 0, self.true, self.empty)
        return squared_error(video, self.shape_colours) < squared_error(video, behind)

    def edge_sharpness(self, video: Frames) -> float:
        """Compare the steepest step near each point of the true outlines with the true video's, which scores 1."""
        inside = self.matte > 0.5
        outline = np.stack([binary_dilation(frame) & ~frame for frame in inside])
        return float(_steepest(video)[outline].mean() / _steepest(self.true)[outline].mean())

    def _darkening(self, video: Frames) -> float:
        """Return how much darker the ground is in the true shadows than outside them, relative to the empty scene."""
        gain = video.mean(-1) / self.empty.mean(-1)
        return float(1 - gain[self.shaded].mean() / max(gain[self.lit].mean(), 1e-6))


def colours_in(video: Frames, shot: Shot) -> list[str]:
    """Name the colour of the shapes in each frame: that of the true render which the frame is nearest."""
    colours, own = list(WORDINGS["colour"]), shot.scene.appearance
    errors = [squared_error(video, shot.finished(own._replace(colour=colour))).mean((1, 2)) for colour in colours]
    return [colours[nearest] for nearest in np.argmin(errors, axis=0)]


def squared_error(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Sum it over each pixel's channels."""
    difference = np.subtract(first, second, dtype=np.float32)
    return np.einsum("...c,...c->...", difference, difference)


def iou(first: np.ndarray, second: np.ndarray) -> float:
    """Return the intersection of two masks over their union."""
    return float((first & second).sum() / max(1, (first | second).sum()))


def _steepest(video: Frames) -> np.ndarray:
    """Return the largest difference between neighbouring pixels within one pixel of each."""
    across, down = (squared_error(video, np.roll(video, 1, axis)) for axis in (2, 1))
    across[:, :, 0] = down[:, 0] = 0
    return np.sqrt([cv2.dilate(frame, np.ones((3, 3), np.uint8)) for frame in across + down])
