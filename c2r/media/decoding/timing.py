"""When each picture of a video is on screen, and which need not be decoded at a lower rate."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction

import av
from av.container import Container, InputContainer
from av.stream import Stream

from c2r.media.decoding.containers import decoder_for

_SEEK_MARGIN = 1
"""Seconds. The frames just before a keyframe may be stored after it, and are lost by seeking to it."""

_LOOKAHEAD = 8
"""Packets. Where pictures are stored further out of order than this, a few are decoded for nothing."""

_MAX_GAP = 10
"""Seconds. In a transport stream a longer gap is a join between recordings, as the ffmpeg program also assumes."""
_JITTER = 3
"""Frames. A timestamp that goes back by no more is a slip, not a new start."""


def num_frames(seconds: Fraction, fps: float | Fraction) -> int:
    """Count the output frames whose middle comes before `seconds`."""
    return math.ceil(seconds * Fraction(fps) - Fraction(1, 2))


def end_time(item: av.Packet | av.VideoFrame, start: int | None, stream: av.VideoStream, index: int) -> Fraction:
    """Seconds from the first picture to the end of this one. A bare stream has a rate but no timestamps."""
    period = 1 / Fraction(str(stream.guessed_rate or 25))
    if item.pts is None or start is None or stream.time_base is None:
        return (index + 1) * period
    return (item.pts - start) * stream.time_base + ((item.duration or 0) * stream.time_base or period)


def stated_duration(container: InputContainer) -> Fraction | None:
    """Return the length in the header: the picture's in MP4 and MXF, the longest track's in Matroska and FLV.

    Other formats are not believed, since FFmpeg may have guessed from the bit rate.
    """
    stream = container.streams.video[0]
    if is_format(container, "mp4", "mxf") and stream.duration and stream.time_base:
        return stream.duration * stream.time_base
    if is_format(container, "matroska", "flv") and container.duration:
        return Fraction(container.duration, av.time_base)
    return None


def is_format(container: Container, *names: str) -> bool:
    """Tell whether a container is of one of these formats, by FFmpeg's names."""
    return not set(names).isdisjoint(container.format.name.split(","))


def continuous(
    packets: Iterable[av.Packet], stream: Stream, align: Callable[[Fraction], Fraction] = Fraction
) -> Iterator[av.Packet]:
    """Shift one stream's timestamps so that they run on where they start again, as in files joined end to end.

    At each join, `align` gets the shift in seconds that would leave no gap, and returns the shift to use.
    """
    may_jump = is_format(stream.container, "mpegts", "mpeg")
    if isinstance(stream, av.VideoStream) and is_format(stream.container, "avi"):
        packets = _avi_packets(packets, stream)
    shift, end, last_dts = 0, None, None
    for packet in packets:
        if packet.pts is not None and (tick := packet.time_base):
            pts, duration = packet.pts + shift, packet.duration or 1
            if may_jump and packet.dts is not None and last_dts is not None:
                is_join = not -_JITTER * duration <= packet.dts - last_dts <= _MAX_GAP / tick
            else:  # a keyframe is shown after all that is stored before it
                is_join = end is not None and packet.is_keyframe and end - pts > max(_JITTER * duration, 0.1 / tick)
            if is_join and end is not None:
                shift = round(align((end - packet.pts) * tick) / tick)
                pts = end = packet.pts + shift
            end, last_dts = pts + duration if end is None else max(end, pts + duration), packet.dts
            packet.pts = pts
        yield packet


def _avi_packets(packets: Iterable[av.Packet], stream: av.VideoStream) -> Iterator[av.Packet]:
    """Correct FFmpeg's guesses at H.264's timestamps and the last frame's length, which AVI does not store."""
    is_guessed = stream.codec_context.name in ("h264", "hevc")
    period = round(1 / (Fraction(str(stream.guessed_rate or 25)) * Fraction(str(stream.time_base))))
    for packet in packets:
        packet.pts, packet.duration = packet.dts if is_guessed else packet.pts, max(packet.duration or 0, period)
        yield packet


def first_pictures(packets: Iterable[av.Packet], codec: av.VideoCodecContext) -> list[av.VideoFrame]:
    """Decode until there are pictures. A recording may begin between keyframes, with packets that cannot be decoded."""
    failure: Exception = EOFError()
    for packet in packets:
        try:
            if frames := codec.decode(packet):
                return frames
        except av.InvalidDataError as error:
            failure = error
    raise failure


def timed_frames(
    container: InputContainer, fps: float | Fraction | None, first: int, thread_count: int = 1
) -> Iterator[tuple[av.VideoFrame, Fraction]]:
    """Yield pictures with the time at which each leaves the screen.

    With `fps`, those that no output frame from number `first` on would show may be left out.
    """
    stream = container.streams.video[0]
    codec = decoder_for(stream)
    codec.thread_count, codec.thread_type = thread_count, "AUTO"
    packets: Iterator[av.Packet] = continuous(container.demux(stream), stream)
    head = list(itertools.islice(packets, 2 * _LOOKAHEAD))
    times = [packet.pts for packet in head if packet.pts is not None]
    # AVI, and files copied from it, stamp pictures in the order of decoding, although B-frames are shown in another.
    order = _DisplayOrder() if codec.has_b_frames and times == sorted(times) else None
    packets = itertools.chain(head, packets)
    packets = order.watch(packets) if order else packets
    current, *rest = first_pictures(packets, codec)
    if current.interlaced_frame and not is_format(container, "avi"):
        order = None  # each field may have a packet and a timestamp of its own
    current = order.restamp(current) if order else current
    start, tick, index = current.pts, stream.time_base, 0
    has_seeked = False
    if fps and start is not None and tick and is_format(container, "mp4", "matroska") and stated_duration(container):
        if has_seeked := (since := first / Fraction(fps) - _SEEK_MARGIN) > 0:
            container.seek(start + int(since / tick), stream=stream)
            codec.flush_buffers()
            packets, rest = order.watch(container.demux(stream)) if order else container.demux(stream), []
        # In HEVC a picture that is marked as unreferenced may still serve a higher layer, and a field serves its twin.
        if codec.name == "h264" and not current.interlaced_frame and not order:
            packets = _skipping(packets, stream, lambda pts: max(first, num_frames((pts - start) * tick, fps)))
    frames: Iterator[av.VideoFrame] = itertools.chain(rest, _decoded(packets, codec, is_format(container, "mpegts")))
    frames = map(order.restamp, frames) if order else frames
    current = next(frames, current) if has_seeked else current
    for frame in frames:
        if frame.pts is None or start is None or tick is None:
            yield current, end_time(current, None, stream, index)
        else:
            yield current, (frame.pts - start) * tick
        current, index = frame, index + 1
    yield current, end_time(current, start, stream, index)


def _decoded(packets: Iterable[av.Packet], codec: av.VideoCodecContext, skip_invalid: bool) -> Iterator[av.VideoFrame]:
    """Decode packets. `skip_invalid` is for transport streams, which may be cut in the middle of a packet."""
    for packet in packets:
        try:
            yield from codec.decode(packet)
        except av.InvalidDataError:
            if not skip_invalid:
                raise


class _DisplayOrder:
    """Hands the packets' timestamps, earliest first, to the pictures as the decoder puts them out."""

    def __init__(self) -> None:
        self.unused: list[int] = []

    def watch(self, packets: Iterable[av.Packet]) -> Iterator[av.Packet]:
        self.unused.clear()
        for packet in packets:
            if packet.pts is not None and not packet.is_discard:
                heapq.heappush(self.unused, packet.pts)
            yield packet

    def restamp(self, frame: av.VideoFrame) -> av.VideoFrame:
        if frame.pts is not None and self.unused:
            while frame.key_frame and len(self.unused) > 1 and self.unused[0] < frame.pts:
                heapq.heappop(self.unused)  # of a packet that gave no picture
            frame.pts = heapq.heappop(self.unused)
        return frame


def _skipping(
    packets: Iterable[av.Packet], stream: av.VideoStream, frames_before: Callable[[int], int]
) -> Iterator[av.Packet]:
    """Pass packets on, telling the decoder to drop each that no output frame shows, unless other pictures need it."""
    packets, ahead = itertools.tee(packets)
    times = deque((packet.pts for packet in itertools.islice(ahead, _LOOKAHEAD)), maxlen=2 * _LOOKAHEAD)
    for packet in packets:
        times.extend(later.pts for later in itertools.islice(ahead, 1))
        is_used = True
        if packet.pts is not None and (later := [pts for pts in times if pts is not None and pts > packet.pts]):
            is_used = frames_before(min(later)) > frames_before(packet.pts)
        stream.codec_context.skip_frame = "DEFAULT" if is_used else "NONREF"
        yield packet
