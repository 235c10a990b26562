"""A decoded picture, in whatever layout and light it was stored, to upright 8-bit RGB."""

from functools import cache
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorTrc, Interpolation, VideoReformatter
from numpy.typing import NDArray

from c2r.media.frames import Frame, Size, resize

BACKGROUND = 128
"""The grey that shows through transparent pixels."""
KNEE = 0.8
"""Linear light up to this share of white is kept as it is. All that is brighter is eased into what is left."""
HDR_WHITE, HLG_PEAK = 203, 1000
"""In nits, as ITU-R BT.2408 has them."""

_SCALING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_OPAQUE = np.ones(1, np.float32)
Light = NDArray[Any]


def quarter_turns(frame: av.VideoFrame) -> int:
    """Count the turns that show a picture upright."""
    return round(frame.rotation / 90) % 4


def is_plain(frame: av.VideoFrame) -> bool:
    """Tell whether FFmpeg's scaler alone makes a picture ready to show."""
    return not (_is_linear(frame) or _is_hdr(frame) or _has_alpha(frame))


def _is_linear(frame: av.VideoFrame) -> bool:
    return frame.format.name.endswith(("f16le", "f32le"))


def _is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def _has_alpha(frame: av.VideoFrame) -> bool:
    return frame.format.has_palette or any(part.is_alpha for part in frame.format.components)


def to_rgb(frame: av.VideoFrame, size: Size, reformatter: VideoReformatter, is_mask: bool = False) -> Frame:
    """Convert a picture, and stretch it to the displayed `size`. A mask lies over black, and is not tone-mapped."""
    turns, background = quarter_turns(frame), 0 if is_mask else BACKGROUND
    width, height = size[::-1] if turns % 2 else size
    pixels: NDArray[Any]
    if _is_linear(frame):
        light, alpha = _from_floats(frame)
        pixels = resize(
            _over(255 * light.clip(0, 1) if is_mask else _to_srgb(light), alpha, background), (width, height)
        )
    elif _is_hdr(frame):
        signal = reformatter.reformat(frame, width, height, "rgb48le", interpolation=_SCALING).to_ndarray()
        pixels = _over(_to_srgb(_hdr_light(signal, frame.color_trc)), _OPAQUE, background)
    elif _has_alpha(frame):
        rgba = reformatter.reformat(frame, width, height, "rgba", interpolation=_SCALING).to_ndarray()
        pixels = _over(rgba[..., :3].astype(np.float32), rgba[..., 3:] / np.float32(255), background)
    else:
        pixels = reformatter.reformat(frame, width, height, "rgb24", interpolation=_SCALING).to_ndarray()
    return np.ascontiguousarray(np.rot90(pixels, turns), dtype=np.uint8)


def _over(colour: Light, alpha: Light, background: int) -> Frame:
    return np.rint(colour * alpha + background * (1 - alpha)).astype(np.uint8)


def _from_floats(frame: av.VideoFrame) -> tuple[Light, Light]:
    """Read an EXR's planes directly, since FFmpeg's scaler would clip them. Its colour is multiplied by its alpha."""
    kind = np.float16 if frame.format.name.endswith("f16le") else np.float32
    parts = frame.format.components
    planes = [np.frombuffer(plane, kind).reshape(frame.height, -1) for plane in frame.planes]
    if len(planes) < len(parts):  # grey and alpha share a plane
        planes = [planes[0][:, number :: len(parts)] for number in range(len(parts))]
    else:
        planes = [planes[part.plane] for part in parts]
    light = np.nan_to_num(np.stack([plane[:, : frame.width] for plane in planes], -1)).astype(np.float32).clip(0, 1e4)
    light, alpha = (light[..., :-1], light[..., -1:].clip(0, 1)) if len(parts) % 2 == 0 else (light, _OPAQUE)
    return np.broadcast_to(light / np.maximum(alpha, 1e-4), (*light.shape[:2], 3)), alpha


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
        return np.where(x <= 0.5, x**2 / 3, (np.exp((x - 0.55991073) / 0.17883277) + 0.28466892) / 12).astype(
            np.float32
        )
    root = x ** (1 / 78.84375)
    return (1e4 * ((root - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)).astype(np.float32)


def _to_srgb(light: Light) -> Light:
    """Map linear light to levels of 255. A highlight is dimmed in all channels alike, so that it keeps its hue."""
    peak = np.maximum(light.max(-1, keepdims=True), KNEE)
    light = light * (1 - (1 - KNEE) ** 2 / (peak + 1 - 2 * KNEE)) / peak
    return 255 * np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
