"""Real video in, the bridge's pseudo-coarse video out."""

import math
from collections.abc import Iterator
from fractions import Fraction

from c2r.console import progress
from c2r.generation.windowing.windows import windows
from c2r.media.frames import Frame, fit_size, resize
from c2r.media.video import OpenVideo, VideoSource
from c2r.models.bridge import Coarsener
from c2r.models.encoder import FRAMES_PER_PASS
from c2r.runtime.tensors import to_frames, to_tensor


def coarsen(
    coarsener: Coarsener, video: VideoSource, look: str, fps: float | Fraction, show_progress: bool = False
) -> Iterator[Frame]:
    """Yield pseudo-coarse frames at `fps`, with the video's aspect and about the bridge's pixel count."""
    real, num_pixels = OpenVideo(video, fps), math.prod(coarsener.size)
    frames = real.frames(fps, fit_size(real.info.size, num_pixels, coarsener.bridge.backbone.spec.cell))
    device = next(coarsener.parameters()).device
    if show_progress:
        frames = progress(frames, "Coarsening", real.info.num_frames(fps))
    for window in windows(frames, FRAMES_PER_PASS):
        pseudo = to_frames(coarsener(to_tensor(window, device), look))
        yield from (resize(frame, fit_size(real.info.size, num_pixels, 2)) for frame in pseudo)
