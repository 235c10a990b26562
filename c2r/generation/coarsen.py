"""Real video in, the bridge's pseudo-coarse video out."""

from collections.abc import Iterator

from c2r.console import progress
from c2r.generation.windows import windows
from c2r.media.frames import Frame, resize
from c2r.media.video import VideoSource, fit_video
from c2r.models.bridge import Coarsener
from c2r.models.encoder import FRAMES_PER_PASS
from c2r.models.tensors import to_frames, to_tensor


def coarsen(
    coarsener: Coarsener, video: VideoSource, look: str, fps: float, show_progress: bool = False
) -> Iterator[Frame]:
    """Yield pseudo-coarse frames at `fps`, with the video's aspect and about the bridge's pixel count."""
    real = fit_video(video, fps, coarsener.size, coarsener.bridge.backbone.spec.cell)
    frames = progress(real.frames, "Coarsening", real.num_frames) if show_progress else real.frames
    device = next(coarsener.parameters()).device
    for window in windows(frames, FRAMES_PER_PASS):
        pseudo = to_frames(coarsener(to_tensor(window, device), look))
        yield from (resize(frame, real.output_size) for frame in pseudo)
