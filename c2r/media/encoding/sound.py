"""Carry a video's sound over to another, as AAC, which browsers play, or as PCM, for editing."""

import itertools
import math
from collections.abc import Generator, Iterator
from fractions import Fraction
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, cast

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from numpy.typing import NDArray

from c2r.console import say_once
from c2r.errors import UserError
from c2r.media.decoding.containers import opened
from c2r.media.decoding.images import is_image
from c2r.media.decoding.timing import continuous, first_pictures, is_format
from c2r.media.delivery import Delivery

RATE = 48_000
BITS_PER_CHANNEL = 96_000
_LAYOUTS = {1: "mono", 6: "5.1"}
"""By the number of channels. Any other becomes stereo, unless every track is to be as it was."""
_AAC_LAYOUTS = _LAYOUTS | {3: "3.0", 4: "4.0", 5: "5.0", 7: "6.1", 8: "7.1"}
_AAC_RATES = (32_000, 44_100, 48_000, 88_200, 96_000)
_PCM = ("pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be", "pcm_s32le", "pcm_s32be", "pcm_f32le")
"""What both MOV and Matroska can hold. Other sound that must lose nothing is written with 24 bits."""
_MAX_DRIFT = 0.02
"""Seconds that sound may stray from its timestamps before it is put back."""

type Samples = NDArray[np.float64]
"""Of shape (samples, channels). Doubles hold every PCM format exactly."""


class Track(NamedTuple):
    """The index of one of a source's streams, and how it is written."""

    source_index: int
    codec: str
    layout: str
    rate: int


def _readable(container: InputContainer) -> list[av.AudioStream]:
    return [stream for stream in container.streams.audio if stream.codec_context]


def count_tracks(source: Path) -> int:
    """Count the sound tracks that can be decoded."""
    if is_image(source):
        return 0
    with opened(source) as container:
        if (count := len(_readable(container))) < len(container.streams.audio):
            say_once(f"{source} has sound in a codec that FFmpeg cannot read; the picture is used without it.")
        return count


def _plan(stream: av.AudioStream, as_it_is: bool, is_master: bool, may_be_pcm: bool) -> Track:
    codec = stream.codec_context
    count, rate = codec.layout.nb_channels, codec.sample_rate
    pcm = codec.name if codec.name in _PCM else "pcm_s24le"
    if not (as_it_is and count and rate):
        return Track(stream.index, pcm if is_master else "aac", _LAYOUTS.get(count, "stereo"), RATE)
    if is_master or (may_be_pcm and not codec.codec.lossy):
        return Track(stream.index, pcm, codec.layout.name, rate)
    return Track(stream.index, "aac", _AAC_LAYOUTS.get(count, "stereo"), rate if rate in _AAC_RATES else RATE)


class SoundCopier:
    """Writes a file's sound, if there is a file, beside frames as they come, in step with its first picture.

    A master, such as ProRes, gets PCM. So does a MOV or MKV where every track is delivered and the source lost nothing.
    """

    def __init__(self, source: Path | None, output: OutputContainer, delivery: Delivery, is_master: bool) -> None:
        self.writers = []
        if source and count_tracks(source):
            with opened(source) as container:
                for stream in _readable(container)[: None if delivery.all_sound else 1]:
                    track = _plan(stream, delivery.all_sound, is_master, not is_format(output, "mp4"))
                    writer = _TrackWriter(track, _aligned(source, track, float(delivery.sound_start)), output)
                    if delivery.all_sound:
                        names = stream.metadata.keys() & {"language", "title", "name", "handler_name"}
                        writer.stream.metadata.update({name: stream.metadata[name] for name in sorted(names)})
                    self.writers.append(writer)

    def write_until(self, seconds: Fraction) -> None:
        """Write the sound up to this time, or to its end."""
        for writer in self.writers:
            writer.write_until(seconds)

    def finish(self) -> None:
        """Flush the encoders."""
        for writer in self.writers:
            writer.runs.close()
            writer.output.mux(writer.stream.encode())


def copy_sound(source: Path, path: Path, seconds: Fraction, delivery: Delivery) -> None:
    """Write sound to a file of its own: the first track as AAC in MP4, or every track as PCM in MOV."""
    if count_tracks(source):
        with av.open(f"file:{path}", "w", "mov" if delivery.all_sound else "mp4") as output:
            copier = SoundCopier(source, output, delivery, is_master=delivery.all_sound)
            for second in range(1, math.ceil(seconds) + 1):  # the muxer holds one track until the others catch up
                copier.write_until(min(Fraction(second), seconds))
            copier.finish()


class _TrackWriter:
    def __init__(self, track: Track, runs: Generator[Samples, None, None], output: OutputContainer) -> None:
        self.track, self.runs, self.output = track, runs, output
        self.stream = cast(av.AudioStream, output.add_stream(track.codec, rate=track.rate, layout=track.layout))
        if track.codec == "aac":
            self.stream.codec_context.bit_rate = BITS_PER_CHANNEL * self.stream.codec_context.layout.nb_channels
        self.num_written, self.pending = 0, np.zeros((0, 0))

    def write_until(self, seconds: Fraction) -> None:
        while (num_due := round(seconds * self.track.rate) - self.num_written) > 0:
            self.pending = self.pending if len(self.pending) else next(self.runs, self.pending)
            if not len(self.pending):
                return
            samples, self.pending = self.pending[:num_due], self.pending[num_due:]
            frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "dbl", self.track.layout)
            frame.sample_rate, frame.time_base = self.track.rate, Fraction(1, self.track.rate)
            frame.pts, self.num_written = self.num_written, self.num_written + len(samples)
            self.output.mux(self.stream.encode(frame))


def _aligned(source: Path, track: Track, start: float) -> Generator[Samples, None, None]:
    """Yield runs of samples from `start` seconds on, with silence where the track starts late or has gaps."""
    position, rate = 0, track.rate
    try:
        for seconds, samples in _resampled(source, track):
            gap = 0 if seconds is None else round((seconds - start) * rate) - position
            gap = gap if abs(gap) > _MAX_DRIFT * rate or not position else 0
            silence = (np.zeros((min(rate, gap - n), samples.shape[1])) for n in range(0, gap, rate))
            for run in filter(len, itertools.chain(silence, [samples[max(0, -gap) :]])):
                position += len(run)
                yield run
    except (UserError, ValueError):
        say_once(f"{source} has sound that cannot be read after {position / rate:.2f} s; the rest is left silent.")


def _resampled(source: Path, track: Track) -> Iterator[tuple[float | None, Samples]]:
    """Yield runs of samples, each with its time from the first picture. The format may change midway."""
    start = _picture_start(source)
    with opened(source) as container:
        frames = _decoded(cast(av.AudioStream, container.streams[track.source_index]), container, source)
        for _, alike in itertools.groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.rate)):
            resampler = av.AudioResampler("dbl", track.layout, track.rate)
            for frame in itertools.chain.from_iterable(map(resampler.resample, itertools.chain(alike, [None]))):
                samples = np.nan_to_num(frame.to_ndarray()).clip(-8, 8)  # AAC refuses what is not finite
                samples = samples.reshape(-1, frame.layout.nb_channels).astype(np.float64)
                yield None if frame.time is None else frame.time - start, samples


def _decoded(track: av.AudioStream, container: InputContainer, source: Path) -> Iterator[av.AudioFrame]:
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
