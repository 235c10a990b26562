"""Run a recipe's jobs on every core, so that it can be killed, run again, and shared among machines.

Work happens in `OUTPUT.partial`. A job writes `N.tar` and then, whole, `N.json`; a job with no `N.json` is done again.
Whoever finds every job done assembles the output.
"""

import base64
import dataclasses
import hashlib
import json
import os
import queue
import shutil
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock
from jsonargparse.typing import PositiveInt

from c2r.console import progress, say
from c2r.data.shards import INDEX, KINDS, Sample, read_index, write_tar
from c2r.errors import UserError
from c2r.files import require_vacant, write_json
from c2r.media.frames import encode_png
from c2r.prepare.assembling import assemble, record_path, summary
from c2r.prepare.jobs import Exhibit, Packed, Plan, ShardJob

EXHIBITS_PER_JOB = 2


class Stopped(Exception):
    """Another job has failed, or the user has interrupted."""


@dataclass(kw_only=True)
class Recipe(ABC):
    """What every recipe has.

    Args:
        output: The folder to make.
        workers: Shards to make at once. By default, as many as there are cores.
    """

    output: Path
    workers: PositiveInt | None = None

    incidental: ClassVar[tuple[str, ...]] = ("input", "output", "workers")
    """Settings that may differ between the runs and parts that make one output."""

    def __post_init__(self) -> None:
        self.stop = threading.Event()
        self.num_workers = self.workers or _num_cores()
        self.work = self.beside("partial")
        self.own_folders = {self.output.resolve(), self.work}

    def beside(self, suffix: str) -> Path:
        """Name a folder that belongs to the output."""
        output = self.output.resolve()
        return output.with_name(f"{output.name}.{suffix}")

    def is_own(self, path: Path) -> bool:
        """Tell whether this recipe wrote a file, so that an output inside the input is not taken for footage."""
        return not self.own_folders.isdisjoint(path.resolve().parents)

    @abstractmethod
    def plan(self) -> Plan:
        """Look at the input, and divide the work."""

    def start(self, plan: Plan, part: tuple[int, int]) -> bool:
        """Load what the jobs need, once it is known that some are left. Return whether to go on."""
        return True

    def digest(self, plan: Plan) -> str:
        """Identify the output that this recipe makes of its present input."""
        settings = {key: value for key, value in dataclasses.asdict(self).items() if key not in self.incidental}
        return hashlib.sha256(json.dumps([settings, plan.inputs], default=str).encode()).hexdigest()[:16]

    def run(self, part: tuple[int, int] = (0, 1)) -> None:
        """Do whatever is left of one part of so many."""
        output, work = self.output.resolve(), self.work
        if not (output / INDEX).is_file():
            require_vacant(self.output)
        plan = self.plan()
        digest = self.digest(plan)
        if not (output / INDEX).is_file():
            _require_own(work, digest)
            todo = [n for n in range(part[0], len(plan.jobs), part[1]) if not record_path(work, n).exists()]
            if todo and not self.start(plan, part):
                return
            if not self._make(plan, digest, todo, work, output):
                say(f"Part {part[0] or part[1]} of {part[1]} is done. The last part to finish writes {self.output}.")
                return
        index = read_index(output, *KINDS)
        if index.get("recipe") != digest:
            require_vacant(self.output)
        shutil.rmtree(work, ignore_errors=True)  # other parts may be removing it too
        say(summary(index, self.output))

    def _make(self, plan: Plan, digest: str, todo: list[int], work: Path, output: Path) -> bool:
        """Run jobs, and tell whether the output is there."""
        write_json(work / "recipe.json", digest)
        ticks = self._run_all(plan, todo, work)
        for _ in progress(ticks, str(self.output), sum(plan.jobs[number].expected for number in todo)):
            pass
        if all(record_path(work, number).exists() for number in range(len(plan.jobs))):
            with FileLock(work / "assembling.lock"):
                if not (output / INDEX).is_file():
                    assemble(plan, digest, work, output)
        return (output / INDEX).is_file()

    def _run_all(self, plan: Plan, todo: list[int], work: Path) -> Iterator[None]:
        """Yield once for each sample. Threads suffice, since codecs and models work outside Python's lock."""
        news: queue.SimpleQueue[Any] = queue.SimpleQueue()
        if self.num_workers == 1:  # on the CPU, torch is a third slower once a second thread has called it
            for number in todo:
                self._run_one(plan.jobs[number], number, work, news)
                yield from (news.get() for _ in range(news.qsize()))
            return
        pool = ThreadPoolExecutor(self.num_workers)
        try:
            for number in todo:
                pool.submit(self._run_one, plan.jobs[number], number, work, news).add_done_callback(news.put)
            for _ in todo:
                while (future := news.get()) is None:
                    yield
                future.result()
        finally:
            self.stop.set()
            pool.shutdown(cancel_futures=True)  # waits, so that a paid response on its way is still saved

    def _run_one(self, job: ShardJob, number: int, work: Path, news: queue.SimpleQueue[Any]) -> None:
        record: dict[str, list[Any]] = {"samples": [], "skipped": [], "exhibits": []}
        shown: Counter[str] = Counter()

        def samples() -> Iterator[Sample]:
            for event in job.make():
                if self.stop.is_set():
                    raise Stopped
                if isinstance(event, Packed):
                    signature = event.signature and base64.b64encode(event.signature).decode()
                    record["samples"].append({"scene": event.scene, "files": list(event.files), "signature": signature})
                    news.put(None)
                    yield event.files
                elif not isinstance(event, Exhibit):
                    record["skipped"].append(dataclasses.astuple(event))
                elif shown[event.sheet] < EXHIBITS_PER_JOB:
                    shown[event.sheet] += 1
                    name = f"{number:06d}-{shown.total()}.png"
                    (work / name).write_bytes(encode_png(event.picture))
                    record["exhibits"].append([event.sheet, event.label, name])

        with FileLock(work / f"{number:06d}.lock"):  # the same command may be running elsewhere
            if not record_path(work, number).exists():
                entry = write_tar(work / f"{number:06d}.tar", samples(), f"{number:06d}")
                write_json(record_path(work, number), record | {"entry": entry})
        for _ in range(job.expected - len(record["samples"])):
            news.put(None)


def _require_own(work: Path, digest: str) -> None:
    """Refuse a folder with another recipe's finished jobs, or with anything that is not ours."""
    marker, has_files = work / "recipe.json", any(work.glob("[!.]*"))
    if has_files and not marker.is_file():
        raise UserError(f"{work} is in the way; choose another output or remove it.")
    if any(work.glob("[0-9]*.json")) and json.loads(marker.read_bytes()) != digest:
        raise UserError(f"{work} holds work done with other settings or input; restore those, or remove it.")


def _num_cores() -> int:
    """Count the cores that a scheduler has left to this process."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
