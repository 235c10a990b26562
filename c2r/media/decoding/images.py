"""Read stills and animated images with Pillow, upright and in sRGB."""

import io
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from c2r.errors import UserError, one_line
from c2r.media.decoding.containers import require_small
from c2r.media.decoding.pictures import Form, PictureFormat, Pixels
from c2r.media.decoding.pixels import Orientation, flatten, to_values, tone_map, with_alpha
from c2r.media.frames import Frame, size_of, to_bit_depth

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".jfif", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tga", ".tif", ".tiff", ".webp"}
)
ANIMATION_SUFFIXES = frozenset({".apng", ".avif", ".gif", ".png", ".webp"})
STILL_SECONDS = Fraction(1, 25)
MAX_PIXEL_ASPECT = 4
"""Densities that differ by more than this factor are taken to be a mistake."""

_ANIMATION_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_FORMATS = (*_ANIMATION_FORMATS, "JPEG", "TIFF", "BMP", "JPEG2000", "PPM", "TGA")
_FOR_FFMPEG = re.compile(
    rb"""(cICP.|colrnclx\0.\0)[\x10\x12]  # PNG or AVIF tagged as PQ or HLG
    | IHDR.{8}\x10\x02.*tRNS  # PNG with a transparent 16-bit colour
    | \ABM.{26}\x20\0  # BMP with alpha
    """,
    re.DOTALL | re.VERBOSE,
)
"""Matches the headers of the files that Pillow misreads, which go to FFmpeg instead."""
_PILLOW_ERRORS = (OSError, SyntaxError, ValueError, EOFError, IndexError, RuntimeError, struct.error)
_ORIENTATIONS = {
    number: Orientation(number > 4, -1 if number in (3, 4, 7, 8) else 1, -1 if number in (2, 3, 6, 7) else 1)
    for number in range(1, 9)
}
"""By the value of the EXIF tag."""

# Pillow's warnings add nothing: faulty EXIF data is ignored, and `require_small` has a lower limit than Pillow's.
warnings.filterwarnings("ignore", "Corrupt EXIF data|Image size .* exceeds limit", module="PIL")


def is_image(source: object) -> bool:
    """Tell whether this is a file for Pillow. FFmpeg gets all others but EXR, such as DPX."""
    if not isinstance(source, Path) or source.suffix.lower() not in IMAGE_SUFFIXES | ANIMATION_SUFFIXES | {""}:
        return False
    if not source.is_file():
        return False
    try:
        with source.open("rb") as file:
            return not _FOR_FFMPEG.search(file.read(1024)) and bool(Image.open(file, formats=_FORMATS))
    except (UnidentifiedImageError, PermissionError, Image.DecompressionBombError):
        return False
    except _PILLOW_ERRORS:  # an image with a fault, which `_opened` reports
        return True


def is_animated(path: Path) -> bool:
    """Tell whether a file is a GIF, PNG, WebP or AVIF of several frames."""
    if path.suffix.lower() in ANIMATION_SUFFIXES and is_image(path):
        with suppress(UserError), _opened(path) as image:
            return _is_animation(image)
    return False


def measure_image(path: Path) -> tuple[PictureFormat, Fraction, int]:
    """Return the format, the duration and the number of frames. All are decoded, so that faults show."""
    with _opened(path) as image:
        is_deep, ends = _is_deep(image), list(_seek_frames(image))
        return _format(image, is_deep), ends[-1], len(ends)


def read_image(path: Path, form: Form = 8) -> Iterator[tuple[Pixels, PictureFormat, Fraction]]:
    """Yield each frame upright at its stored size, its format, and the time at which it leaves the screen."""
    with _opened(path) as image:
        is_deep = _is_deep(image)
        for end in _seek_frames(image):
            if image.mode == "F":
                light = np.asarray(image)[..., None]
                pixels = with_alpha(light) if form == "values" else tone_map(light, form)
            elif form == "values":
                pixels = to_values(_deep_rgba(image, path) if is_deep else np.asarray(image.convert("RGBA")))
            elif form == 16 and is_deep:
                pixels = _to_deep_rgb(image, _deep_rgba(image, path))
            else:
                pixels = to_bit_depth(_to_rgb(image), form)
            yield np.ascontiguousarray(_orientation(image).apply(pixels)), _format(image, is_deep), end


def upright_rgb(image: Image.Image) -> Frame:
    """Convert a Pillow image of any mode, profile and EXIF orientation to the frame that it shows."""
    image.load()
    return np.ascontiguousarray(_orientation(image).apply(_to_rgb(image)))


def image_aspect(path: Path) -> float:
    """Return an image's pixel aspect, from the header alone."""
    with _opened(path) as image:
        return _pixel_aspect(image)


def plausible_aspect(aspect: float) -> float:
    """Take a pixel aspect beyond `MAX_PIXEL_ASPECT` for square."""
    return aspect if 1 / MAX_PIXEL_ASPECT <= aspect <= MAX_PIXEL_ASPECT else 1


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
            require_small(str(path), image.size)
            yield image
    except _PILLOW_ERRORS as error:
        raise UserError(
            f"{path} is cut short or in a variant that Pillow cannot decode ({one_line(error)}); "
            "copy it again, or export it as PNG."
        ) from error


def _is_animation(image: Image.Image) -> bool:
    """Tell whether an image has several frames. A TIFF's pages and a JPEG's previews do not count."""
    return image.format in _ANIMATION_FORMATS and getattr(image, "is_animated", False)


def _seek_frames(image: Image.Image) -> Iterator[Fraction]:
    """Load each frame in turn, and yield the time at which it ends."""
    if not _is_animation(image):
        image.load()
        yield STILL_SECONDS
        return
    end = Fraction(0)
    for number in range(bool(image.info.get("default_image")), image.n_frames):  # type: ignore[attr-defined]
        image.seek(number)
        image.load()
        delay = Fraction(image.info.get("duration", 0) / 1000).limit_denominator(60_000)
        end += delay if delay > Fraction(image.format == "GIF", 100) else Fraction(1, 10)  # as in browsers
        yield end


def _orientation(image: Image.Image) -> Orientation:
    """Read the EXIF orientation. Load the image first: loading turns a TIFF upright and removes its tag."""
    with suppress(*_PILLOW_ERRORS):
        return _ORIENTATIONS.get(image.getexif().get(ExifTags.Base.Orientation, 1), Orientation())
    return Orientation()


def _format(image: Image.Image, is_deep: bool) -> PictureFormat:
    return _orientation(image).upright(PictureFormat.of(image.size, _pixel_aspect(image), 16 if is_deep else 8))


def _pixel_aspect(image: Image.Image) -> float:
    """Densities with a unit are pixels per length (Blender); without, they are a pixel's sides."""
    if image.info.get("jfif_unit") == 0:
        sides = image.info["jfif_density"]
    else:
        sides = image.info.get("dpi", ())[::-1] or image.info.get("aspect", (1, 1))
    return plausible_aspect(float(sides[0]) / float(sides[1])) if sides[1] else 1


def _is_deep(image: Image.Image) -> bool:
    """Tell whether an image has more than 8 bits. Ask before it is loaded: Pillow loads 16-bit colour as 8."""
    if image.mode.startswith(("I", "F")):
        return True
    is_colour = image.format in ("PNG", "TIFF") and image.mode in ("RGB", "RGBA") and not _is_animation(image)
    return is_colour and any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))


def _deep_rgba(image: Image.Image, path: Path | None = None) -> Pixels:
    """Return the uint16 RGBA of an image of 16-bit grey or, from its file, of 16-bit colour."""
    if image.mode.startswith("I"):
        levels = np.asarray(image)
        opacity = 65535 * (levels != image.info.get("transparency", -1))
        return np.dstack([*[levels.clip(0, 65535)] * 3, opacity]).astype(np.uint16)
    pixels = cv2.imdecode(np.fromfile(str(path), np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype != np.uint16 or size_of(pixels) != image.size:
        raise ValueError("16-bit colour in a layout that OpenCV cannot read")
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGBA))


def _to_deep_rgb(image: Image.Image, rgba: Pixels) -> Frame:
    """Pillow converts profiles at 8 bits only, so the change that it makes there is added to the 16."""
    colour = rgba[..., :3]
    if transform := _srgb_transform(image, "L" if image.mode.startswith("I") else "RGB"):
        coarse = to_bit_depth(colour, 8)
        converted = transform.apply(Image.fromarray(coarse).convert(transform.input_mode))
        colour = colour + 257 * (np.asarray(converted, np.float32) - coarse)
    return flatten(colour, rgba[..., 3:] / np.float32(65535), 16)


def _to_rgb(image: Image.Image) -> Frame:
    if image.mode == "F":
        return tone_map(np.asarray(image)[..., None])
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        return to_bit_depth(_to_deep_rgb(image, _deep_rgba(image)), 8)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("L", "LA") else "RGBA")
        alpha = np.asarray(image.getchannel("A"))[..., None]
    mode = {"L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    transform, image = _srgb_transform(image, mode), image.convert(mode)
    colour = np.array(transform.apply(image) if transform else image.convert("RGB"))
    return colour if alpha is None else flatten(colour, alpha / np.float32(255))


def _srgb_transform(image: Image.Image, mode: str) -> ImageCms.ImageCmsTransform | None:
    profile = image.info.get("icc_profile")
    return _profile_transform(profile, mode) if isinstance(profile, bytes) else None


@lru_cache(maxsize=8)
def _profile_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Build the conversion from an ICC profile to sRGB. As in viewers, a broken or mismatched profile gives none.

    So does a profile that is sRGB to within a level, whose rounding would change pixels that are to be kept.
    """
    with suppress(ImageCms.PyCMSError):
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
        colours = Image.fromarray(17 * np.indices((16, 16, 16), np.uint8).T.reshape(64, 64, 3)).convert(mode)
        change = np.asarray(transform.apply(colours), int) - np.asarray(colours.convert("RGB"))
        return transform if np.abs(change).max() > 1 else None
    return None
