"""Read videos and images as they are displayed, choosing frames by timestamp."""

import io
import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorTrc, Interpolation, VideoReformatter

from c2r.errors import UserError
from c2r.media.frames import Frame, Size

VIDEO_SUFFIXES = frozenset({".avi", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".webm"})
IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
BACKGROUND = 128
"""The grey that shows through transparent pixels."""

_SCALING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_SEEK_MARGIN = 1
"""Seconds. The frames just before a keyframe may be stored after it, and are lost by seeking to it."""
_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


class HdrError(UserError):
    """A video is sound, but HDR."""


@dataclass(frozen=True)
class VideoInfo:
    """What a player would show."""

    size: Size
    """Width and height, after rotation and pixel aspect."""
    duration: Fraction
    """Seconds."""
    fps: Fraction
    """The mean frame rate."""

    def num_frames(self, fps: float | Fraction) -> int:
        """Count the frames that `read_frames` yields at this rate."""
        return max(1, _num_frames(self.duration, fps))


def probe(source: Path | bytes, trust_header: bool = False) -> VideoInfo:
    """Measure a video from its packets, since headers often miscount frames. An image has one frame.

    With `trust_header`, a duration in the header is taken as it is, which saves reading the whole file.
    """
    with _opened(source) as container:
        stream = container.streams.video[0]
        first, duration, count = None, Fraction(0), 0
        for packet in container.demux(stream):
            if first is None:
                first = next(iter(packet.decode()), None)
            elif trust_header and stream.guessed_rate and (stated := _stated_duration(container)):
                return VideoInfo(_display_size(first, stream), stated, Fraction(str(stream.guessed_rate)))
            if packet.size and not packet.is_discard:
                start = first.pts if first is not None else None
                duration = max(duration, _end_time(packet, start, stream, count))
                count += 1
        if first is None:
            raise EOFError
        return VideoInfo(_display_size(first, stream), duration, count / duration)


def read_frames(
    source: Path | bytes, fps: float | Fraction | None = None, size: Size | None = None, first: int = 0
) -> Generator[Frame, None, None]:
    """Yield upright RGB frames, in constant memory.

    Args:
        source: A video or image file, or its content.
        fps: The rate to resample to. Each output frame is the one on screen halfway through its interval,
            so the duration is kept whether the source's rate is whole, fractional or variable. With None,
            every stored frame is yielded once.
        size: The (width, height) to stretch to. By default, the displayed size.
        first: With `fps`, how many output frames to leave out. They are sought past, not decoded.
    """
    with _opened(source) as container:
        stream = container.streams.video[0]
        # Threads cost more to start than they save on small frames.
        stream.codec_context.thread_count = 0 if stream.codec_context.height > 256 else 1
        stream.codec_context.thread_type = "AUTO"
        reformatter = VideoReformatter()
        num_yielded, frame = first, None
        for frame, end in _timed_frames(container, first / Fraction(fps or 1)):
            size = size or _display_size(frame, stream)
            num_due = _num_frames(end, fps) if fps else num_yielded + 1
            if num_due > num_yielded:
                pixels = _to_rgb(frame, size, reformatter)
                yield from [pixels] * (num_due - num_yielded)
                num_yielded = num_due
        if frame is None or size is None:
            raise EOFError
        if not num_yielded:  # an image, or a video shorter than half a frame
            yield _to_rgb(frame, size, reformatter)


@contextmanager
def _opened(source: Path | bytes) -> Iterator[InputContainer]:
    name = "The video" if isinstance(source, bytes) else source
    if isinstance(source, Path) and not source.is_file():
        raise UserError(f"{source} is not a file; give the path of a video.")
    try:
        # FFmpeg would read a file name as a URL or a frame-number pattern, so it gets the open file.
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            if not file.read(1):
                raise EOFError
            file.seek(0)
            # With no protocol allowed, a playlist that poses as a video cannot open other files or addresses.
            with av.open(file, "r", container_options={"protocol_whitelist": "none"}) as container:
                if not container.streams.video:
                    raise EOFError
                if container.streams.video[0].codec_context.color_trc in _HDR_TRANSFERS:
                    raise HdrError(f"{name} is HDR, which would look washed out; export it as SDR (BT.709).")
                yield container
    except EOFError as error:
        raise UserError(f"{name} has no picture in it; give a video or an image.") from error
    except av.FFmpegError as error:
        raise UserError(f"{name} is damaged or is not a video ({error.strerror}); export it again.") from error


def _num_frames(seconds: Fraction, fps: float | Fraction) -> int:
    """Count the output frames whose middle comes before `seconds`."""
    return math.ceil(seconds * Fraction(fps) - Fraction(1, 2))


def _end_time(item: av.Packet | av.VideoFrame, start: int | None, stream: av.VideoStream, index: int) -> Fraction:
    """Seconds from the first picture to the end of this one. A bare stream has a rate but no timestamps."""
    period = 1 / Fraction(str(stream.guessed_rate or 25))
    if item.pts is None or start is None or stream.time_base is None:
        return (index + 1) * period
    return (item.pts - start) * stream.time_base + ((item.duration or 0) * stream.time_base or period)


def _stated_duration(container: InputContainer) -> Fraction | None:
    """Only MP4 and Matroska are believed. For the rest, FFmpeg may have guessed from the bit rate."""
    stream, names = container.streams.video[0], container.format.name.split(",")
    if "mp4" in names and stream.duration and stream.time_base:
        return stream.duration * stream.time_base
    return Fraction(container.duration, av.time_base) if "matroska" in names and container.duration else None


def _timed_frames(container: InputContainer, since: Fraction) -> Iterator[tuple[av.VideoFrame, Fraction]]:
    """Yield each frame with the time at which it leaves the screen, from some time before `since` seconds on."""
    stream = container.streams.video[0]
    frames = container.decode(stream)
    shown = next(frames, None)
    if shown is None:
        return
    start, index = shown.pts, 0
    if since > _SEEK_MARGIN and start is not None and stream.time_base and _stated_duration(container):
        container.seek(start + int((since - _SEEK_MARGIN) / stream.time_base), stream=stream)
        frames = container.decode(stream)
        shown = next(frames, shown)
    for frame in frames:
        if frame.pts is None or start is None or stream.time_base is None:
            yield shown, _end_time(shown, None, stream, index)
        else:
            yield shown, (frame.pts - start) * stream.time_base
        shown, index = frame, index + 1
    yield shown, _end_time(shown, start, stream, index)


def _quarter_turns(frame: av.VideoFrame) -> int:
    return round(frame.rotation / 90) % 4


def _display_size(frame: av.VideoFrame, stream: av.VideoStream) -> Size:
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    return (frame.height, width) if _quarter_turns(frame) % 2 else (width, frame.height)


def _to_rgb(frame: av.VideoFrame, size: Size, reformatter: VideoReformatter) -> Frame:
    turns = _quarter_turns(frame)
    width, height = size[::-1] if turns % 2 else size
    has_alpha = frame.format.has_palette or any(part.is_alpha for part in frame.format.components)
    layout = "rgba" if has_alpha else "rgb24"
    pixels = reformatter.reformat(frame, width, height, layout, interpolation=_SCALING).to_ndarray()
    if has_alpha:
        alpha = pixels[..., 3:] / np.float32(255)
        pixels = np.rint(pixels[..., :3] * alpha + BACKGROUND * (1 - alpha))
    return np.ascontiguousarray(np.rot90(pixels, turns), dtype=np.uint8)
