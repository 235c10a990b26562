"""Convert a decoded picture, in any pixel format, SDR, HDR or linear, to upright RGB of 8 or 16 bits."""

from functools import cache
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, ColorTrc, Interpolation, VideoReformatter
from numpy.typing import NDArray

from c2r.media.decoding.pictures import PictureFormat
from c2r.media.frames import Frame, Size, resize, to_bit_depth

BACKGROUND = 128
"""The grey that shows through transparent pixels."""
KNEE = 0.8
"""Linear light up to this share of white is kept as it is. All that is brighter is eased into what is left."""
HDR_WHITE, HLG_PEAK = 203, 1000
"""In nits, as ITU-R BT.2408 has them."""
VIDEO_WHITE = 256 / 257
"""FFmpeg's scaler puts YUV's white at this share of the peak of 16-bit RGB, both ways."""

_SCALING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_BACKGROUND_LIGHT = ((BACKGROUND / 255 + 0.055) / 1.055) ** 2.4
_UNSPECIFIED, _BT2020_MATRIX = 2, 9
"""Values of a frame's `colorspace`, from ITU-T H.273."""
Light = NDArray[Any]


class Orientation(NamedTuple):
    """One of the eight ways to turn and mirror a picture: a transposition, then a step of 1 or -1 along each axis."""

    is_transposed: bool = False
    row_step: int = 1
    column_step: int = 1

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Orientation":
        """Read a frame's display matrix, to the nearest quarter turn."""
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
            return cls()
        (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist()
        is_transposed = abs(b) > abs(a)  # (x, y) is shown at (a x + c y, b x + d y)
        return cls(is_transposed, *(-1 if gain < 0 else 1 for gain in ((b, c) if is_transposed else (d, a))))

    def apply(self, pixels: Frame) -> Frame:
        """Turn a stored picture upright."""
        return (pixels.swapaxes(0, 1) if self.is_transposed else pixels)[:: self.row_step, :: self.column_step]

    def turn(self, size: Size) -> Size:
        """Map a stored size to the upright one, or back."""
        return size[::-1] if self.is_transposed else size

    def upright(self, picture: PictureFormat) -> PictureFormat:
        """Map a stored picture's format to the upright one."""
        return picture.transposed() if self.is_transposed else picture


def assume_colorspace(frame: av.VideoFrame) -> None:
    """Tag untagged YUV as players do: BT.709 above standard definition. FFmpeg's scaler takes the rest as BT.601."""
    if frame.colorspace == _UNSPECIFIED and not frame.format.is_rgb:
        if _is_hdr(frame):
            frame.colorspace = _BT2020_MATRIX
        elif frame.width >= 1280 or frame.height > 576:
            frame.colorspace = Colorspace.ITU709


def is_plain(frame: av.VideoFrame) -> bool:
    """Tell whether FFmpeg's scaler alone makes a picture ready to show."""
    return not (_is_linear(frame) or _is_hdr(frame) or _has_alpha(frame))


def _is_linear(frame: av.VideoFrame) -> bool:
    return frame.format.name.endswith(("f16le", "f32le"))


def _is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def _has_alpha(frame: av.VideoFrame) -> bool:
    return frame.format.has_palette or any(part.is_alpha for part in frame.format.components)


def bit_depth_of(frame: av.VideoFrame) -> int:
    """Return 8, or 16 for anything deeper."""
    return 16 if frame.format.components[0].bits > 8 else 8


def to_rgb(
    frame: av.VideoFrame, size: Size, reformatter: VideoReformatter, orientation: Orientation, bit_depth: int = 8
) -> Frame:
    """Convert a picture, and stretch it to the displayed `size`."""
    size, depth = orientation.turn(size), min(bit_depth, bit_depth_of(frame))
    if _is_linear(frame):
        pixels = tone_map(_from_floats(frame), depth)
    elif _is_hdr(frame):
        signal = _scaled(frame, size, 16, reformatter, keep_alpha=True)
        alpha = signal[..., 3:] / np.float32(65535) if _has_alpha(frame) else np.ones(1)
        pixels = flatten((2**depth - 1) * _to_srgb(_eased(_hdr_light(signal[..., :3], frame.color_trc))), alpha, depth)
    elif _has_alpha(frame):  # at its own size, since scaling would mix in the colour of transparent pixels
        rgba = _scaled(frame, (frame.width, frame.height), depth, reformatter, keep_alpha=True)
        pixels = flatten(rgba[..., :3], rgba[..., 3:] / np.float32(2**depth - 1), depth)
    else:
        pixels = _scaled(frame, size, depth, reformatter)
    return np.ascontiguousarray(orientation.apply(to_bit_depth(resize(pixels, size), bit_depth)))


def frame_values(frame: av.VideoFrame, reformatter: VideoReformatter, orientation: Orientation) -> Light:
    """Return a picture's RGB, and its alpha if it has one, at its own size, with no tone mapping and no background."""
    if _is_linear(frame):
        return orientation.apply(with_alpha(_from_floats(frame)))
    rgba = _scaled(frame, (frame.width, frame.height), bit_depth_of(frame), reformatter, keep_alpha=_has_alpha(frame))
    return orientation.apply(to_values(rgba))


def _scaled(
    frame: av.VideoFrame, size: Size, bit_depth: int, reformatter: VideoReformatter, keep_alpha: bool = False
) -> Frame:
    layout = (("rgb24", "rgba"), ("rgb48le", "rgba64le"))[bit_depth == 16][keep_alpha]
    pixels = reformatter.reformat(frame, *size, layout, interpolation=_SCALING).to_ndarray()
    if bit_depth == 16 and frame.format.name.startswith("yuv") and frame.color_range != ColorRange.JPEG:
        return np.asarray(cv2.addWeighted(pixels, 1 / VIDEO_WHITE, pixels, 0, 0))
    return pixels


def to_values(pixels: Frame) -> Light:
    """Scale integers to 0 to 1."""
    return pixels / np.float32(np.iinfo(pixels.dtype).max)


def with_alpha(pixels: Light) -> Light:
    """Spread grey or RGB, with or without alpha, to float32 RGBA."""
    colour, alpha = _split_alpha(pixels)
    rgba = np.empty((*pixels.shape[:2], 4), np.float32)
    rgba[..., :3], rgba[..., 3:] = colour, alpha
    return rgba


def _split_alpha(pixels: Light) -> tuple[Light, Light]:
    return (pixels, np.ones(1, np.float32)) if pixels.shape[2] % 2 else (pixels[..., :-1], pixels[..., -1:])


def flatten(colour: Light, alpha: Light, bit_depth: int = 8) -> Frame:
    """Composite levels of this bit depth, with straight alpha, over the background."""
    peak = 2**bit_depth - 1
    if alpha.min() < 1:
        colour = colour * alpha + BACKGROUND * (peak // 255) * (1 - alpha)
    kind = np.min_scalar_type(peak)
    return colour if colour.dtype == kind else np.rint(colour).clip(0, peak).astype(kind)


def tone_map(light: Light, bit_depth: int = 8, ease_highlights: bool = True) -> Frame:
    """Show linear light, grey or RGB, with or without alpha.

    It is premultiplied, so it adds to the background even where alpha is 0.
    """
    light, alpha = _split_alpha(np.nan_to_num(light.astype(np.float32)).clip(0, 1e4))
    light = light + _BACKGROUND_LIGHT * (1 - alpha.clip(0, 1))
    levels = (2**bit_depth - 1) * _to_srgb(_eased(light) if ease_highlights else light)
    return flatten(np.broadcast_to(levels, (*light.shape[:2], 3)), np.ones(1), bit_depth)


def to_light(frame: Frame) -> Light:
    """Undo sRGB's curve, to half floats whose white is 1."""
    return _light_table()[to_bit_depth(frame, 16)]


@cache
def _light_table() -> Light:
    x = np.linspace(0, 1, 2**16)
    return np.where(x <= 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4).astype(np.float16)


def _from_floats(frame: av.VideoFrame) -> Light:
    """Read a floating-point picture's planes directly, since FFmpeg's scaler would clip them."""
    kind = np.float16 if frame.format.name.endswith("f16le") else np.float32
    parts = frame.format.components
    planes = [np.frombuffer(plane, kind).reshape(frame.height, -1) for plane in frame.planes]
    if len(planes) < len(parts):  # grey and alpha share a plane
        planes = [planes[0][:, number :: len(parts)] for number in range(len(parts))]
    else:
        planes = [planes[part.plane] for part in parts]
    return np.stack([plane[:, : frame.width] for plane in planes], -1)


def _hdr_light(signal: NDArray[Any], transfer: int) -> Light:
    """Follow ITU-R BT.2100 to displayed light with BT.709's primaries, where 1 is white."""
    light = _transfer_table(transfer)[signal]
    if transfer == ColorTrc.ARIB_STD_B67:
        light = HLG_PEAK * light * (light @ _BT2020_LUMA)[..., None] ** 0.2
    return (light @ _BT2020_TO_BT709.T).clip(min=0) / HDR_WHITE


@cache
def _transfer_table(transfer: int) -> Light:
    """Map each 16-bit value to nits for PQ, and to scene light for HLG."""
    x = np.linspace(0, 1, 2**16)
    if transfer == ColorTrc.ARIB_STD_B67:
        light = np.where(x <= 0.5, x**2 / 3, (np.exp((x - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        return light.astype(np.float32)
    root = x ** (1 / 78.84375)
    return (1e4 * ((root - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)).astype(np.float32)


def _eased(light: Light) -> Light:
    """Bring highlights below white. One is dimmed in all channels alike, so that it keeps its hue."""
    peak = np.maximum(light.max(-1, keepdims=True), KNEE)
    return light * (1 - (1 - KNEE) ** 2 / (peak + 1 - 2 * KNEE)) / peak


def _to_srgb(light: Light) -> Light:
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
