"""The frame rate and the timecode that a file states."""

import struct
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from c2r.media.decoding.containers import opened
from c2r.media.decoding.exr import Exr, is_exr
from c2r.media.decoding.images import is_image
from c2r.media.rates import MAX_RATE, MIN_RATE, exact_rate, split_timecode

_DPX_ORDERS = {b"SDPX": ">", b"XPDS": "<"}
_DPX_PIXELS, _DPX_FILM_RATE, _DPX_TIMECODE, _DPX_VIDEO_RATE, _DPX_HEADER = 4, 1724, 1920, 1940, 2048
"""Offsets in bytes, from SMPTE 268M. FFmpeg reports 25 fps where a DPX states no rate."""


class Clock(NamedTuple):
    """Either may be missing. A video's rate is left out, since `probe` measures it."""

    rate: Fraction | None = None
    timecode: str | None = None

    @classmethod
    def of(cls, rate: object, timecode: object) -> "Clock":
        """Keep those of a header's values that make sense."""
        return cls(
            exact_rate(rate) if isinstance(rate, int | float | Fraction) and MIN_RATE <= rate <= MAX_RATE else None,
            timecode if isinstance(timecode, str) and split_timecode(timecode) else None,
        )


def read_clock(path: Path) -> Clock:
    """Read the header of a video, an EXR or a DPX."""
    if is_exr(path):
        exr = Exr(path)
        return Clock.of(exr.rate, exr.timecode)
    if is_image(path):
        return Clock()
    with opened(path) as container:
        if path.suffix.lower() == ".dpx":
            return _dpx_clock(path)
        tags = (tag for part in (*container.streams, container) for tag in part.metadata.items())
        return Clock.of(None, next((text for name, text in tags if name.lower() == "timecode"), None))


def _dpx_clock(path: Path) -> Clock:
    with path.open("rb") as file:
        header = file.read(_DPX_HEADER)
    with suppress(KeyError, struct.error):
        order = _DPX_ORDERS[header[:4]]
        start, digits = (struct.unpack_from(f"{order}I", header, at)[0] for at in (_DPX_PIXELS, _DPX_TIMECODE))
        if start >= _DPX_HEADER:  # the header's second half is optional
            rates = (struct.unpack_from(f"{order}f", header, at)[0] for at in (_DPX_FILM_RATE, _DPX_VIDEO_RATE))
            timecode = digits.to_bytes(4).hex(":") if digits else None  # in binary-coded decimal
            return Clock.of(next((rate for rate in rates if rate > 0), None), timecode)
    return Clock()
