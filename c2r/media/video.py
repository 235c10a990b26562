"""Generation's input and output: `OpenVideo` reads any video source, and `Video` saves a result."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from c2r.errors import UserError
from c2r.media.decoding.exr import Exr, is_exr
from c2r.media.decoding.headers import Clock, read_clock
from c2r.media.decoding.mattes import matte_reader
from c2r.media.decoding.pictures import PictureFormat, Pixels
from c2r.media.decoding.pixels import to_values
from c2r.media.delivery import Delivery
from c2r.media.encoding.sound import count_tracks
from c2r.media.frames import Frame, Frames, Size, resize, size_of, to_bit_depth
from c2r.media.outputs import file_ids, is_video_file, output_path, require_not_input
from c2r.media.rates import exact_rate, timecode_after
from c2r.media.reader import VideoInfo, frame_numbers, probe, read_frames, read_values
from c2r.media.sequences import FrameFolder, Pattern, is_sequence, open_folder, split_layer
from c2r.media.writer import require_sequence_format, write_frames, write_video

type VideoSource = str | os.PathLike[str] | FrameFolder | Frames
"""A video, an image, a folder of frames, a pattern such as `shot.####.exr`, or an array.

An array is uint8 or uint16, of shape (frames, height, width, 3). `shot.####.exr:Hero` names a layer of an EXR.
"""
type Rate = float | Fraction


class OpenVideo:
    """A `VideoSource` with its size, duration and frame rate in `info`.

    Args:
        source: What to read.
        fps: The rate of a sequence or an array. By default, that in its record or its header, or else `default_fps`.
        max_seconds: A longer video is refused.
        layer: The layer of an EXR to read. By default its beauty pass, its matte or its depth, as each is asked for.
        default_fps: See `fps`.
    """

    def __init__(
        self,
        source: VideoSource,
        fps: Rate | None = None,
        max_seconds: float | None = None,
        layer: str | None = None,
        default_fps: Rate = 24,
    ) -> None:
        self.source: Path | FrameFolder | Frames
        self.name, self.layer = "the array" if isinstance(source, np.ndarray) else str(source), layer
        self.is_rate_assumed, self._clock, rate = False, Clock(), exact_rate(fps or default_fps)
        if isinstance(source, np.ndarray):
            self.source, self.is_rate_assumed = _checked_array(source), not fps
            picture = PictureFormat.of(size_of(source[0]), 1, 8 * source.itemsize)
            self.info = VideoInfo(picture, len(source) / rate, rate)
        else:
            if not isinstance(source, FrameFolder):
                source, self.layer = split_layer(Path(source), layer)
            if isinstance(source, Path) and is_sequence(source):
                source = open_folder(source, rate)
                self._clock = _sequence_clock(source)
                self.is_rate_assumed = not (fps or self._clock.rate)
                source = dataclasses.replace(source, fps=rate if fps else self._clock.rate or rate, layer=self.layer)
            elif isinstance(source, Path) and self.layer and is_exr(source):
                source = FrameFolder(source, (source,), rate, range(1), self.layer)
            self.source, self.info = source, probe(source, max_seconds=max_seconds)
        self._exr = Exr(self.paths[0]) if self.paths and is_exr(self.paths[0]) else None
        if self.layer and not self._exr:
            raise UserError(f"{self} has no layer {self.layer}, since only EXR files have layers; leave it out.")
        if self.layer and self._exr:
            self._exr.find(self.layer)
        is_video = isinstance(self.source, Path) and not self._exr
        self.num_sound_tracks = count_tracks(self.paths[0]) if is_video else 0
        self.sound = self.paths[0] if self.num_sound_tracks else None
        """The file, if it has sound."""

    def __str__(self) -> str:
        return self.name

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that it reads."""
        if isinstance(self.source, np.ndarray):
            return ()
        return self.source.files if isinstance(self.source, FrameFolder) else (self.source,)

    @property
    def numbers(self) -> range:
        """The number of each frame: in a sequence, that in its name, and else its place from 0."""
        return self.source.numbers if isinstance(self.source, FrameFolder) else range(self.info.count)

    @property
    def bit_depth(self) -> int:
        """8, or 16 for anything deeper."""
        return self.info.picture.bit_depth

    @property
    def has_depth(self) -> bool:
        """Whether it is an EXR with a depth pass."""
        return bool(self._exr and self._exr.depth_layers)

    @cached_property
    def timecode(self) -> str | None:
        """That of the first frame, if it states one."""
        return (read_clock(self.source) if isinstance(self.source, Path) else self._clock).timecode

    def delivery(self, first: int = 0) -> Delivery:
        """Describe an output that takes this video's place in an edit, from the frame at index `first` on."""
        rate, numbers, timecode = self.info.fps, self.numbers, self.timecode
        if not timecode and numbers.start > 1 and numbers.step == 1:  # as Blender and editors count a sequence
            timecode = timecode_after("00:00:00:00", numbers.start, rate)
        timecode = timecode_after(timecode or "", first, rate)
        return Delivery(self.info.pixel_aspect, numbers[first], numbers.step, timecode, first / rate, all_sound=True)

    def frames(self, fps: Rate | None, size: Size, bit_depth: int = 8, first: int = 0) -> Iterator[Frame]:
        """As `read_frames`."""
        if not isinstance(frames := self.source, np.ndarray):
            return read_frames(frames, fps, size, first, bit_depth)
        return (resize(to_bit_depth(frames[number], bit_depth), size) for number in self._indices(fps, first))

    def mattes(self, fps: Rate | None, size: Size, first: int = 0) -> Iterator[Frame]:
        """Yield uint8 (height, width), 255 inside: the alpha if any frame has some, and else the brightest channel."""
        for values in self._values(fps, first):
            yield resize(np.rint(255 * self._matte_of(values)).astype(np.uint8), size)

    def depths(self, fps: Rate | None, size: Size, first: int = 0) -> Iterator[Pixels]:
        """Yield float32 (height, width): an EXR's distances, infinite for the sky, or else grey levels from 0 to 1."""
        if not self._exr:
            yield from (_resample(values[..., 0], size) for values in self._values(fps, first))
            return
        for file in self.files(fps, first):
            depth = Exr(file).depth(self.layer)
            if size_of(depth) != size:  # in inverse depth, where the sky does not swamp what it borders
                with np.errstate(divide="ignore"):
                    depth = 1 / _resample(1 / depth, size)
            yield depth

    def files(self, fps: Rate | None, first: int = 0) -> Iterator[Path]:
        """Yield the file that each frame of a sequence or an image shows."""
        return (self.paths[number] for number in self._indices(fps, first))

    def _indices(self, fps: Rate | None, first: int) -> Iterator[int]:
        return itertools.islice(frame_numbers(self.info, fps), first, None)

    def _values(self, fps: Rate | None, first: int) -> Iterator[Pixels]:
        if isinstance(frames := self.source, np.ndarray):
            return (to_values(frames[number]) for number in self._indices(fps, first))
        return read_values(frames, fps, first)

    @cached_property
    def _matte_of(self) -> Callable[[Pixels], Pixels]:
        return matte_reader(self._values(None, 0))


def _checked_array(frames: Frames) -> Frames:
    if frames.dtype not in (np.uint8, np.uint16) or frames.ndim != 4 or frames.shape[3] != 3 or not frames.size:
        raise UserError(f"Frames are {frames.dtype} {frames.shape}; give uint8 or uint16 (frames, height, width, 3).")
    return frames


def _sequence_clock(sequence: FrameFolder) -> Clock:
    """Read the record that c2r wrote beside a sequence, and for what that lacks, the first frame's header."""
    record = Pattern.of_frame(sequence.files[0]).read_record()
    recorded, stated = Clock.of(record.get("fps"), record.get("timecode")), read_clock(sequence.files[0])
    return Clock(stated.rate or recorded.rate, stated.timecode or recorded.timecode)


def _resample(values: Pixels, size: Size) -> Pixels:
    """Resize without the overshoot of `resize`, which would take a distance below zero."""
    return np.asarray(cv2.resize(values, size, interpolation=cv2.INTER_AREA))


class Original(NamedTuple):
    """The video that a result keeps pixels of, and the index in it of the result's first frame."""

    video: OpenVideo
    first: int = 0


@dataclass(frozen=True)
class Video[Pictures: Iterable[Frame]]:
    """A video to save.

    Args:
        frames: An array of uint8 or uint16, or an iterator that makes them as they are saved.
        fps: Their rate.
        sound: A file whose sound they have.
        record: How they were made.
        inputs: The files that they were made from, which `save` never replaces.
        delivery: Their pixel aspect, frame numbers and timecode, and which of the sound they have.
        original: If it and the output are EXR, the pixels that are as it was read get its own values back.
    """

    frames: Pictures
    fps: Rate
    sound: Path | None = None
    record: dict[str, Any] = field(default_factory=dict)
    inputs: tuple[Path, ...] = ()
    delivery: Delivery = field(default_factory=Delivery)
    original: Original | None = None

    def save(self, path: str | os.PathLike[str], overwrite: bool = True, codec: str | None = None) -> None:
        """Write a video in one of `CODECS`, the PNG or EXR files of a pattern, or a folder of PNG frames.

        A path that has no suffix, or ends in a slash, is a folder.
        """
        path = output_path(path)
        require_not_input(path, file_ids(self.inputs))
        shared: dict[str, Any] = {"sound": self.sound, "record": self.record, "delivery": self.delivery}
        if is_video_file(path):
            write_video(path, self.frames, self.fps, overwrite=overwrite, codec=codec, **shared)
            return
        require_sequence_format(path, codec)
        if self.original and (video := self.original.video).paths and is_exr(video.paths[0]):
            shared |= {"originals": video.files(self.fps, self.original.first), "layer": video.layer}
        write_frames(path, self.frames, self.fps, overwrite=overwrite, **shared)
