"""Pairs from GPT-Image, as the paper made them."""

import hashlib
import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jsonargparse.typing import PositiveInt

from c2r.console import say
from c2r.errors import UserError
from c2r.media.frames import Frame, aspects_differ, decode_png, encode_png, fit_size, resize, size_of
from c2r.media.sheets import strip, write_sheet
from c2r.prepare.alignment import measure
from c2r.prepare.editors.paid_calls import PaidCalls
from c2r.prepare.editors.prompted import PromptedRecipe
from c2r.prepare.excerpts import Excerpt
from c2r.prepare.jobs import Plan, Skip

PILOT_IMAGES = 20
MIN_PIXELS = 1280 * 720
"""Safely above the API's least, 655,360."""


@dataclass(kw_only=True)
class OpenAIPairRecipe(PromptedRecipe):
    """Sends each still to OpenAI, once for each look. The key is read from `OPENAI_API_KEY`.

    Args:
        max_calls: The most paid calls that all runs and parts together may make.
        model: The image model.
        quality: What is asked of it, and paid for.
        responses: Where every answer is kept. By default `OUTPUT.responses`.
        workers: Calls in flight at once.
    """

    max_calls: PositiveInt | None = None
    model: str = "gpt-image-2"
    quality: Literal["low", "medium", "high", "auto"] = "medium"
    responses: Path | None = None
    workers: PositiveInt | None = 4

    incidental = (*PromptedRecipe.incidental, "max_calls", "responses")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_calls is None:
            raise UserError("Every edit is paid for; set the most you allow, as in max_calls=20 for the pilot.")
        self.folder = self.responses or self.beside("responses")
        self.own_folders.add(self.folder.resolve())
        self.calls = PaidCalls(self.folder, self.max_calls, self.stop)
        self.asked_size = fit_size(self.size, max(MIN_PIXELS, math.prod(self.size)), 16)

    def start(self, plan: Plan, part: tuple[int, int]) -> bool:
        """The first run with these prompts makes only the pilot."""
        self.requests = {look: (self.model, self.quality, self.size, self.request(look)) for look in self.looks}
        sheet = self.folder / f"pilot-{_hash(sorted(self.requests.values()))}.png"
        total = sum(job.expected for job in plan.jobs) * len(self.looks)
        is_pilot = not sheet.exists()
        if is_pilot and part[1] > 1:
            raise UserError("These prompts have had no pilot; run this once without --part, and look at its sheet.")
        if is_pilot:
            self._pilot(sheet)
        say(
            f"The full run takes up to {total:,} calls, the pilot's among them. {self.calls.num_made():,} have been "
            f"made, and `max_calls` is {self.max_calls:,}."
        )
        if is_pilot:
            say(f"Look at {sheet}. If you like it, run this again for the rest.")
        return not is_pilot

    def edit(self, still: Excerpt, look: str) -> Frame:
        # Decoders differ a little between machines, so a still is known by its source, not by its pixels.
        key = _hash(
            [
                *self.requests[look],
                still.origin["start"],
                still.source.name,
                still.source.path.stat().st_size,
                still.view,
            ]
        )
        images = [resize(still.frames[0], self.asked_size), *self.references[look]]
        path = self.calls.edit(
            key,
            f"{still} in {look}",
            model=self.model,
            image=[(f"{number}.png", encode_png(image), "image/png") for number, image in enumerate(images)],
            prompt=self.prompt(look),
            size="{}x{}".format(*self.asked_size),
            quality=self.quality,
        )
        try:
            twin = decode_png(path.read_bytes())
        except ValueError as error:
            raise Skip("unreadable edits", str(path)) from error
        if aspects_differ(size_of(twin), self.asked_size):
            raise Skip("edits of another aspect", f"{path} is {size_of(twin)}, not {self.asked_size}")
        return resize(twin, self.size)

    def _pilot(self, sheet: Path) -> None:
        """Edit the first still of some sources. The full run takes those too, so nothing is paid for twice."""
        count = math.ceil(PILOT_IMAGES / len(self.looks))
        each = math.ceil(count / max(1, len(self.chosen)))
        found = ((item for item in self.excerpts(one) if isinstance(item, Excerpt)) for one in self.chosen)
        stills = itertools.chain.from_iterable(itertools.islice(items, each) for items in found)
        edits = list(itertools.product(itertools.islice(stills, count), self.looks))[:PILOT_IMAGES]
        if not edits:
            raise UserError(f"{self.input} has no still that can be used; add footage.")
        pool = ThreadPoolExecutor(self.num_workers)
        try:
            write_sheet(sheet, list(pool.map(self._pilot_cell, *zip(*edits, strict=True))))
        finally:
            self.stop.set()
            pool.shutdown(cancel_futures=True)

    def _pilot_cell(self, still: Excerpt, look: str) -> tuple[str, Frame]:
        try:
            edited = self.edit(still, look)
        except Skip as skip:
            return f"{look}: {skip.skipped.reason}, {still}", strip(still.frames)
        real, twins = self.oriented(still.frames[0], {look: edited})
        fault = self.alignment and self.alignment.fault(measure(real, twins[look]))
        return f"{look}: {f'rejected ({fault})' if fault else 'kept'}, {still}", strip([real, twins[look]])


def _hash(parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
