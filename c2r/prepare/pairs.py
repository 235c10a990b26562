"""What the pair recipes share: an editor draws each look of each still, and misaligned twins are dropped."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from jsonargparse.typing import PositiveFloat, PositiveInt

from c2r.data.samples import pack_pair
from c2r.errors import UserError
from c2r.media.decoding.containers import VIDEO_SUFFIXES
from c2r.media.decoding.images import IMAGE_SUFFIXES
from c2r.media.frames import Frame
from c2r.media.sheets import strip
from c2r.prepare.editors.alignment import AlignmentFilter, correct, measure
from c2r.prepare.editors.filters import LOOKS
from c2r.prepare.engine.jobs import Event, Exhibit, Packed, Skip, Skipped
from c2r.prepare.footage.duplicates import signature
from c2r.prepare.footage.excerpts import Excerpt
from c2r.prepare.footage.recipe import FootageRecipe


def describe_pairs(looks: list[str], on_offer: list[str]) -> dict[str, Any]:
    """Check the looks, and return what the index says of pairs."""
    if not looks or not set(looks) <= set(on_offer) or len(set(looks)) < len(looks):
        raise UserError(f"`looks` is {looks}; choose from {', '.join(on_offer)}, each once.")
    if bad := [look for look in looks if not re.fullmatch("[a-z0-9_-]+", look)]:
        raise UserError(f"'{bad[0]}' cannot name a look; use lower-case letters, digits, '-' and '_'.")
    return {"kind": "pairs", "looks": looks}


@dataclass(kw_only=True)
class PairRecipe(FootageRecipe):
    """Stills to pairs. A new kind of pair needs only `edit`.

    Args:
        looks: Which looks to make.
        fps: Stills are taken from videos at this rate, at most.
        max_samples: If set, no more stills are taken than this, shared as equally among the sources as can be.
        alignment: If set, each twin is measured against its real image, and then kept, shifted back or rejected.
    """

    looks: list[str]
    fps: PositiveFloat = 0.5
    max_samples: PositiveInt | None = 14_000
    alignment: AlignmentFilter | None = None

    suffixes: ClassVar[frozenset[str]] = VIDEO_SUFFIXES | IMAGE_SUFFIXES

    @abstractmethod
    def edit(self, still: Excerpt, look: str) -> Frame:
        """Return the twin of `still.frames[0]`, at its size, or raise `Skip`. Several threads call this at once."""

    def on_offer(self) -> list[str]:
        """List the looks that `edit` knows."""
        return self.looks

    def oriented(self, still: Frame, edited: dict[str, Frame]) -> tuple[Frame, dict[str, Frame]]:
        """Say which image is the real one, and which are its twins."""
        return still, edited

    def describe(self) -> dict[str, Any]:
        return describe_pairs(self.looks, self.on_offer())

    def pack(self, excerpt: Excerpt) -> Iterator[Event]:
        edited = {}
        for look in self.looks:
            try:
                edited[look] = self.edit(excerpt, look)
            except Skip as skip:
                yield skip.skipped
        real, twins = self.oriented(excerpt.frames[0], edited)
        if self.alignment:
            found = {look: measure(real, twin) for look, twin in twins.items()}
            for look, fault in [(look, self.alignment.fault(one)) for look, one in found.items()]:
                label = f"{fault or 'kept'}: {look}, agreement {found[look].agreement:.2f}, {excerpt}"
                yield Exhibit("rejected" if fault else "kept", label, strip([real, twins[look]]))
                if fault:
                    del twins[look]
                    yield Skipped(f"misaligned twins ({fault})", f"{excerpt} in {look}")
            real, twins = correct(real, twins, {look: one.shift for look, one in found.items()})
        if twins:
            mark = signature(excerpt.frames) if "duplicates" in self.drop else None
            yield Packed(excerpt.source.scene, pack_pair(real, twins, **excerpt.origin), mark)


@dataclass(kw_only=True)
class FilterPairRecipe(PairRecipe):
    """Images and video frames to pairs, by the built-in filters.

    Args:
        looks: Which looks to make.
    """

    looks: list[str] = field(default_factory=lambda: list(LOOKS))

    def on_offer(self) -> list[str]:
        return list(LOOKS)

    def edit(self, still: Excerpt, look: str) -> Frame:
        return LOOKS[look](still.frames[0])
