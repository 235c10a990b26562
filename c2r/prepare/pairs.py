"""The base class of pair recipes. A pair is a real still and its coarse twins, one in each look (coarse style)."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from jsonargparse.typing import PositiveFloat, PositiveInt

from c2r.data.samples import pack_pair
from c2r.errors import UserError
from c2r.media.decoding.containers import VIDEO_SUFFIXES
from c2r.media.decoding.images import IMAGE_SUFFIXES
from c2r.media.frames import Frame
from c2r.media.sheets import strip
from c2r.prepare.editors.alignment import AlignmentFilter, correct, measure
from c2r.prepare.engine.duplicates import signature
from c2r.prepare.engine.jobs import Event, Packed, Preview, Skip, Skipped
from c2r.prepare.footage.excerpts import Excerpt
from c2r.prepare.footage.recipe import FootageRecipe


def describe_pairs(looks: list[str], available: list[str]) -> dict[str, Any]:
    """Check the looks, and return what the index says of pairs."""
    if not looks or not set(looks) <= set(available) or len(set(looks)) < len(looks):
        raise UserError(f"`looks` is {looks}; choose from {', '.join(available)}, each once.")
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

    def available_looks(self) -> list[str]:
        """List the looks that `edit` knows."""
        return self.looks

    def oriented(self, still: Frame, edited: dict[str, Frame]) -> tuple[Frame, dict[str, Frame]]:
        """Return the real image and its twins. A recipe whose input is coarse swaps the two."""
        return still, edited

    def describe(self) -> dict[str, Any]:
        return describe_pairs(self.looks, self.available_looks())

    def pack(self, excerpt: Excerpt) -> Iterator[Event]:
        edited = {}
        for look in self.looks:
            try:
                edited[look] = self.edit(excerpt, look)
            except Skip as skip:
                yield skip.skipped
        real, twins = self.oriented(excerpt.frames[0], edited)
        if self.alignment:
            shifts = {}
            for look, twin in list(twins.items()):
                alignment = measure(real, twin)
                fault, shifts[look] = self.alignment.fault(alignment), alignment.shift
                scores = f"significance {alignment.significance:.1f}, agreement {alignment.agreement:.2f}"
                label = f"{fault or 'kept'}: {look}, {scores}, {excerpt}"
                yield Preview("rejected" if fault else "kept", label, strip([real, twin]))
                if fault:
                    del twins[look]
                    yield Skipped(f"misaligned twins ({fault})", f"{excerpt} in {look}")
            real, twins = correct(real, twins, shifts)
        if twins:
            fingerprint = signature(excerpt.frames) if "duplicates" in self.drop else None
            yield Packed(excerpt.source.scene, pack_pair(real, twins, **excerpt.origin), fingerprint)
