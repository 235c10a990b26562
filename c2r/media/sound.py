"""Carry a video's sound over to another, as AAC, which browsers play."""

import itertools
from collections.abc import Generator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer, OutputContainer
from av.filter import Graph

from c2r.media.containers import opened

RATE = 48_000
BITS_PER_CHANNEL = 96_000
_LAYOUTS = {1: "mono", 6: "5.1"}
"""By the number of channels. Any other becomes stereo."""


def _track(container: InputContainer) -> av.AudioStream | None:
    return next((stream for stream in container.streams.audio if stream.codec_context), None)


def sound_layout(source: Path) -> str | None:
    """Name the channels that a file's first sound track will be written with, if it has one."""
    with opened(source) as container:
        track = _track(container)
        return _LAYOUTS.get(track.codec_context.layout.nb_channels, "stereo") if track else None


class SoundCopier:
    """Writes a file's sound beside frames as they come, in step with that file's first picture."""

    def __init__(self, source: Path, layout: str, output: OutputContainer) -> None:
        self.output, self.pieces, self.num_samples = output, _pieces(source, layout), 0
        self.stream = output.add_stream("aac", rate=RATE, layout=layout)
        self.stream.codec_context.bit_rate = BITS_PER_CHANNEL * self.stream.codec_context.layout.nb_channels

    def write_until(self, seconds: Fraction) -> None:
        """Go on to this time, or to the end of the sound."""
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
    with opened(source) as container:
        video, track, graph = container.streams.video[0], _track(container), Graph()
        assert track is not None
        start = float((video.start_time or 0) * (video.time_base or 0))
        graph.link_nodes(
            graph.add_abuffer(template=track),
            graph.add("asetpts", f"PTS-({start})/TB"),
            graph.add("aresample", f"{RATE}:async=1:min_hard_comp=0.02:first_pts=0"),
            graph.add("aformat", f"sample_fmts=fltp:channel_layouts={layout}"),
            graph.add("asetnsamples", f"n={RATE // 1000}"),
            graph.add("abuffersink"),
        ).configure()
        for frame in itertools.chain(container.decode(track), [None]):
            graph.push(frame)
            with suppress(av.BlockingIOError, av.EOFError):
                while True:
                    yield cast(av.AudioFrame, graph.pull())
