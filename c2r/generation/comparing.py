"""A generated video beside its input."""

from pathlib import Path

import numpy as np

from c2r.generation.inputs import Inputs
from c2r.media.video import OpenVideo, Video


def side_by_side(inputs: Inputs, output: Path) -> Video:
    """Put the input to the left of what was made of it."""
    made = OpenVideo(output, inputs.rate)
    pairs = zip(
        inputs.video.frames(inputs.resampled_to, made.info.size), made.frames(None, made.info.size), strict=False
    )
    return Video((np.hstack(pair) for pair in pairs), inputs.rate, inputs.video.sound)
