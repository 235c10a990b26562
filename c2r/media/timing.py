"""When each picture of a video is on screen, and which need not be decoded at a lower rate."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction

import av
from av.container import InputContainer

_SEEK_MARGIN = 1
"""Seconds. The frames just before a keyframe may be stored after it, and are lost by seeking to it."""

_LOOKAHEAD = 8
"""Packets. Where pictures are stored further out of order than this, a few are decoded for nothing."""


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
    """Only MP4 and Matroska are believed. For the rest, FFmpeg may have guessed from the bit rate."""
    stream, names = container.streams.video[0], container.format.name.split(",")
    if "mp4" in names and stream.duration and stream.time_base:
        return stream.duration * stream.time_base
    return Fraction(container.duration, av.time_base) if "matroska" in names and container.duration else None


def timed_frames(
    container: InputContainer, fps: float | Fraction | None, first: int
) -> Iterator[tuple[av.VideoFrame, Fraction]]:
    """Yield pictures with the time at which each leaves the screen.

    With `fps`, those that no output frame from number `first` on would show may be left out.
    """
    stream, codec = container.streams.video[0], container.streams.video[0].codec_context
    packets = container.demux(stream)
    early = next(filter(None, map(stream.decode, packets)), None)
    if not early:
        return
    shown, *rest = early
    start, tick, index = shown.pts, stream.time_base, 0
    is_sought = False
    if fps and start is not None and tick and stated_duration(container):
        if is_sought := (since := first / Fraction(fps) - _SEEK_MARGIN) > 0:
            container.seek(start + int(since / tick), stream=stream)
            packets, rest = container.demux(stream), []
        # In HEVC a picture that is marked as unreferenced may still serve a higher layer, and a field serves its twin.
        if codec.name == "h264" and not shown.interlaced_frame:
            packets = _skipping(packets, stream, lambda pts: max(first, num_frames((pts - start) * tick, fps)))
    frames = itertools.chain(rest, itertools.chain.from_iterable(map(stream.decode, packets)))
    shown = next(frames, shown) if is_sought else shown
    for frame in frames:
        if frame.pts is None or start is None or tick is None:
            yield shown, end_time(shown, None, stream, index)
        else:
            yield shown, (frame.pts - start) * tick
        shown, index = frame, index + 1
    yield shown, end_time(shown, start, stream, index)


def _skipping(
    packets: Iterable[av.Packet], stream: av.VideoStream, due_before: Callable[[int], int]
) -> Iterator[av.Packet]:
    """Pass packets on, telling the decoder to drop each that no output frame shows, unless other pictures need it."""
    packets, ahead = itertools.tee(packets)
    times = deque((packet.pts for packet in itertools.islice(ahead, _LOOKAHEAD)), maxlen=2 * _LOOKAHEAD)
    for packet in packets:
        times.extend(later.pts for later in itertools.islice(ahead, 1))
        is_shown = True
        if packet.pts is not None and (later := [pts for pts in times if pts is not None and pts > packet.pts]):
            is_shown = due_before(min(later)) > due_before(packet.pts)
        stream.codec_context.skip_frame = "DEFAULT" if is_shown else "NONREF"
        yield packet
