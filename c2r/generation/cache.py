"""What the takes of one shot share, so that no input is probed, hashed or encoded twice."""

from collections.abc import Callable, Hashable
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from c2r.media.video import OpenVideo, VideoSource

if TYPE_CHECKING:
    from torch import Tensor

MAX_SECONDS = 2 * 3600
MAX_CONTROL_BYTES = 2**32


class InputCache:
    """Give one to every take of a shot, and drop it after the last: it does not notice that a file has changed.

    Args:
        max_control_bytes: How much encoded control is kept, in main memory. Later windows are encoded for each take.
    """

    def __init__(self, max_control_bytes: int = MAX_CONTROL_BYTES) -> None:
        self.free_bytes = max_control_bytes
        self._videos: dict[object, OpenVideo] = {}
        self.hashes: dict[OpenVideo, str] = {}
        self._controls: dict[Hashable, tuple[Tensor, Any]] = {}

    def open(
        self, source: VideoSource, fps: float | Fraction | None, default_fps: float | Fraction, layer: str | None = None
    ) -> OpenVideo:
        """Open a source as `OpenVideo` does."""
        key = id(source) if isinstance(source, np.ndarray) else source, fps, layer
        video = self._videos.get(key)
        if video is None or (video.is_rate_assumed and video.info.fps != default_fps):
            video = self._videos[key] = OpenVideo(source, fps, MAX_SECONDS, layer, default_fps)
        return video

    def once(self, window: Hashable, encoder: Hashable, encode: Callable[[], "Tensor"]) -> "Tensor":
        """Return `encode()`, or what it gave before for this window and encoder."""
        if stored := self._controls.get((window, encoder)):
            return stored[0].to(stored[1])
        control = encode()
        if control.nbytes <= self.free_bytes:
            self.free_bytes -= control.nbytes
            self._controls[window, encoder] = control.cpu(), control.device
        return control
