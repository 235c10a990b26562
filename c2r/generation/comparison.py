"""A generated video beside its input."""

from pathlib import Path
from typing import Any

import numpy as np

from c2r.generation.inputs import CoarseInput
from c2r.media.outputs import read_record
from c2r.media.video import OpenVideo, Video


def side_by_side(coarse: CoarseInput, output: Path) -> Video:
    """Put the input to the left of the video that was generated from it, whose record this one gets too."""
    generated = OpenVideo(output, coarse.rate)
    size = generated.info.size
    pairs = zip(coarse.video.frames(coarse.resampled_to, size), generated.frames(None, size), strict=False)
    frames = (np.hstack(pair) for pair in pairs)
    return Video(frames, coarse.rate, coarse.video.sound, comparison_record(read_record(output)), coarse.paths)


def comparison_record(record: dict[str, Any]) -> dict[str, Any]:
    """Mark a record as that of a side-by-side video."""
    return record and record | {"side_by_side": True}
