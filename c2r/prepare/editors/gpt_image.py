"""Pairs from GPT-Image, as the paper made them."""

import hashlib
import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from jsonargparse.typing import PositiveInt

from c2r.console import progress, say
from c2r.data.shards import SPLITS
from c2r.errors import UserError
from c2r.files import write_text
from c2r.media.frames import Frame, aspects_differ, decode_png, encode_png, fit_size, resize, size_of
from c2r.media.sheets import strip, write_sheet
from c2r.prepare.editors.alignment import measure
from c2r.prepare.editors.paid_calls import PaidCalls
from c2r.prepare.editors.prompted import PromptedRecipe
from c2r.prepare.engine.duplicates import find_duplicates, signature
from c2r.prepare.engine.jobs import Event, Plan, Skip, Skipped
from c2r.prepare.engine.stamps import content_hash, short_hash
from c2r.prepare.footage.excerpts import Excerpt, View
from c2r.prepare.footage.selection import Selection
from c2r.prepare.footage.sources import Source

MODEL, FORMER_MODEL = "gpt-image-2.6-flare", "gpt-image-2"
"""The default model and the previous default. With the default, cached answers and outputs of both are reused."""
PILOT_IMAGES = 20
MIN_PIXELS = 1280 * 720
"""The least to request: safely above the API's minimum of 655,360 pixels."""

type StillId = tuple[Source, int, View]
"""A still's source, frame and view."""


@dataclass(kw_only=True)
class OpenAIPairRecipe(PromptedRecipe):
    """Sends each still to OpenAI, once for each look. The key is read from `OPENAI_API_KEY`.

    Args:
        max_calls: The most paid calls that all runs and parts together may make.
        model: The image model.
        quality: The API's quality setting, which decides the price.
        responses: Where every answer is kept. By default `OUTPUT.responses`.
        workers: Calls in flight at once.
    """

    max_calls: PositiveInt | None = None
    model: str = MODEL
    quality: Literal["low", "medium", "high", "xhigh", "max", "auto"] = "medium"
    responses: Path | None = None
    workers: PositiveInt | None = 4

    digest_ignores = (*PromptedRecipe.digest_ignores, "max_calls", "responses")
    is_paid = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_calls is None:
            raise UserError("Every edit is paid for; set the most you allow, as in max_calls=20 for the pilot.")
        self.folder = self.responses or self.beside("responses")
        self.own_folders.add(self.folder.resolve())
        self.calls = PaidCalls(self.folder, self.max_calls, self.stop)
        self.request_size = fit_size(self.size, max(MIN_PIXELS, math.prod(self.size)), 16)
        self.models = [MODEL, FORMER_MODEL] if self.model == MODEL else [self.model]

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"model": self.models[-1]}

    def start(self, plan: Plan, part: tuple[int, int]) -> bool:
        """The first run with these prompts makes only the pilot: a contact sheet of a few edits, to check first."""
        self.requests = {look: (self.quality, self.size, self.request(look)) for look in self.looks}
        requests = (sorted((model, *request) for request in self.requests.values()) for model in self.models)
        sheet, *_ = sheets = [self.folder / f"pilot-{short_hash(one)}.png" for one in requests]
        is_pilot = not any(one.exists() for one in sheets)
        if is_pilot and part[1] > 1:
            raise UserError("These prompts have had no pilot; run this once without --part, and look at its sheet.")
        total = self._find_duplicates() * len(self.looks)
        if is_pilot:
            self._pilot(sheet)
        elif not sheet.exists():
            say(f"The answers of {FORMER_MODEL} in {self.folder} are used; {MODEL} makes the rest.")
        say(
            f"The full run takes up to {total:,} calls, the pilot's among them. {self.calls.num_made():,} have been "
            f"made, and `max_calls` is {self.max_calls:,}."
        )
        if is_pilot:
            say(f"Look at {sheet}. If you like it, run this again for the rest.")
        return not is_pilot

    def pack(self, excerpt: Excerpt) -> Iterator[Event]:
        if original := self.duplicates.get(_still_id(excerpt)):
            yield Skipped("duplicates", f"{excerpt} repeats a still of {original.name}")
        else:
            yield from super().pack(excerpt)

    def edit(self, still: Excerpt, look: str) -> Frame:
        path = self.calls.edit(self._key(still, look), f"{still} in {look}", partial(self._arguments, still, look))
        try:
            twin = decode_png(path.read_bytes())
        except ValueError as error:
            raise Skip("unreadable edits", str(path)) from error
        if aspects_differ(size_of(twin), self.request_size):
            raise Skip("edits of another aspect", f"{path} is {size_of(twin)}, not {self.request_size}")
        return resize(twin, self.size)

    def _arguments(self, still: Excerpt, look: str) -> dict[str, Any]:
        images = [resize(still.frames[0], self.request_size), *self.references[look]]
        return {
            "model": self.model,
            "image": [(f"{number}.png", encode_png(image), "image/png") for number, image in enumerate(images)],
            "prompt": self.prompt(look),
            "size": "{}x{}".format(*self.request_size),
            "quality": self.quality,
        }

    def _key(self, still: Excerpt, look: str) -> str:
        """Return an edit's cache key. It hashes the source file, not the pixels, which differ between decoders."""
        keys, own = [], _still_id(still)
        for (source, first, view), model in itertools.product((self.identical.get(own, own), own), self.models):
            request, content = (model, *self.requests[look], first / self.fps), content_hash(source.path)
            keys.append(short_hash([*request, content, view]))
            # c2r 0.5 and before knew a source by name and size. Link such an answer to the file's present content.
            if self.calls.is_answered(old_key := short_hash([*request, source.name, source.path.stat().st_size, view])):
                if not (link := self.folder / f"{old_key}.source").exists():
                    write_text(link, content)
                keys += [old_key] * (link.read_text("utf-8") == content)
        return next(filter(self.calls.is_answered, keys), keys[0])

    def _find_duplicates(self) -> int:
        """Decode every still before any is paid for, to find those that repeat another. Count the rest."""
        in_order = sorted(self.selections, key=lambda one: SPLITS.index(self.split_of[one.source.scene]))  # job order
        with ThreadPoolExecutor(self.num_workers) as pool:
            found = progress(pool.map(self._signatures, in_order), "Looking for duplicates", len(in_order))
            stills = list(itertools.chain.from_iterable(found))
        originals = find_duplicates([fingerprint for _, fingerprint, _ in stills]) if "duplicates" in self.drop else {}
        self.duplicates = {
            stills[copy][0]: stills[original][0][0]
            for copy, original in originals.items()
            if stills[copy][0] != stills[original][0]
        }
        firsts: dict[bytes, StillId] = {}  # stills with identical pixels share an answer, even if duplicates are kept
        self.identical = {still_id: firsts.setdefault(pixels, still_id) for still_id, _, pixels in stills}
        return len({first for still_id, first in self.identical.items() if still_id not in self.duplicates})

    def _stills(self, selection: Selection) -> Iterator[Excerpt]:
        return (item for item in self.excerpts(selection) if isinstance(item, Excerpt))

    def _signatures(self, selection: Selection) -> list[tuple[StillId, bytes, bytes]]:
        stills = self._stills(selection)
        return [(_still_id(s), signature(s.frames), hashlib.sha256(s.frames[0].tobytes()).digest()) for s in stills]

    def _pilot(self, sheet: Path) -> None:
        """Edit the first still of some sources. The full run takes those too, so nothing is paid for twice."""
        count = math.ceil(PILOT_IMAGES / len(self.looks))
        each = math.ceil(count / max(1, len(self.selections)))
        found = ((s for s in self._stills(one) if _still_id(s) not in self.duplicates) for one in self.selections)
        stills = itertools.chain.from_iterable(itertools.islice(items, each) for items in found)
        edits = list(itertools.product(itertools.islice(stills, count), self.looks))[:PILOT_IMAGES]
        if not edits:
            raise UserError(f"{self.input} has no still that can be used; add footage.")
        with self.worker_pool() as pool:
            write_sheet(sheet, list(pool.map(self._pilot_cell, *zip(*edits, strict=True))))

    def _pilot_cell(self, still: Excerpt, look: str) -> tuple[str, Frame]:
        try:
            edited = self.edit(still, look)
        except Skip as skip:
            return f"{look}: {skip.skipped.reason}, {still}", strip(still.frames)
        real, twins = self.oriented(still.frames[0], {look: edited})
        fault = self.alignment and self.alignment.fault(measure(real, twins[look]))
        return f"{look}: {f'rejected ({fault})' if fault else 'kept'}, {still}", strip([real, twins[look]])


def _still_id(still: Excerpt) -> StillId:
    return still.source, still.first, still.view
