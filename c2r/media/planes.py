"""Pictures as video stores them: 8-bit BT.709 YUV with colour at half size, which is half the bytes of RGB."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import ChromaLocation, ColorRange, Colorspace, Interpolation, VideoReformatter

from c2r.media.decoding.pixels import VIDEO_WHITE, Orientation, is_plain, to_rgb
from c2r.media.frames import Frame, Size, crop_box, resize, size_of

_RED, _BLUE = 0.2126, 0.0722
_LUMA = np.array([_RED, 1 - _RED - _BLUE, _BLUE])
_FROM_RGB = np.array([219 * _LUMA, *(112 * (np.eye(3)[c] - _LUMA) / (1 - _LUMA[c]) for c in (2, 0))]) / 255
TO_RGB = np.linalg.inv(_FROM_RGB) @ np.column_stack([np.eye(3), (-16, -128, -128)])
"""Maps (y, u, v, 1) to red, green and blue."""


class Planes(NamedTuple):
    """One picture in YUV 4:2:0."""

    y: Frame
    u: Frame
    v: Frame

    def rgb(self, size: Size) -> Frame:
        """Convert the picture to RGB at this size."""
        return np.asarray(cv2.transform(cv2.merge([_shrunk(plane, size) for plane in self]), TO_RGB))

    def crop(self, size: Size) -> "Planes":
        """Cut out the centre, as `frames.crop` does."""
        box = crop_box(size_of(self.y), size)
        half = tuple(slice(side.start // 2, side.start // 2 + (side.stop - side.start + 1) // 2) for side in box)
        return Planes(resize(self.y[box], size), *(resize(plane[half], halved(size)) for plane in self[1:]))


class PlanarClip(Sequence[Frame]):
    """Frames that become RGB only when indexed. The encoder reads `planes` directly."""

    def __init__(self, planes: list[Planes]) -> None:
        self.planes = planes

    def __len__(self) -> int:
        return len(self.planes)

    def __getitem__(self, number: Any) -> Any:
        return self.planes[number].rgb(size_of(self.planes[number].y))


def halved(size: Size) -> Size:
    """Return the size of a picture's colour planes."""
    return (size[0] + 1) // 2, (size[1] + 1) // 2


def to_planes(frame: av.VideoFrame, size: Size, reformatter: VideoReformatter, orientation: Orientation) -> Planes:
    """Like `to_rgb`. Ordinary video is only scaled or, at its own size, not even copied."""
    if frame.colorspace != Colorspace.ITU709 or not is_plain(frame) or orientation != Orientation():
        return rgb_to_planes(to_rgb(frame, size, reformatter, orientation), reformatter)
    return _views(to_bt709(frame, size, "yuv420p", reformatter))


def rgb_to_planes(frame: Frame, reformatter: VideoReformatter) -> Planes:
    """Convert a frame at its own size."""
    return _views(to_bt709(from_pixels(frame), size_of(frame), "yuv420p", reformatter))


def from_pixels(pixels: Frame | Planes) -> av.VideoFrame:
    """Hand a picture to FFmpeg, to be converted to YUV."""
    if not isinstance(pixels, Planes):
        if pixels.itemsize == 1:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
        else:
            frame = av.VideoFrame.from_ndarray(np.rint(pixels * np.float32(VIDEO_WHITE)).astype(np.uint16), "rgb48le")
        frame.chroma_location = ChromaLocation.LEFT  # as H.264 is read; the scaler would centre it
        return frame
    frame = av.VideoFrame(*size_of(pixels.y), "yuv420p")
    frame.colorspace, frame.color_range = Colorspace.ITU709, ColorRange.MPEG
    frame.chroma_location = ChromaLocation.LEFT
    for target, plane in zip(_views(frame), pixels, strict=True):
        target[:] = plane
    return frame


def to_bt709(frame: av.VideoFrame, size: Size, layout: str, reformatter: VideoReformatter) -> av.VideoFrame:
    """Scale a picture, and convert it to a YUV layout."""
    scaling = Interpolation.BICUBIC | (Interpolation.ACCURATE_RND if frame.format.is_rgb else 0)
    return reformatter.reformat(
        frame, *size, layout, dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG, interpolation=scaling
    )


def _shrunk(plane: Frame, size: Size) -> Frame:
    """Resize a plane, halving it first: OpenCV is many times faster at that factor."""
    while all(have >= 4 * want and have % 2 == 0 for have, want in zip(size_of(plane), size, strict=True)):
        plane = resize(plane, halved(size_of(plane)))
    return resize(plane, size)


def _views(frame: av.VideoFrame) -> Planes:
    rows = (np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes)
    return Planes(*rows)
