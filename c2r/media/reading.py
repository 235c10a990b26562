"""Read videos and images as they are displayed, choosing frames by timestamp."""

import itertools
import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TypeAlias

import av
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from c2r.console import say_once
from c2r.errors import UserError
from c2r.media.containers import name_of, opened
from c2r.media.frames import Frame, Size, resize, size_of
from c2r.media.pixels import quarter_turns, to_rgb
from c2r.media.sequences import FrameFolder

VIDEO_SUFFIXES = frozenset({".avi", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".webm"})
IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
Readable: TypeAlias = Path | bytes | FrameFolder
"""A video or image file, its content, or a folder of frames."""

_SEEK_MARGIN = 1
"""Seconds. The frames just before a keyframe may be stored after it, and are lost by seeking to it."""
_SLACK = Fraction(1, 4)
"""Seconds by which a whole file may fall short of its header, beyond two frames."""


@dataclass(frozen=True)
class VideoInfo:
    """What a player would show."""

    size: Size
    """Width and height, after rotation and pixel aspect."""
    duration: Fraction
    """Seconds."""
    fps: Fraction
    """The mean frame rate."""

    @property
    def count(self) -> int:
        """The frames that are stored."""
        return self.num_frames(self.fps)

    def num_frames(self, fps: float | Fraction) -> int:
        """Count the frames that `read_frames` yields at this rate."""
        return max(1, _num_frames(self.duration, fps))


def probe(source: Readable, trust_header: bool = False, max_seconds: float | None = None) -> VideoInfo:
    """Measure a video from its packets, since headers often miscount frames. An image has one frame.

    With `trust_header`, a duration in the header is taken as it is, which saves reading the whole file. Otherwise
    a file that ends before its header says is refused. So is one of more than `max_seconds`, as soon as that shows.
    """

    def require_short(seconds: Fraction | None) -> None:
        if max_seconds and seconds and seconds > max_seconds:
            raise UserError(f"{source!s:.300} lasts more than {max_seconds / 3600:g} hours; split it.")

    if isinstance(source, FrameFolder):
        require_short(duration := len(source.files) / source.fps)
        return VideoInfo(probe(source.files[0]).size, duration, source.fps)
    with opened(source) as container:
        stream, stated = container.streams.video[0], _stated_duration(container)
        require_short(stated)
        first, duration, count, end, is_torn = None, Fraction(0), 0, Fraction(0), False
        for packet in container.demux():
            if packet.size and packet.time_base and (time := packet.dts if packet.pts is None else packet.pts):
                end, is_torn = max(end, (time + (packet.duration or 0)) * packet.time_base), packet.is_corrupt
            if packet.stream_index != stream.index:
                continue
            if first is None:
                first = next(iter(stream.decode(packet)), None)
            elif trust_header and stream.guessed_rate and stated:
                return VideoInfo(_display_size(first, stream), stated, Fraction(str(stream.guessed_rate)))
            if packet.size and not packet.is_discard:
                start = first.pts if first is not None else stream.start_time
                require_short(duration := max(duration, _end_time(packet, start, stream, count)))
                count += 1
        if first is None:
            raise EOFError
        is_short = stated is not None and end < stated - _SLACK - 2 * duration / count
        # An AVI counts held frames that it does not store, so only a torn last packet tells.
        if not trust_header and (is_short or (is_torn and (stated or container.format.name == "avi"))):
            raise UserError(f"{name_of(source)} is cut short, at {float(end):.2f} s; copy or export it again.")
        rate = Fraction(str(stream.guessed_rate or 0))  # timestamps in milliseconds would make 30 into 30.003
        fps = rate if abs(duration * rate - count) < Fraction(1, 4) else count / duration
        return VideoInfo(_display_size(first, stream), duration, fps)


def read_frames(
    source: Readable,
    fps: float | Fraction | None = None,
    size: Size | None = None,
    first: int = 0,
    is_mask: bool = False,
) -> Generator[Frame, None, None]:
    """Yield upright RGB frames, in constant memory. HDR and linear light are tone-mapped.

    Args:
        source: What to read.
        fps: The rate to resample to. Each output frame is the one on screen halfway through its interval,
            so the duration is kept whether the source's rate is whole, fractional or variable. With None,
            every stored frame is yielded once.
        size: The (width, height) to stretch to. By default, the displayed size.
        first: With `fps`, how many output frames to leave out. They are sought past, not decoded.
        is_mask: Read transparency as black, and an EXR's values as they are.
    """
    if isinstance(source, FrameFolder):
        yield from _read_folder(source, fps, size, first, is_mask)
        return
    with opened(source) as container:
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
                yield from itertools.repeat(to_rgb(frame, size, reformatter, is_mask), num_due - num_yielded)
                num_yielded = num_due
        if frame is None or size is None:
            raise EOFError
        if not num_yielded:  # an image, or a video shorter than half a frame
            yield to_rgb(frame, size, reformatter, is_mask)


def frame_numbers(info: VideoInfo, fps: float | Fraction | None) -> Iterator[int]:
    """Resample as `read_frames` does, for frames that come at an even rate."""
    rate = Fraction(fps or info.fps)
    return (min(info.count - 1, int((n + Fraction(1, 2)) * info.fps / rate)) for n in range(info.num_frames(rate)))


def _read_folder(
    folder: FrameFolder, fps: float | Fraction | None, size: Size | None, first: int, is_mask: bool
) -> Iterator[Frame]:
    info = probe(folder)
    sizes = {info.size}
    for file, repeats in itertools.groupby(
        folder.files[n] for n in itertools.islice(frame_numbers(info, fps), first, None)
    ):
        frame = next(read_frames(file, is_mask=is_mask))
        if size_of(frame) not in sizes:
            sizes.add(size_of(frame))
            say_once(f"{file} is {frame.shape[1]}×{frame.shape[0]}, unlike the first frame; it is stretched to match.")
        frame = resize(frame, size or info.size)
        yield from (frame for _ in repeats)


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


def _display_size(frame: av.VideoFrame, stream: av.VideoStream) -> Size:
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    return (frame.height, width) if quarter_turns(frame) % 2 else (width, frame.height)
