"""What the recipes that read footage share: finding it, choosing from it, and reading it."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from jsonargparse.typing import ClosedUnitInterval, PositiveFloat, PositiveInt

from c2r.data.seeds import derive_seed
from c2r.data.shards import SPLITS, Split
from c2r.errors import UserError
from c2r.media.reader import Readable, VideoInfo, probe
from c2r.media.search import find_files
from c2r.prepare.engine.jobs import Event, Plan, ShardJob, Skip, Skipped, shard_size
from c2r.prepare.engine.recipe import Recipe
from c2r.prepare.footage.excerpts import Excerpt, View, read_excerpts
from c2r.prepare.footage.layouts import Footage, Layout
from c2r.prepare.footage.selection import Selection, capped, frame_range, grouped, spread
from c2r.prepare.footage.sources import SearchResult, Source
from c2r.prepare.footage.splits import assign_splits

DropReason = Literal["cuts", "black", "frozen", "duplicates"]


@dataclass(kw_only=True)
class FootageRecipe(Recipe):
    """The base class of the recipes that read videos and images: those for clips and for pairs.

    Args:
        input: A folder, searched at any depth, or one file.
        layout: How `input` is laid out.
        table: The data set's CSV, as a path or as a name to look for in `input`. SEKAI needs one.
        sets: To mix several data sets: the `input` (within this one), `layout` and `table` of each.
        size: Width and height of what is stored.
        fps: The rate that video is resampled to.
        max_samples: If set, no more are made than this, shared as equally among the sources as their lengths allow.
        per_source: How many samples to spread over each file. By default, as many as follow one another.
        drop: What to leave out.
        max_zoom: Above 1, each training sample is a random view, mirrored or not, zoomed in by up to this
            much. That stretches a small set of footage. Held-out samples always show the centre.
        recolour: The share of those views whose colour channels are shuffled, so that models trained on a few
            scenes meet every hue.
        max_seconds: If set, only this much of the start of each video is used.
        train: If set, the names of the only scenes to train on.
        val: The share of scenes held out for validation, or their names.
        test: The share of scenes held out for testing, or their names.
        splits: Which splits to write.
        seed: Decides the order of the sources, and the random views.
    """

    input: Path
    layout: Layout = "folder"
    table: Path | None = None
    sets: dict[str, Footage | None] = field(default_factory=dict)
    size: tuple[PositiveInt, PositiveInt] = (1280, 720)
    fps: PositiveFloat = 16
    max_samples: PositiveInt | None = None
    per_source: PositiveInt | None = None
    drop: list[DropReason] = field(default_factory=lambda: ["cuts", "black", "frozen", "duplicates"])
    max_zoom: PositiveFloat = 1.0
    recolour: ClosedUnitInterval = 0.0
    max_seconds: PositiveFloat | None = None
    train: list[str] | None = None
    val: float | list[str] = 0.05
    test: float | list[str] = 0.05
    splits: list[Split] = field(default_factory=lambda: list(SPLITS))
    seed: int = 0

    digest_ignores = (*Recipe.digest_ignores, "table", "sets")
    suffixes: ClassVar[frozenset[str] | None] = None
    """The files to read. With None: videos, and folders of numbered frames."""

    @property
    def length(self) -> int:
        """Frames in a sample."""
        return 1

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Check the settings, and return those that go into the index."""

    @abstractmethod
    def pack(self, excerpt: Excerpt) -> Iterator[Event]:
        """Make one sample."""

    def find(self) -> SearchResult:
        """List the sources."""
        found = SearchResult()
        for part in self._sets():
            one = part.find(self.input, self.suffixes)
            found.sources += one.sources
            found.skipped += one.skipped
            found.known |= one.known
        return found

    def readable(self, path: Path) -> Readable:
        """Return what `read_frames` takes for a source's path."""
        return path

    def files_of(self, source: Source) -> list[Path]:
        """List what a source's samples are made from."""
        return [source.path]

    def measure(self, source: Source) -> VideoInfo:
        """Probe a source, or raise `Skip`."""
        return probe(self.readable(source.path), trust_header=True)

    def plan(self) -> Plan:
        settings, found = {**self.describe(), "size": self.size}, self.find()
        sources = [source for source in found.sources if not self.is_own(source.path)]
        skipped = found.skipped + self._unused(found.known.union(*map(self.files_of, sources)))
        self.split_of = assign_splits(sources, self.val, self.test)
        sources = [source for source in sources if self._is_wanted(source.scene)]
        sources.sort(key=lambda source: derive_seed(self.seed, source.name, str(source.span)))  # mixes the sets
        by_path = {source.path: source for source in sources}
        with ThreadPoolExecutor(max(8, self.num_workers)) as pool:
            infos = dict(zip(by_path, pool.map(self._measure_or_skip, by_path.values()), strict=True))
        results = [self._select(source, infos[source.path]) for source in sources]
        skipped += [result for result in results if isinstance(result, Skipped)]
        self.selections = usable = [result for result in results if isinstance(result, Selection)]
        if self.max_samples:
            self.selections = capped(usable, self.max_samples)
            taken = {one.source for one in self.selections}
            skipped += [Skipped("files beyond max_samples", s.source.name) for s in usable if s.source not in taken]
        size, jobs = shard_size(sum(len(one.starts) for one in self.selections)), []
        for split in SPLITS:
            members = [one for one in self.selections if self.split_of[one.source.scene] == split]
            for group in grouped(members, size, may_split=self.max_zoom <= 1):
                count = sum(len(one.starts) for one in group)
                files = [file for one in group for file in self.files_of(one.source)]
                jobs.append(ShardJob(split, count, partial(self._make_shard, group), files))
        inputs = [
            (one.source.name, one.source.scene, one.source.caption, self.extent(one.source.path), one.starts)
            for one in self.selections
        ]
        return Plan(settings, jobs, inputs, skipped)

    def extent(self, path: Path) -> object:
        """Describe a source for the digest, without reading it."""
        return path.stat().st_size

    def excerpts(self, selection: Selection) -> Iterator[Excerpt | Skipped]:
        """Read one selection. A file that turns out to be damaged gives what comes before the damage."""
        max_zoom = self._max_zoom(selection.source)
        scale = min(1, max_zoom * max(map(Fraction, self.size, selection.size)))
        size = (round(selection.size[0] * scale), round(selection.size[1] * scale))
        views = self._random_views(selection.source) if max_zoom > 1 else itertools.repeat(View(self.size))
        in_yuv = self.length > 1 and max_zoom == 1
        try:
            video = self.readable(selection.source.path)
            yield from read_excerpts(selection, video, self.fps, self.length, size, views, self.drop, in_yuv)
        except UserError as error:
            yield _unusable(error)

    def _sets(self) -> list[Footage]:
        return [part for part in self.sets.values() if part] or [Footage(Path(), self.layout, self.table)]

    def _unused(self, known: set[Path]) -> list[Skipped]:
        """Report the input's files that are not among the `known` ones."""
        folders = dict.fromkeys(self.input / part.input for part in self._sets())
        others = {file for folder in folders for file in find_files(folder) if file not in known}
        return [Skipped("files that are not used", str(file)) for file in sorted(others) if not self.is_own(file)]

    def _measure_or_skip(self, source: Source) -> VideoInfo | Skipped:
        try:
            return self.measure(source)
        except (UserError, OSError) as error:
            return _unusable(error)

    def _make_shard(self, group: list[Selection]) -> Iterator[Event]:
        for item in _prefetched(itertools.chain.from_iterable(map(self.excerpts, group))):
            yield from self.pack(item) if isinstance(item, Excerpt) else [item]

    def _is_wanted(self, scene: str) -> bool:
        split = self.split_of[scene]
        return split in self.splits and (split != "train" or self.train is None or scene in self.train)

    def _max_zoom(self, source: Source) -> float:
        return max(1, self.max_zoom) if self.split_of[source.scene] == "train" else 1

    def _select(self, source: Source, info: VideoInfo | Skipped) -> Selection | Skipped:
        if isinstance(info, Skipped):
            return info
        frames, length = frame_range(source, info.num_frames(self.fps), self.fps), self.length
        if len(frames) < length:
            lasts = f"{source.path} lasts {len(frames) / self.fps:.2f} s; a sample needs {length / self.fps:.2f} s."
            return Skipped("videos that are too short", lasts)
        if self.max_seconds:
            frames = frames[: max(length, int(self.max_seconds * self.fps))]
        starts = frames[: len(frames) - length + 1]
        if self.per_source is None:
            return Selection(source, info.size, starts[::length])
        # Without random views, two excerpts that start together would be the same sample.
        count = self.per_source if self._max_zoom(source) > 1 else min(self.per_source, len(starts))
        if self.split_of[source.scene] != "train":
            count = min(count, len(frames) // length)
        return Selection(source, info.size, [starts[i] for i in spread(count, len(starts))])

    def _random_views(self, source: Source) -> Iterator[View]:
        rng = np.random.default_rng(derive_seed(self.seed, source.name, self.length))
        while True:
            power, x, y, mirror, shuffle = rng.random(5).tolist()
            channels = rng.permutation(3).tolist() if shuffle < self.recolour else [0, 1, 2]
            yield View(self.size, self.max_zoom**power, x, y, mirror < 0.5, tuple(channels))


def _prefetched(items: Iterator[Excerpt | Skipped]) -> Iterator[Excerpt | Skipped]:
    """Decode the next excerpt while this one is packed, so that even one shard fills two cores."""
    with ThreadPoolExecutor(1) as pool:
        upcoming = pool.submit(next, items, None)
        while item := upcoming.result():
            upcoming = pool.submit(next, items, None)
            yield item


def _unusable(error: Exception) -> Skipped:
    return error.skipped if isinstance(error, Skip) else Skipped("unreadable files", str(error))
