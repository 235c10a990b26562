"""Frames in memory: RGB arrays of shape (height, width, 3), uint8 or uint16. Sizes are (width, height)."""

import io
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

type Frame = NDArray[Any]
type Frames = NDArray[Any]
"""A clip, of shape (frames, height, width, 3)."""
type Size = tuple[int, int]


def size_of(frame: Frame) -> Size:
    """Return (width, height)."""
    return frame.shape[1], frame.shape[0]


def aspects_differ(size: Size, other: Size) -> bool:
    """Tell whether two sizes differ in aspect by more than the 1% that rounding their sides explains."""
    return abs(size[0] * other[1] / (size[1] * other[0]) - 1) > 0.01


def resize(frame: Frame, size: Size) -> Frame:
    """Stretch a frame to `size`, without aliasing."""
    if size_of(frame) == size:
        return frame
    shrinks = size[0] * size[1] < frame.shape[0] * frame.shape[1]
    return np.asarray(cv2.resize(frame, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC))


def to_bit_depth(frames: Frames, bit_depth: int) -> Frames:
    """Convert to uint8 or uint16. Going up and down again changes nothing."""
    if 8 * frames.itemsize == bit_depth:
        return frames
    return frames * np.uint16(257) if bit_depth == 16 else np.rint(frames / np.float32(257)).astype(np.uint8)


def blend(frames: Frames, kept: Frames, matte: Frames) -> Frames:
    """Lay `kept` over frames of its shape and type. The uint8 matte has no channel axis; at 0 and 255 this is exact."""
    share = matte[..., None] / np.float32(255)
    return np.asarray(np.rint(frames * (1 - share) + kept * share), frames.dtype)


def crop(frame: Frame, size: Size, zoom: float = 1.0, x: float = 0.5, y: float = 0.5) -> Frame:
    """Cut out a region with the aspect of `size`, and resize it to that size.

    At `zoom` 1 the region is the largest that fits. `x` and `y` place it, from 0 (left, top) to 1.
    """
    return resize(frame[crop_box(size_of(frame), size, zoom, x, y)], size)


def crop_box(whole: Size, size: Size, zoom: float = 1.0, x: float = 0.5, y: float = 0.5) -> tuple[slice, slice]:
    """Return the rows and the columns that `crop` keeps."""
    scale = min(whole[0] / size[0], whole[1] / size[1]) / zoom
    columns, rows = max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
    left, top = round((whole[0] - columns) * x), round((whole[1] - rows) * y)
    return slice(top, top + rows), slice(left, left + columns)


def displace(frame: Frame, offsets: NDArray[np.float32]) -> Frame:
    """Give each pixel the colour that lies its (x, y) of `offsets` away."""
    places = np.indices(frame.shape[:2], np.float32)[::-1].transpose(1, 2, 0) + offsets
    return np.asarray(cv2.remap(frame, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


def fit_size(size: Size, num_pixels: int, multiple: int) -> Size:
    """Scale `size` to about `num_pixels`, keeping its aspect as nearly as sides of that multiple allow."""
    scale = (num_pixels / (size[0] * size[1])) ** 0.5
    width, height = (max(1, round(side * scale / multiple)) * multiple for side in size)
    return width, height


def encode_png(frame: Frame) -> bytes:
    """Compress a frame without loss."""
    return cv2.imencode(".png", frame[..., ::-1])[1].tobytes()


def decode_png(content: bytes) -> Frame:
    """Decode a PNG's bytes to RGB."""
    try:
        with Image.open(io.BytesIO(content), formats=["PNG"]) as image:  # a third faster than OpenCV
            return np.array(image if image.mode == "RGB" else image.convert("RGB"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError("not a PNG image") from error
