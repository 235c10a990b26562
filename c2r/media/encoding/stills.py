"""Encode the frames of a sequence: PNG of 8 or 16 bits, and linear EXR."""

import io
import struct
import zlib
from fractions import Fraction
from typing import Any

import numpy as np
import OpenEXR

from c2r.media.decoding.exr import DISPLAY_REFERRED, Exr
from c2r.media.decoding.pictures import Pixels
from c2r.media.decoding.pixels import to_light, with_alpha
from c2r.media.frames import encode_png, size_of, to_bit_depth
from c2r.media.rates import split_timecode

_PNG_HEADER, _DOTS_PER_METRE = 33, 2835
"""The bytes up to the end of the first chunk, and 72 dpi."""
_EXR_MAX_TIMECODE_RATE = 30


def png_frame(frame: Pixels, pixel_aspect: Fraction) -> bytes:
    """Encode a frame at its own bit depth. Its pixel aspect is stored as two densities, as Blender stores it."""
    content = encode_png(frame)
    if pixel_aspect == 1:
        return content
    unit = max(1, _DOTS_PER_METRE // pixel_aspect.numerator)
    chunk = b"pHYs" + struct.pack(">IIB", unit * pixel_aspect.denominator, unit * pixel_aspect.numerator, 1)
    chunk = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    return content[:_PNG_HEADER] + chunk + content[_PNG_HEADER:]


def exr_frame(light: Pixels, pixel_aspect: Fraction, rate: Fraction, timecode: str | None) -> bytes:
    """Encode linear RGB or RGBA without loss."""
    header: dict[str, Any] = {
        "compression": OpenEXR.ZIP_COMPRESSION,
        "pixelAspectRatio": float(pixel_aspect),
        "framesPerSecond": rate,
        "colorInteropID": "lin_rec709_scene",
        DISPLAY_REFERRED: 1,
    }
    if (parts := split_timecode(timecode or "")) and rate <= _EXR_MAX_TIMECODE_RATE:
        code = header["timeCode"] = OpenEXR.TimeCode()
        code.hours, code.minutes, code.seconds, code.frame, code.dropFrame = parts
    file = io.BytesIO()  # given a path, the library does not report a full disk
    OpenEXR.File(header, {"RGBA"[: light.shape[2]]: np.ascontiguousarray(light)}).write(file)
    return file.getvalue()


def linear_light(frame: Pixels, original: Exr | None = None, layer: str | None = None) -> Pixels:
    """Convert a frame to half floats. Pixels that are still as `original` was read get its own values back.

    Tone mapping cannot be undone, so this is how a kept pixel keeps its highlights, its alpha and its precision.
    """
    light = to_light(frame)
    if original is None or original.format.stored_size != size_of(frame):
        return light
    own = original.light(layer)
    is_kept = (to_bit_depth(original.show(own, 16), 8 * frame.itemsize) == frame).all(-1, keepdims=True)
    merged = np.where(is_kept, with_alpha(own), with_alpha(light)).astype(own.dtype)
    return merged[..., : 3 if own.shape[2] % 2 else 4]
