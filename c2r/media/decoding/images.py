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

import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from c2r.errors import UserError, one_line
from c2r.media.decoding.containers import require_small
from c2r.media.decoding.pixels import Orientation, flatten, tone_map
from c2r.media.frames import Frame, Size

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
    """Tell whether this is a file for Pillow. FFmpeg gets all others, such as EXR and DPX."""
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


def measure_image(path: Path) -> tuple[Size, Fraction, int]:
    """Return the displayed size, the duration and the number of frames. All are decoded, so that faults show."""
    with _opened(path) as image:
        ends = list(_seek_frames(image))
        return _display_size(image), ends[-1], len(ends)


def read_image(path: Path, is_mask: bool = False) -> Iterator[tuple[Frame, Size, Fraction]]:
    """Yield each frame, the size that it is displayed at, and the time at which it leaves the screen."""
    with _opened(path) as image:
        for end in _seek_frames(image):
            yield upright_rgb(image, is_mask), _display_size(image), end


def upright_rgb(image: Image.Image, is_mask: bool = False) -> Frame:
    """Convert a Pillow image of any mode, profile and EXIF orientation to the frame that it shows."""
    image.load()
    return np.ascontiguousarray(_orientation(image).apply(_to_rgb(image, is_mask)))


def stretched_width(path: Path) -> int:
    """Return an image's width with its pixel aspect applied, from the header alone."""
    with _opened(path) as image:
        return _stretched_width(image)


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


def _display_size(image: Image.Image) -> Size:
    return _orientation(image).turn((_stretched_width(image), image.height))


def _stretched_width(image: Image.Image) -> int:
    """Apply the pixel aspect. Densities with a unit are pixels per length (Blender); without, a pixel's sides."""
    if image.info.get("jfif_unit") == 0:
        sides = image.info["jfif_density"]
    else:
        sides = image.info.get("dpi", ())[::-1] or image.info.get("aspect", (1, 1))
    aspect = float(sides[0]) / float(sides[1]) if sides[1] else 1
    return max(1, round(image.width * aspect)) if 1 / MAX_PIXEL_ASPECT <= aspect <= MAX_PIXEL_ASPECT else image.width


def _to_rgb(image: Image.Image, is_mask: bool) -> Frame:
    if image.mode == "F":
        return tone_map(np.asarray(image)[..., None], is_mask=is_mask)
    profile = None if is_mask else image.info.get("icc_profile")
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        levels = np.asarray(image)
        opacity = 255 * (levels != image.info.get("transparency", -1))
        image = Image.fromarray(np.dstack([np.rint(levels / 257).clip(0, 255), opacity]).astype(np.uint8))
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("L", "LA") else "RGBA")
        alpha = np.asarray(image.getchannel("A"))[..., None]
    mode = {"L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    image = image.convert(mode)
    transform = _srgb_transform(profile, mode) if isinstance(profile, bytes) else None
    colour = np.array(transform.apply(image) if transform else image.convert("RGB"))
    return colour if alpha is None else flatten(colour, alpha / np.float32(255), is_mask)


@lru_cache(maxsize=8)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Build the conversion from an ICC profile to sRGB. As in viewers, a broken or mismatched profile gives none."""
    with suppress(ImageCms.PyCMSError):
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    return None
