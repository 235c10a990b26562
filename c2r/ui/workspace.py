"""What each browser tab holds and what its buttons do. The server keeps it all, so a reload loses nothing."""

import base64
import io
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from c2r.errors import UserError
from c2r.ui.generator import TakeGenerator
from c2r.ui.jobs import Job, JobQueue
from c2r.ui.previews import UploadPreview, preview_upload, write_thumbnails
from c2r.ui.settings import MATTE_FIELDS, STILL_FIELDS, Settings
from c2r.ui.takes import Take
from c2r.ui.uploads import new_folder

type Example = Callable[[Path], str]
"""Writes a coarse video at the path, and returns a prompt for it."""


@dataclass
class Tab:
    """One browser tab. `chosen` holds the number of the take that the user asked to see, and one to compare it with."""

    browser: str
    name: str
    settings: Settings
    input: UploadPreview | None = None
    thumbnails: dict[str, Sequence[Path]] = field(default_factory=dict)
    jobs: list[Job] = field(default_factory=list)
    chosen: list[int] = field(default_factory=list)
    error: str = ""
    num_errors: int = 0
    lock: threading.RLock = field(default_factory=threading.RLock)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show the fault of what is done inside, in place of the last one."""
        self.error = ""
        try:
            yield
        except (UserError, OSError) as error:
            self.error, self.num_errors = str(error), self.num_errors + 1

    def forget_results(self) -> None:
        """Clear the last take, error or cancelled job from view."""
        self.chosen, self.jobs = [], [job for job in self.jobs if job.is_active]


class Workspace:
    """The takes, the jobs and the tabs of one server."""

    def __init__(self, generator: TakeGenerator, example: Example) -> None:
        self.folder, self.generator, self._write_example = generator.folder, generator, example
        self.queue = JobQueue(generator.run)
        self.defaults = generator.defaults
        self._tabs: dict[tuple[str, str], Tab] = {}

    def tab(self, browser: str, name: str) -> Tab:
        return self._tabs.setdefault((browser, name), Tab(browser, name, self.defaults))

    def jobs_of(self, tab: Tab) -> list[Job]:
        """List the browser's active jobs, then those of this tab that have ended."""
        active = [job for job in self.queue.active if job.owner == tab.browser]
        return active + [job for job in tab.jobs if job not in active]

    def shown(self, tab: Tab) -> list[Take]:
        """List the takes in view: those that were chosen, or else the newest from the tab's last job on this shot."""
        jobs = [job for job in tab.jobs if job.settings.video == tab.settings.video and job.state != "waiting"]
        takes = self.folder.takes()
        return [takes[number] for number in tab.chosen or (jobs[-1].takes[-1:] if jobs else []) if number in takes]

    def edit(self, tab: Tab, **values: Any) -> None:
        """Store what has changed in the form, and preview the uploads that are to be read anew."""
        with tab.lock:
            before, tab.settings = tab.settings, replace(tab.settings, **values)
            changed = {name for name, value in vars(tab.settings).items() if value != getattr(before, name)}
            if "matte_layer" in changed:
                changed |= {*MATTE_FIELDS}
            is_new_shot, others = changed & {"video", "layer", "fps"}, changed & {*STILL_FIELDS, *MATTE_FIELDS}
            if is_new_shot:
                tab.input = None
                tab.forget_results()
            if is_new_shot or others:
                tab.thumbnails = tab.thumbnails | dict.fromkeys(others, ())
                with tab.reporting():
                    if is_new_shot and tab.settings.video:
                        tab.input = preview_upload(tab.settings, self.folder.uploads)
                    for name in sorted(others):
                        tab.thumbnails[name] = write_thumbnails(tab.settings, name, self.folder.uploads)

    def generate(self, tab: Tab) -> None:
        """Queue the form as a job, unless a fault in it shows at once."""
        with tab.lock, tab.reporting():
            tab.forget_results()
            self.generator.options(tab.settings)
            tab.input = tab.input or preview_upload(tab.settings, self.folder.uploads)  # raises its fault again
            if (job := self.queue.submit(tab.browser, tab.settings)) not in tab.jobs:
                tab.jobs = [*tab.jobs, job]

    def try_example(self, tab: Tab, model: str) -> None:
        """Fill the form with the example, for this model, and generate it."""
        with tab.lock:
            video, prompt = self._example
            self.edit(tab, **vars(replace(self.defaults, video=[video], prompt=prompt, model=model)))
            self.generate(tab)

    def show(self, tab: Tab, number: int) -> None:
        tab.chosen = [number]

    def compare(self, tab: Tab, number: int) -> None:
        tab.chosen = [*(take.number for take in self.shown(tab)[:1]), number]

    def reuse(self, tab: Tab, number: int, is_redo: bool = False) -> None:
        """Fill the form as it was for a take. For a redo, what is generated goes into that take."""
        settings = None
        with tab.reporting():
            settings = self.folder.take(number).settings_to_reuse(self.folder.uploads)
        if settings:
            if is_redo:  # the same seed would give much the same frames
                settings = replace(settings, into=str(number), seeds=str(settings.seed_list()[0] + 1))
            self.edit(tab, **vars(settings))
            self.show(tab, number)

    def paint(self, tab: Tab, name: str, png: str) -> None:
        """Make strokes, given as a data URL, the form's `keep` (white on black) or its `mask` (black on white)."""
        with tab.reporting():
            painted = Image.open(io.BytesIO(base64.b64decode(png.partition(",")[2]))).getchannel("A")
            if not painted.getbbox():
                raise UserError("Nothing is painted yet; drag over the picture first.")
            path = new_folder(self.folder.uploads) / f"painted-{'matte' if name == 'keep' else 'mask'}.png"
            (painted if name == "keep" else ImageOps.invert(painted)).save(path)
            self.edit(tab, **{name: [path]})

    @cached_property
    def _example(self) -> tuple[str, str]:
        video = new_folder(self.folder.uploads) / "example.mp4"
        return str(video), self._write_example(video)
