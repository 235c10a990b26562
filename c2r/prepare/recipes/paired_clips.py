"""The recipe that cuts real videos together with their coarse twins, for the few users who have both."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from c2r.errors import UserError
from c2r.media.frames import aspects_differ
from c2r.media.reader import VideoInfo, probe, read_frames
from c2r.media.search import by_stem, find_videos
from c2r.media.writer import encode_video
from c2r.prepare.engine.jobs import Event, Packed, Plan, Skip, Skipped
from c2r.prepare.footage.excerpts import Excerpt
from c2r.prepare.footage.sources import SearchResult, Source
from c2r.prepare.recipes.clips import ClipRecipe


@dataclass(kw_only=True)
class PairedClipRecipe(ClipRecipe):
    """Videos and their twins to captioned clips.

    Args:
        coarse: A folder with a coarse video of the same path, length and aspect for each video in `input`.
    """

    coarse: Path

    digest_ignores = (*ClipRecipe.digest_ignores, "coarse")

    def find(self) -> SearchResult:
        self.twins = by_stem(find_videos(self.coarse), self.coarse)
        found = super().find()
        wanted = {source.twin_key for source in found.sources}
        spare = [path for stem, paths in self.twins.items() if stem not in wanted for path in paths]
        found.skipped += [Skipped("twins of no video", str(path)) for path in spare]
        return found

    def files_of(self, source: Source) -> list[Path]:
        return [source.path, *self.twins.get(source.twin_key, [])]

    def measure(self, source: Source) -> VideoInfo:
        _, *twins = self.files_of(source)
        if not twins:
            raise Skip("missing twins", f"{self.coarse} has no twin of {source.name}.")
        if twins[1:]:
            raise Skip("videos with two twins", f"{twins[0]} and {twins[1]} could both be the twin; remove one.")
        real, coarse = probe(self.readable(source.path)), probe(self.readable(twins[0]))
        counts = real.num_frames(self.fps), coarse.num_frames(self.fps)
        if counts[0] != counts[1] or aspects_differ(real.size, coarse.size):
            raise Skip(
                "twins of another length or aspect",
                f"{source.path} has {counts[0]} frames of {list(real.size)} but {twins[0]} has {counts[1]} of "
                f"{list(coarse.size)}; give twins of one length and aspect.",
            )
        return super().measure(source)

    def plan(self) -> Plan:
        plan = super().plan()
        twins = {one.source.name: self.files_of(one.source)[1] for one in self.selections}
        plan.settings["paired"], plan.inputs = True, [plan.inputs, [*map(self.extent, twins.values())]]
        return plan

    def pack(self, excerpt: Excerpt) -> Iterator[Event]:
        try:
            frames = read_frames(self.readable(self.files_of(excerpt.source)[1]), self.fps, first=excerpt.first)
            views = map(excerpt.view.of, itertools.islice(frames, self.length))
            twin = encode_video(views, self.fps, self.crf, full_chroma=True)
        except UserError as error:
            yield Skipped("unreadable files", str(error))
            return
        for event in super().pack(excerpt):
            assert isinstance(event, Packed)
            event.files["coarse.mp4"] = twin
            yield event
