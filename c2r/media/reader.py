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
from c2r.media.decoding.exr import Exr, is_exr
from c2r.media.decoding.images import STILL_SECONDS, image_aspect, is_image, measure_image, read_image
from c2r.media.decoding.pictures import Form, PictureFormat, Pixels
from c2r.media.decoding.pixels import Orientation, assume_colorspace, bit_depth_of, frame_values, to_rgb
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

    picture: PictureFormat
    duration: Fraction
    """Seconds."""
    fps: Fraction
    """The mean frame rate."""

    @property
    def size(self) -> Size:
        """Width and height, after rotation and pixel aspect."""
        return self.picture.size

    @property
    def stored_size(self) -> Size:
        """Width and height in pixels, after rotation alone."""
        return self.picture.stored_size

    @property
    def pixel_aspect(self) -> Fraction:
        """An upright pixel's width over its height."""
        return self.picture.pixel_aspect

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
        info = VideoInfo(probe(source.files[0]).picture, len(source.files) / source.fps, source.fps)
    elif is_exr(source):
        info = VideoInfo(Exr(cast(Path, source)).format, STILL_SECONDS, 1 / STILL_SECONDS)
    else:
        if isinstance(source, Path) and not trust_header:
            require_whole(source)
        if is_image(source):
            picture, duration, count = measure_image(cast(Path, source))
            info = VideoInfo(picture, duration, count / duration)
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
        picture = _format(source, first, stream, Orientation.of(first))
        if trust_header and rate and stated and is_format(container, "mp4"):
            return VideoInfo(picture, stated, rate)
        if trust_header and rate and stated and is_format(container, "matroska"):  # whose sound may last longer
            container.seek(int(stated * av.time_base) + (container.start_time or 0))
            ends = [end_time(packet, first.pts, stream, 0) for packet in picture_packets() if packet.size]
            if end < stated - _SLACK - 2 / rate:  # cut short: the caller learns it when the frames run out
                return VideoInfo(picture, stated, rate)
            if ends:
                return VideoInfo(picture, max(ends), rate)
            return _probe_video(source, False, max_seconds)
        duration, count = Fraction(0), 0
        for packet in packets:
            if packet.size and not packet.is_discard and (time := end_time(packet, first.pts, stream, count)) > 0:
                duration, count = max(duration, time), count + 1
            if duration > max_seconds:
                return VideoInfo(picture, duration, count / duration)
        if not count:
            raise EOFError
        if not trust_header and stated and (is_corrupt or end < stated - _SLACK - 2 * duration / count):
            raise UserError(f"{name_of(source)} is cut short, at {float(end):.2f} s; copy or export it again.")
        # Timestamps in milliseconds would make a rate of 30 into 30.003.
        return VideoInfo(picture, duration, rate if abs(duration * rate - count) < Fraction(1, 4) else count / duration)


def read_frames(
    source: Readable,
    fps: float | Fraction | None = None,
    size: Size | None = None,
    first: int = 0,
    bit_depth: int = 8,
) -> Generator[Frame, None, None]:
    """Yield upright RGB frames, in constant memory. HDR and linear light are tone-mapped.

    Args:
        source: What to read.
        fps: The rate to resample to. Each output frame is the one on screen halfway through its interval,
            so the duration is kept whether the source's rate is whole, fractional or variable. With None,
            every stored frame is yielded once.
        size: The (width, height) to stretch to. By default, the displayed size.
        first: How many output frames to leave out. With `fps` they are sought past, not decoded.
        bit_depth: 8 for uint8 frames, or 16 for uint16.
    """
    if isinstance(source, FrameFolder):
        yield from _read_folder(source, fps, first, bit_depth, size)
    elif _is_still(source):
        pictures = _read_stills(cast(Path, source), bit_depth)
        yield from _resample(((partial(resize, one, size or own.size), end) for one, own, end in pictures), fps, first)
    else:
        yield from _resample(_decode(source, fps, size, first, partial(to_rgb, bit_depth=bit_depth)), fps, first)


def read_values(source: Path | FrameFolder, fps: float | Fraction | None = None, first: int = 0) -> Iterator[Pixels]:
    """Like `read_frames`, for mattes and depth: float32 RGB or RGBA at the stored size, as they are stored."""
    if isinstance(source, FrameFolder):
        return _read_folder(source, fps, first, "values")
    return _resample(_stored_pictures(source, "values"), fps, first)


def _is_still(source: Path | bytes) -> bool:
    return is_exr(source) or is_image(source)


def _read_stills(path: Path, form: Form, layer: str | None = None) -> Iterable[tuple[Pixels, PictureFormat, Fraction]]:
    if not is_exr(path):
        return read_image(path, form)
    exr = Exr(path)
    return [(exr.picture(layer, form), exr.format, STILL_SECONDS)]


def _stored_pictures(
    path: Path, form: Form, layer: str | None = None
) -> Iterator[tuple[Callable[[], Pixels], Fraction]]:
    """Like `_decode`, for any file, at its stored size."""
    if _is_still(path):
        return ((pixels.view, end) for pixels, _, end in _read_stills(path, form, layer))

    def convert(frame: av.VideoFrame, _: Size, reformatter: VideoReformatter, orientation: Orientation) -> Pixels:
        if form == "values":
            return frame_values(frame, reformatter, orientation)
        return to_rgb(frame, orientation.turn((frame.width, frame.height)), reformatter, orientation, form)

    return _decode(path, None, None, 0, convert)


def read_planes(
    source: Readable, fps: float | Fraction | None = None, size: Size | None = None, first: int = 0
) -> Iterator[Planes]:
    """Like `read_frames`, without taking video through RGB.

    Where H.264 shrinks to half its area or less, its B-frames are not deblocked. That saves a seventh of the decoding,
    and changes the small picture by less than half a level (RMS).
    """
    if isinstance(source, FrameFolder) or _is_still(source):
        return map(partial(rgb_to_planes, reformatter=VideoReformatter()), read_frames(source, fps, size, first))
    return _resample(_decode(source, fps, size, first, to_planes, may_hurry=True), fps, first)


def _decode[Picture](
    source: Path | bytes,
    fps: float | Fraction | None,
    size: Size | None,
    first: int,
    convert: Callable[[av.VideoFrame, Size, VideoReformatter, Orientation], Picture],
    may_hurry: bool = False,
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
        codec = stream.codec_context
        if may_hurry and size and codec.name == "h264" and 2 * math.prod(size) <= codec.width * codec.height:
            codec.options = {"skip_loop_filter": "bidir"}
        for frame, end in timing.timed_frames(container, fps, first, thread_count):
            orientation = orientation or Orientation.of(frame)
            size = size or _format(source, frame, stream, orientation).size
            yield partial(converted, frame, size, orientation), end


def _resample[Picture](
    pictures: Iterable[tuple[Callable[[], Picture], Fraction]], fps: float | Fraction | None, first: int
) -> Iterator[Picture]:
    """Repeat or drop pictures to meet `fps`. Each comes as a function that converts it, and its end time."""
    num_yielded = first
    for count, (convert, end) in enumerate(pictures, 1):
        num_due = num_frames(end, fps) if fps else count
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
    folder: FrameFolder, fps: float | Fraction | None, first: int, form: Form, size: Size | None = None
) -> Iterator[Pixels]:
    info = probe(folder)
    sizes = {info.stored_size}
    for file, repeats in itertools.groupby(
        folder.files[n] for n in itertools.islice(frame_numbers(info, fps), first, None)
    ):
        require_whole(file)
        frame = next(_resample(_stored_pictures(file, form, folder.layer), None, 0))
        if size_of(frame) not in sizes:
            sizes.add(size_of(frame))
            say_once(f"{file} is {frame.shape[1]}×{frame.shape[0]}, unlike the first frame; it is stretched to match.")
        frame = resize(frame, size or (info.stored_size if form == "values" else info.size))
        yield from (frame for _ in repeats)


def _format(
    source: Path | bytes, frame: av.VideoFrame, stream: av.VideoStream, orientation: Orientation
) -> PictureFormat:
    aspect: float | Fraction = Fraction(str(stream.sample_aspect_ratio or 1))
    # FFmpeg takes a PNG's densities for the sides of a pixel, which inverts the ratio.
    if aspect != 1 and isinstance(source, Path) and is_format(stream.container, "png_pipe", "apng"):
        aspect = image_aspect(source)
    return orientation.upright(PictureFormat.of((frame.width, frame.height), aspect, bit_depth_of(frame)))
