"""Read videos and images as they are displayed, choosing frames by timestamp."""

import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from multiprocessing import parent_process
from pathlib import Path
from typing import cast

import av
from av.video.reformatter import VideoReformatter

from c2r.console import say_once
from c2r.errors import UserError
from c2r.media.decoding import timing
from c2r.media.decoding.containers import decoder_for, name_of, opened
from c2r.media.decoding.images import is_image, measure_image, read_image, stretched_width
from c2r.media.decoding.pixels import Orientation, assume_colorspace, to_rgb
from c2r.media.decoding.timing import end_time, is_format, num_frames
from c2r.media.decoding.truncation import require_whole
from c2r.media.frames import Frame, Size, resize, size_of
from c2r.media.planes import Planes, rgb_to_planes, to_planes
from c2r.media.sequences import FrameFolder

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
    a file that ends before its header says is refused. So is one of more than `max_seconds`.
    """
    if isinstance(source, FrameFolder):
        info = VideoInfo(probe(source.files[0]).size, len(source.files) / source.fps, source.fps)
    else:
        if isinstance(source, Path) and not trust_header:
            require_whole(source)
        if is_image(source):
            size, duration, count = measure_image(cast(Path, source))
            info = VideoInfo(size, duration, count / duration)
        else:
            info = _probe_video(source, trust_header, max_seconds or math.inf)
    if max_seconds and info.duration > max_seconds:
        raise UserError(f"{source!s:.300} lasts more than {max_seconds / 3600:g} hours; split it.")
    return info


def _probe_video(source: Path | bytes, trust_header: bool, max_seconds: float) -> VideoInfo:
    with opened(source) as container:
        stream, stated = container.streams.video[0], timing.stated_duration(container)
        rate, end, is_corrupt = Fraction(str(stream.guessed_rate or 0)), Fraction(0), False

        def picture_packets() -> Iterator[av.Packet]:
            """Yield the video's packets, and keep in `end` how far the tracks that the header's duration covers go."""
            nonlocal end, is_corrupt
            for packet in container.demux(stream) if is_format(container, "mp4", "mxf") else container.demux():
                if packet.size and packet.time_base and (time := packet.dts if packet.pts is None else packet.pts):
                    end, is_corrupt = max(end, (time + (packet.duration or 0)) * packet.time_base), packet.is_corrupt
                if packet.stream is stream:
                    yield packet

        early, packets = itertools.tee(timing.continuous(picture_packets(), stream))
        first = timing.first_pictures(early, decoder_for(stream))[0]
        del early  # or `tee` would keep every packet for it
        size = _display_size(source, first, stream, Orientation.of(first))
        if trust_header and rate and stated and is_format(container, "mp4"):
            return VideoInfo(size, stated, rate)
        if trust_header and rate and stated and is_format(container, "matroska"):  # whose sound may last longer
            container.seek(int(stated * av.time_base) + (container.start_time or 0))
            ends = [end_time(packet, first.pts, stream, 0) for packet in picture_packets() if packet.size]
            if end < stated - _SLACK - 2 / rate:  # cut short: the caller learns it when the frames run out
                return VideoInfo(size, stated, rate)
            if ends:
                return VideoInfo(size, max(ends), rate)
            return _probe_video(source, False, max_seconds)
        duration, count = Fraction(0), 0
        for packet in packets:
            if packet.size and not packet.is_discard and (time := end_time(packet, first.pts, stream, count)) > 0:
                duration, count = max(duration, time), count + 1
            if duration > max_seconds:
                return VideoInfo(size, duration, count / duration)
        if not count:
            raise EOFError
        if not trust_header and stated and (is_corrupt or end < stated - _SLACK - 2 * duration / count):
            raise UserError(f"{name_of(source)} is cut short, at {float(end):.2f} s; copy or export it again.")
        # Timestamps in milliseconds would make a rate of 30 into 30.003.
        return VideoInfo(size, duration, rate if abs(duration * rate - count) < Fraction(1, 4) else count / duration)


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
    elif is_image(source):
        pictures = read_image(cast(Path, source), is_mask)
        yield from _resample(((partial(resize, frame, size or own), end) for frame, own, end in pictures), fps, first)
    else:
        yield from _resample(_decode(source, fps, size, first, partial(to_rgb, is_mask=is_mask)), fps, first)


def read_planes(
    source: Readable, fps: float | Fraction | None = None, size: Size | None = None, first: int = 0
) -> Iterator[Planes]:
    """Like `read_frames`, without taking video through RGB."""
    if isinstance(source, FrameFolder) or is_image(source):
        return map(partial(rgb_to_planes, reformatter=VideoReformatter()), read_frames(source, fps, size, first))
    return _resample(_decode(source, fps, size, first, to_planes), fps, first)


def _decode[Picture](
    source: Path | bytes,
    fps: float | Fraction | None,
    size: Size | None,
    first: int,
    convert: Callable[[av.VideoFrame, Size, VideoReformatter, Orientation], Picture],
) -> Iterator[tuple[Callable[[], Picture], Fraction]]:
    with opened(source) as container:
        stream, reformatter, orientation = container.streams.video[0], VideoReformatter(), None

        def converted(frame: av.VideoFrame, size: Size, orientation: Orientation) -> Picture:
            assume_colorspace(frame)
            try:
                return convert(frame, size, reformatter, orientation)
            except av.FFmpegError as error:
                layout = f"{frame.format.name} pixels in a colour space that FFmpeg cannot convert"
                raise UserError(f"{name_of(source)} has {layout}; export it as H.264 in BT.709.") from error

        # Threads cost more to start than they save on small frames, and a loader's workers fill the cores already.
        thread_count = 0 if stream.codec_context.height > 256 and not parent_process() else 1
        for frame, end in timing.timed_frames(container, fps, first, thread_count):
            orientation = orientation or Orientation.of(frame)
            size = size or _display_size(source, frame, stream, orientation)
            yield partial(converted, frame, size, orientation), end


def _resample[Picture](
    pictures: Iterable[tuple[Callable[[], Picture], Fraction]], fps: float | Fraction | None, first: int
) -> Iterator[Picture]:
    """Repeat or drop pictures to meet `fps`. Each comes as a function that converts it, and its end time."""
    num_yielded = first
    for convert, end in pictures:
        num_due = num_frames(end, fps) if fps else num_yielded + 1
        if num_due > num_yielded:
            yield from itertools.repeat(convert(), num_due - num_yielded)
            num_yielded = num_due
    if not num_yielded:  # an image, or a video shorter than half a frame
        yield convert()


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
        require_whole(file)
        frame = next(read_frames(file, is_mask=is_mask))
        if size_of(frame) not in sizes:
            sizes.add(size_of(frame))
            say_once(f"{file} is {frame.shape[1]}×{frame.shape[0]}, unlike the first frame; it is stretched to match.")
        frame = resize(frame, size or info.size)
        yield from (frame for _ in repeats)


def _display_size(source: Path | bytes, frame: av.VideoFrame, stream: av.VideoStream, orientation: Orientation) -> Size:
    aspect = stream.sample_aspect_ratio or 1
    # FFmpeg takes a PNG's densities for the sides of a pixel, which inverts the ratio.
    if aspect != 1 and isinstance(source, Path) and is_format(stream.container, "png_pipe", "apng"):
        return orientation.turn((stretched_width(source), frame.height))
    return orientation.turn((max(1, round(frame.width * aspect)), frame.height))
