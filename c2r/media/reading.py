"""Read videos and images as they are displayed, choosing frames by timestamp."""

import itertools
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from multiprocessing import parent_process
from pathlib import Path

import av
from av.video.reformatter import VideoReformatter

from c2r.console import say_once
from c2r.errors import UserError
from c2r.media.containers import name_of, opened
from c2r.media.frames import Frame, Size, resize, size_of
from c2r.media.pixels import quarter_turns, to_rgb
from c2r.media.planes import Planes, to_planes
from c2r.media.sequences import FrameFolder
from c2r.media.timing import end_time, num_frames, stated_duration, timed_frames

VIDEO_SUFFIXES = frozenset(
    {".3g2", ".3gp", ".apng", ".asf", ".avi", ".dv", ".f4v", ".flv", ".gif", ".m2t", ".m2ts", ".m2v", ".m4v", ".mkv"}
    | {".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".qt", ".ts", ".vob", ".webm", ".wmv", ".y4m"}
)
IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
type Readable = Path | bytes | FrameFolder
"""A video or image file, its content, or a folder of frames."""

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
        return max(1, num_frames(self.duration, fps))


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
        stream, stated = container.streams.video[0], stated_duration(container)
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
                require_short(duration := max(duration, end_time(packet, start, stream, count)))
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
    else:
        yield from _read_file(source, fps, size, first, partial(to_rgb, is_mask=is_mask))


def read_planes(
    source: Path | bytes, fps: float | Fraction | None = None, size: Size | None = None, first: int = 0
) -> Iterator[Planes]:
    """Like `read_frames`, without going through RGB."""
    return _read_file(source, fps, size, first, to_planes)


def _read_file[Picture: (Frame, Planes)](
    source: Path | bytes,
    fps: float | Fraction | None,
    size: Size | None,
    first: int,
    convert: Callable[[av.VideoFrame, Size, VideoReformatter], Picture],
) -> Iterator[Picture]:
    with opened(source) as container:
        stream = container.streams.video[0]
        # Threads cost more to start than they save on small frames, and a loader's workers fill the cores already.
        stream.codec_context.thread_count = 0 if stream.codec_context.height > 256 and not parent_process() else 1
        stream.codec_context.thread_type = "AUTO"
        reformatter = VideoReformatter()
        num_yielded, frame = first, None
        for frame, end in timed_frames(container, fps, first):
            size = size or _display_size(frame, stream)
            num_due = num_frames(end, fps) if fps else num_yielded + 1
            if num_due > num_yielded:
                yield from itertools.repeat(convert(frame, size, reformatter), num_due - num_yielded)
                num_yielded = num_due
        if frame is None or size is None:
            raise EOFError
        if not num_yielded:  # an image, or a video shorter than half a frame
            yield convert(frame, size, reformatter)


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


def _display_size(frame: av.VideoFrame, stream: av.VideoStream) -> Size:
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    return (frame.height, width) if quarter_turns(frame) % 2 else (width, frame.height)
