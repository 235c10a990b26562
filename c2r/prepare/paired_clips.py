"""The recipe that cuts real videos together with their coarse twins, for the few users who have both."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from c2r.errors import UserError
from c2r.media.finding import find_twins
from c2r.media.frames import aspects_differ
from c2r.media.reading import VIDEO_SUFFIXES, probe, read_frames
from c2r.media.writing import encode_video
from c2r.prepare.clips import ClipRecipe
from c2r.prepare.excerpts import Excerpt
from c2r.prepare.jobs import Event, Packed, Plan


@dataclass(kw_only=True)
class PairedClipRecipe(ClipRecipe):
    """Videos and their twins to captioned clips.

    Args:
        coarse: A folder with a coarse video of the same path, length and aspect for each video in `input`.
    """

    coarse: Path

    incidental = (*ClipRecipe.incidental, "coarse")

    def plan(self) -> Plan:
        plan, known = super().plan(), find_twins(self.coarse, VIDEO_SUFFIXES)
        self.twins = {}
        for source in (one.source for one in self.chosen):
            if not (twin := known.get(source.twin_key)):
                raise UserError(f"{self.coarse} has no twin of {source.name}; add it, or move that video away.")
            ours, theirs = probe(source.path), probe(twin)
            counts = ours.num_frames(self.fps), theirs.num_frames(self.fps)
            if counts[0] != counts[1] or aspects_differ(ours.size, theirs.size):
                raise UserError(
                    f"{source.path} has {counts[0]} frames of {list(ours.size)} but {twin} has {counts[1]} of "
                    f"{list(theirs.size)}; give twins of one length and aspect."
                )
            self.twins[source.name] = twin
        sizes = [twin.stat().st_size for twin in self.twins.values()]
        return Plan(plan.settings | {"paired": True}, plan.jobs, [plan.inputs, sizes], plan.skipped)

    def pack(self, excerpt: Excerpt) -> Iterator[Event]:
        frames = itertools.islice(
            read_frames(self.twins[excerpt.source.name], self.fps, first=excerpt.first), self.length
        )
        twin = encode_video(map(excerpt.view.of, frames), self.fps, self.crf, full_chroma=True)
        for event in super().pack(excerpt):
            assert isinstance(event, Packed)
            event.files["coarse.mp4"] = twin
            yield event
