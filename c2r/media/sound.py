"""Carry a video's sound over to another, as AAC, which browsers play."""

import itertools
from collections.abc import Generator, Iterator
from fractions import Fraction
from functools import cache, partial
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from numpy.typing import NDArray

from c2r.console import say_once
from c2r.errors import UserError
from c2r.media.decoding.containers import opened
from c2r.media.decoding.images import is_image
from c2r.media.decoding.timing import continuous, first_pictures, is_format

RATE = 48_000
BITS_PER_CHANNEL = 96_000
_LAYOUTS = {1: "mono", 6: "5.1"}
"""By the number of channels. Any other becomes stereo."""
_PIECE, _MAX_DRIFT = RATE // 1000, RATE // 50
"""In samples: what is written at a time, and how far sound may stray from its timestamps before it is put back."""


def _track(container: InputContainer) -> av.AudioStream | None:
    return next((stream for stream in container.streams.audio if stream.codec_context), None)


def sound_layout(source: Path) -> str | None:
    """Name the channels that a file's first sound track will be written with, if it has one."""
    if is_image(source):
        return None
    with opened(source) as container:
        if not (track := _track(container)) and container.streams.audio:
            say_once(f"{source} has sound in a codec that FFmpeg cannot read; the picture is used without it.")
        return _LAYOUTS.get(track.codec_context.layout.nb_channels, "stereo") if track else None


class SoundCopier:
    """Writes a file's sound beside frames as they come, in step with that file's first picture."""

    def __init__(self, source: Path, layout: str, output: OutputContainer) -> None:
        self.output, self.pieces, self.num_samples = output, _pieces(source, layout), 0
        self.stream = output.add_stream("aac", rate=RATE, layout=layout)
        self.stream.codec_context.bit_rate = BITS_PER_CHANNEL * self.stream.codec_context.layout.nb_channels

    def write_until(self, seconds: Fraction) -> None:
        """Write the sound up to this time, or to its end."""
        while self.num_samples < seconds * RATE and (piece := next(self.pieces, None)):
            piece.pts, piece.time_base = self.num_samples, Fraction(1, RATE)
            self.num_samples += piece.samples
            self.output.mux(self.stream.encode(piece))

    def finish(self) -> None:
        """Flush the encoder."""
        self.pieces.close()
        self.output.mux(self.stream.encode())


def _pieces(source: Path, layout: str) -> Generator[av.AudioFrame, None, None]:
    """Yield a millisecond at a time, with silence where the track starts late or has gaps."""
    position = 0
    try:
        for seconds, samples in _resampled(source, layout):
            gap = 0 if seconds is None else round(seconds * RATE) - position
            gap = gap if abs(gap) > _MAX_DRIFT or not position else 0
            silence = (np.zeros((len(samples), min(_PIECE, gap - n)), np.float32) for n in range(0, gap, _PIECE))
            sound = (samples[:, n : n + _PIECE] for n in range(max(0, -gap), samples.shape[1], _PIECE))
            for part in itertools.chain(silence, sound):
                piece = av.AudioFrame.from_ndarray(np.ascontiguousarray(part), "fltp", layout)
                piece.sample_rate, position = RATE, position + piece.samples
                yield piece
    except (UserError, ValueError):
        say_once(f"{source} has sound that cannot be read after {position / RATE:.2f} s; the rest is left silent.")


def _resampled(source: Path, layout: str) -> Iterator[tuple[float | None, NDArray[np.float32]]]:
    """Yield runs of (channels, samples), each with its time from the first picture. The format may change midway."""
    start = _picture_start(source)
    with opened(source) as container:
        frames = _decoded(container, source)
        for _, alike in itertools.groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.rate)):
            resampler = av.AudioResampler("fltp", layout, RATE)
            for frame in itertools.chain.from_iterable(map(resampler.resample, itertools.chain(alike, [None]))):
                samples = np.nan_to_num(frame.to_ndarray()).clip(-8, 8)  # AAC refuses what is not finite
                yield None if frame.time is None else frame.time - start, samples.astype(np.float32)


def _decoded(container: InputContainer, source: Path) -> Iterator[av.AudioFrame]:
    track = _track(container)
    assert track is not None
    picture_shifts = cache(partial(_picture_shifts, source))

    def align(shift: Fraction) -> Fraction:
        """Where recordings are joined, move the sound as far as the picture, whose track may differ in length."""
        return min(picture_shifts(), key=lambda other: abs(other - shift), default=shift)

    for packet in continuous(container.demux(track), track, align):
        try:
            yield from track.decode(packet)
        except av.FFmpegError:
            say_once(f"{source} has sound that cannot be decoded; it is left silent there.")


def _picture_shifts(source: Path) -> list[Fraction]:
    """List the seconds by which `continuous` shifts the video track at each join."""
    shifts: list[Fraction] = []

    def note(shift: Fraction) -> Fraction:
        shifts.append(shift)
        return shift

    with opened(source) as container:
        for _ in continuous(container.demux(video=0), container.streams.video[0], note):
            pass
    return shifts


def _picture_start(source: Path) -> float:
    """Return the first picture's time. A transport stream may begin with packets that give no picture."""
    with opened(source) as container:
        video = container.streams.video[0]
        is_stream = is_format(container, "mpegts")
        start = first_pictures(container.demux(video), video.codec_context)[0].pts if is_stream else video.start_time
        return float((start or 0) * (video.time_base or 0))
