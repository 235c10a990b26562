"""Copies of videos that every browser plays, Safari too: 8-bit 4:2:0 H.264, whatever the original is."""

import io
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from PIL import Image

from c2r.console import listening
from c2r.generation.cache import MAX_SECONDS
from c2r.media.frames import Frame, Frames, Size, fit_size, resize, size_of
from c2r.media.rates import format_rate
from c2r.media.video import OpenVideo
from c2r.media.writer import write_video
from c2r.ui.settings import MATTE_FIELDS, Settings
from c2r.ui.takes import INPUT_PREVIEW, POSTER
from c2r.ui.uploads import as_source, new_folder

MAX_PIXELS, CRF = 1280 * 720, 18
UPLOAD_PIXELS, UPLOAD_SECONDS = 854 * 480, 5
"""An upload's preview is made while the user waits, so it is small and short."""
SMALL_PIXELS, LIVE_FRAMES, LIVE_FRAME_MS = 384 * 216, 8, 150
MAX_THUMBNAILS = 12


@dataclass(frozen=True)
class UploadPreview:
    """A folder with an upload's first seconds and its first frame, both of `size`."""

    folder: Path
    size: Size
    description: str
    messages: list[str]


def preview_size(size: Size, max_pixels: int = MAX_PIXELS) -> Size:
    """Shrink a size if it is large, to the even sides that H.264 needs."""
    return fit_size(size, min(size[0] * size[1], max_pixels), 2)


def write_preview(path: Path, frames: Iterable[Frame], fps: float | Fraction, sound: Path | None = None) -> None:
    """Write frames of a `preview_size`."""
    write_video(path, frames, fps, crf=CRF, sound=sound)


def write_poster(path: Path, frames: Iterator[Frame]) -> None:
    """Write the first frame as a JPEG."""
    Image.fromarray(next(frames)).save(path, quality=90)


def preview_upload(settings: Settings, uploads: Path) -> UploadPreview:
    """Open the form's shot as generation will, so that its faults show at once."""
    messages: list[str] = []
    folder = new_folder(uploads)
    with listening(messages.append):
        source = as_source(settings.video, uploads)
        video = OpenVideo(source, settings.rate(), MAX_SECONDS, layer=settings.layer.strip() or None)
        info, size = video.info, preview_size(video.info.size, UPLOAD_PIXELS)
        num_shown = math.ceil(UPLOAD_SECONDS * info.fps)
        write_preview(folder / INPUT_PREVIEW, itertools.islice(video.frames(None, size), num_shown), info.fps)
        write_poster(folder / POSTER, video.frames(None, size))
    rate = "no rate of its own" if video.is_rate_assumed else f"{format_rate(info.fps)} fps"
    description = f"{source.name}, frames {video.numbers[0]}-{video.numbers[-1]}, {info.size[0]}×{info.size[1]}, {rate}"
    if info.count > num_shown:
        description += f"; its first {UPLOAD_SECONDS} seconds are shown"
    return UploadPreview(folder, size, description, messages)


def write_thumbnails(settings: Settings, field: str, uploads: Path) -> list[Path]:
    """Show the stills of a field, or its matte as generation reads it. Return a folder with a poster for each."""
    files, is_matte = getattr(settings, field), field in MATTE_FIELDS
    sources = [as_source(files, uploads, settings.matte_layer.strip())] if is_matte and files else files
    folders = []
    for source in sources[:MAX_THUMBNAILS]:
        video = OpenVideo(source, max_seconds=MAX_SECONDS)
        folders.append(new_folder(uploads))
        read = video.mattes if is_matte else video.frames
        write_poster(folders[-1] / POSTER, read(None, preview_size(video.info.size, SMALL_PIXELS)))
    return folders


def animation(frames: Frames) -> bytes:
    """Return some of the frames as a small animated WebP."""
    size = preview_size(size_of(frames[0]), SMALL_PIXELS)
    first, *rest = (Image.fromarray(resize(frame, size)) for frame in frames[:: math.ceil(len(frames) / LIVE_FRAMES)])
    first.save(file := io.BytesIO(), "webp", save_all=True, append_images=rest, duration=LIVE_FRAME_MS, method=0)
    return file.getvalue()
