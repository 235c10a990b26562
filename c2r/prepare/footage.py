"""The two recipes that cut footage into shards: captioned clips, and image pairs in the built-in looks."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from jsonargparse.typing import ClosedUnitInterval, PositiveFloat, PositiveInt

from c2r.console import progress, say
from c2r.data.clips import pack_clip
from c2r.data.pairs import pack_pair
from c2r.data.seeds import derive_seed
from c2r.data.shards import SPLITS, Sample, Split, write_shards
from c2r.errors import UserError
from c2r.media.frames import Frame, Frames, crop
from c2r.media.reading import IMAGE_SUFFIXES, VIDEO_SUFFIXES, probe, read_frames
from c2r.prepare.looks import LOOKS
from c2r.prepare.sources import Source, assign_splits, find_sources


@dataclass(kw_only=True)
class FootageRecipe:
    """What both recipes share.

    Args:
        input: A folder, searched at any depth, or one file.
        output: The folder to make.
        size: Width and height of what is stored.
        per_source: How many samples to spread over each file. By default, as many as follow one another.
        max_zoom: Above 1, each training sample is a random view, mirrored or not, zoomed in by up to this
            much. That stretches a small set of footage. Held-out samples always show the centre.
        recolour: The share of those views whose colour channels are shuffled, so that models trained on a few
            scenes meet every hue.
        max_seconds: If set, only this much of the start of each video is used.
        train: If set, the names of the only scenes to train on.
        val: The share of scenes held out for validation, or their names.
        test: The share of scenes held out for testing, or their names.
        splits: Which splits to write.
        seed: Decides the random views.
    """

    input: Path
    output: Path
    size: tuple[PositiveInt, PositiveInt] = (1280, 720)
    per_source: PositiveInt | None = None
    max_zoom: PositiveFloat = 1.0
    recolour: ClosedUnitInterval = 0.0
    max_seconds: PositiveFloat | None = None
    train: list[str] | None = None
    val: float | list[str] = 0.05
    test: float | list[str] = 0.05
    splits: list[Split] = field(default_factory=lambda: list(SPLITS))
    seed: int = 0

    def _pack_all(
        self,
        sources: list[Source],
        rate: float,
        length: int,
        pack: Callable[[Source, Frames, float], Sample],
        **settings: Any,
    ) -> None:
        splits = assign_splits(sources, self.val, self.test)
        wanted = {scene for scene, split in splits.items() if split in self.splits}
        if self.train is not None:
            wanted -= {scene for scene, split in splits.items() if split == "train"} - set(self.train)
        with write_shards(self.output, size=self.size, **settings) as writer:
            for source in progress([s for s in sources if s.scene in wanted], str(self.output)):
                split = splits[source.scene]
                try:
                    for start, frames in self._excerpts(source, rate, length, is_training=split == "train"):
                        writer.add(split, source.scene, pack(source, frames, start / rate))
                except UserError as error:
                    say(f"Skipped: {error}")
            if not writer.count:
                raise UserError(f"Nothing in {self.input} could be used; add footage that is long enough.")
        scenes = ", ".join(f"{len(writer.scenes[split])} {split}" for split in self.splits)
        say(f"Wrote {writer.count} {settings['kind']} to {self.output} (scenes: {scenes}).")

    def _excerpts(self, source: Source, fps: float, length: int, is_training: bool) -> Iterator[tuple[int, Frames]]:
        """Yield stretches of `length` frames with the number of their first, decoding the file once."""
        info = probe(source.path)
        last = info.num_frames(fps) - length
        if last < 0:
            raise UserError(f"{source.path} lasts {float(info.duration):.2f} s; a clip needs {length / fps:.2f} s.")
        if self.max_seconds:
            last = min(last, max(0, int(self.max_seconds * fps) - length))
        max_zoom = max(1, self.max_zoom) if is_training else 1
        if self.per_source is None:
            starts = Counter(range(0, last + 1, length))
        else:
            # Without random views, two excerpts that start together would be the same sample.
            count = self.per_source if max_zoom > 1 else min(self.per_source, last + 1)
            if not is_training:
                count = min(count, last // length + 1)
            starts = Counter(int((i + 0.5) * (last + 1) / count) for i in range(count))
        scale = min(1, max_zoom * max(Fraction(want, have) for want, have in zip(self.size, info.size, strict=True)))
        read_size = (round(info.size[0] * scale), round(info.size[1] * scale))
        rng = np.random.default_rng(derive_seed(self.seed, source.name, length))
        window: deque[Frame] = deque(maxlen=length)
        for start, frame in enumerate(read_frames(source.path, fps, read_size), 1 - length):
            window.append(frame)
            for _ in range(starts.pop(start, 0)):
                yield start, self._view(window, rng if max_zoom > 1 else None)
            if not starts:
                return

    def _view(self, frames: Iterable[Frame], rng: np.random.Generator | None) -> Frames:
        """Take a random view of some frames or, with no generator, their centre."""
        if rng is None:
            return np.stack([crop(frame, self.size) for frame in frames])
        power, x, y, mirror, shuffle = rng.random(5)
        view = np.stack([crop(frame, self.size, self.max_zoom**power, x, y) for frame in frames])
        channels = rng.permutation(3) if shuffle < self.recolour else np.arange(3)
        return np.ascontiguousarray(view[:, :, :: -1 if mirror < 0.5 else 1, channels])


@dataclass(kw_only=True)
class ClipRecipe(FootageRecipe):
    """Videos to captioned clips.

    Args:
        fps: The rate that clips are resampled to.
        num_frames: Frames in a clip.
        crf: H.264 quality; lower is better and larger.
    """

    fps: PositiveFloat = 16
    num_frames: PositiveInt = 81
    crf: int = 16

    def run(self) -> None:
        if self.size[0] % 2 or self.size[1] % 2:
            raise UserError(f"`size` is {list(self.size)}, but video needs even sides; round them.")

        def pack(source: Source, frames: Frames, start: float) -> Sample:
            return pack_clip(
                frames,
                self.fps,
                source.caption,
                self.crf,
                source=source.name,
                scene=source.scene,
                start=start,
            )

        sources = find_sources(self.input, VIDEO_SUFFIXES)
        if bare := [source.name for source in sources if not source.caption]:
            say(f"{len(bare)} of {len(sources)} videos have no caption and get an empty one, such as {bare[0]}.")
        self._pack_all(sources, self.fps, self.num_frames, pack, kind="clips", fps=self.fps, num_frames=self.num_frames)


@dataclass(kw_only=True)
class FilterPairRecipe(FootageRecipe):
    """Images and video frames to pairs, by the built-in filters.

    Args:
        looks: Which looks to make.
        fps: Stills are taken from videos at this rate.
    """

    looks: list[str] = field(default_factory=lambda: list(LOOKS))
    fps: PositiveFloat = 0.5

    def run(self) -> None:
        if not self.looks or not set(self.looks) <= set(LOOKS):
            raise UserError(f"`looks` is {self.looks}; choose from {', '.join(LOOKS)}.")

        def pack(source: Source, frames: Frames, start: float) -> Sample:
            twins = {look: LOOKS[look](frames[0]) for look in self.looks}
            return pack_pair(frames[0], twins, source=source.name, scene=source.scene, start=start)

        sources = find_sources(self.input, VIDEO_SUFFIXES | IMAGE_SUFFIXES)
        self._pack_all(sources, self.fps, 1, pack, kind="pairs", looks=self.looks)
