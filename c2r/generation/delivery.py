"""Put generated frames into a `Video`, with the rate, the sound and the record that go with them."""

from collections.abc import Callable, Iterator
from typing import Any

from c2r.console import progress
from c2r.generation.inputs import CoarseInput
from c2r.generation.methods.base import Method, Preview
from c2r.generation.options import GenerationOptions
from c2r.generation.windowing.frames import generate_frames
from c2r.media.frames import Frame
from c2r.media.video import Video


def generate_video(
    method: Method,
    coarse: CoarseInput,
    options: GenerationOptions,
    record: dict[str, Any],
    on_progress: Callable[[float], None] = lambda _: None,
    on_preview: Preview | None = None,
    show_progress: bool = False,
) -> Video[Iterator[Frame]]:
    """Return a video whose frames are generated as they are read."""
    frames = generate_frames(method, coarse, options, on_progress)
    if show_progress:
        frames = progress(frames, "Generating", coarse.num_frames)
    return Video(frames, coarse.rate, coarse.video.sound, record, coarse.paths)
