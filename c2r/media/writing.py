"""Write H.264 video, converted to and tagged as BT.709, which browsers and editors play."""

import io
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.video.reformatter import (
    ColorPrimaries,
    ColorRange,
    Colorspace,
    ColorTrc,
    Interpolation,
    VideoReformatter,
)

from c2r.errors import UserError
from c2r.files import staged
from c2r.media.frames import Frame

CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}


def container_for(path: Path) -> str:
    """Name the container format that a file's suffix asks for."""
    if path.suffix.lower() not in CONTAINERS:
        raise UserError(f"{path} cannot be written; end its name in one of {', '.join(CONTAINERS)}.")
    return CONTAINERS[path.suffix.lower()]


def write_video(path: Path, frames: Iterable[Frame], fps: float | Fraction, crf: int = 14) -> None:
    """Write frames as they arrive. The file appears only when it is complete."""
    container = container_for(path)
    with staged(path) as partial, partial.open("wb") as file:
        _encode(file, container, frames, fps, crf, "yuv420p")


def encode_video(frames: Iterable[Frame], fps: float | Fraction, crf: int = 14, full_chroma: bool = False) -> bytes:
    """Return the content of an MP4 file. `full_chroma` keeps colour edges sharp, but browsers will not play it."""
    file = io.BytesIO()
    _encode(file, "mp4", frames, fps, crf, "yuv444p" if full_chroma else "yuv420p")
    return file.getvalue()


def _encode(
    file: BinaryIO, container: str, frames: Iterable[Frame], fps: float | Fraction, crf: int, layout: str
) -> None:
    with av.open(file, "w", format=container) as output:
        rate = Fraction(fps).limit_denominator(1001)
        # Without `cpu-independent`, x264's AVX-512 code gives other bytes from run to run at some sizes.
        options = {"crf": str(crf), "preset": "veryfast", "x264-params": "cpu-independent=1"}
        stream = output.add_stream("libx264", rate=rate, options=options)
        codec = stream.codec_context
        codec.pix_fmt = layout
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        reformatter = VideoReformatter()
        for index, pixels in enumerate(frames):
            if index == 0:  # 4:2:0 needs even sides
                codec.height, codec.width = (side + side % 2 for side in pixels.shape[:2])
            frame = reformatter.reformat(
                av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24"),
                codec.width,
                codec.height,
                codec.pix_fmt,
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                interpolation=Interpolation.BICUBIC | Interpolation.ACCURATE_RND,
            )
            frame.pts = index
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
