"""Run a recipe's jobs on every core, so that it can be killed, run again, and shared among machines.

Work happens in `OUTPUT.partial`. A job writes `N.tar` and then, whole, `N.json`; a job with no `N.json` is done again.
The run that finds every job done assembles the output. Once that is there, a run checks it and repairs damaged shards.
"""

import base64
import dataclasses
import hashlib
import itertools
import json
import os
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, cast

from filelock import FileLock
from jsonargparse.typing import PositiveInt

from c2r.console import progress, say
from c2r.data.shards import INDEX, KINDS, Sample, read_index, write_tar
from c2r.errors import UserError
from c2r.files import claimed, clear_leftovers, require_vacant, staged, write_json
from c2r.media.frames import encode_png
from c2r.prepare.engine import integrity, workspace
from c2r.prepare.engine.jobs import Packed, Plan, Preview, ShardJob, say_skipped
from c2r.prepare.engine.shard_writer import assemble, summary
from c2r.prepare.engine.stamps import stamp
from c2r.prepare.engine.workspace import MARKER, read_record, record_path

PREVIEWS_PER_JOB = 2


@dataclass(kw_only=True)
class Recipe(ABC):
    """The base class of recipes. A subclass divides its work into shard jobs in `plan`.

    Args:
        output: The folder to make.
        workers: Shards to make at once. By default, as many as there are cores.
    """

    output: Path
    workers: PositiveInt | None = None

    digest_ignores: ClassVar[tuple[str, ...]] = ("input", "output", "workers")
    """Settings left out of the digest, so they may differ between the runs and parts that make one output."""
    is_paid: ClassVar[bool] = False
    """Whether jobs must stay off the main thread, where Ctrl-C would cut a paid call short."""

    def __post_init__(self) -> None:
        self.stop = threading.Event()
        num_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.num_workers = self.workers or num_cores or 1
        self.work = self.beside("partial")
        self.own_folders = {self.output.resolve(), self.work}

    def beside(self, suffix: str) -> Path:
        """Return the path `OUTPUT.SUFFIX`."""
        output = self.output.resolve()
        return output.with_name(f"{output.name}.{suffix}")

    def is_own(self, path: Path) -> bool:
        """Tell whether this recipe wrote a file, so that an output inside the input is not taken for footage."""
        return any(map(path.resolve().is_relative_to, self.own_folders))

    @abstractmethod
    def plan(self) -> Plan:
        """Look at the input, and divide the work."""

    def start(self, plan: Plan, part: tuple[int, int]) -> bool:
        """Load what the jobs need, such as models. It is called only if jobs are left. Return False to end the run."""
        return True

    def settings(self) -> dict[str, Any]:
        """Return the settings that decide the output."""
        return {key: value for key, value in dataclasses.asdict(self).items() if key not in self.digest_ignores}

    def digest(self, plan: Plan) -> str:
        """Identify the output by the settings, and by the input's names, sizes and captions."""
        return hashlib.sha256(json.dumps([self.settings(), plan.inputs], default=str).encode()).hexdigest()[:16]

    def run(self, part: tuple[int, int] = (0, 1)) -> None:
        """Run the unfinished jobs of `part`, an (index, count) pair. Parts may overlap, since each job has a lock."""
        with claimed(self.output) if part[1] == 1 else nullcontext():
            was_finished = self._is_finished()
            if not was_finished:
                require_vacant(self.output)
            plan = self.plan()
            digest = self.digest(plan)
            if not was_finished and not self._build(plan, digest, part):
                return
            index = read_index(self.output, *KINDS)
            if index.get("recipe") != digest:
                raise UserError(f"{self.output} already exists, from other settings or input; {integrity.REMAKE}.")
            workspace.clear(self.work, digest, was_used=not was_finished)
            integrity.require_current(plan, self.output)
            if was_finished:
                say_skipped(plan.skipped)
                self._repair(plan, index, part)
            say(summary(index, self.output))

    def _is_finished(self) -> bool:
        return (self.output / INDEX).is_file()

    def _build(self, plan: Plan, digest: str, part: tuple[int, int]) -> bool:
        """Run this part's jobs, and tell whether the output is complete."""
        work, numbers = self.work, range(len(plan.jobs))
        try:
            workspace.require_usable(work, digest)
            done = {number for number in numbers if record_path(work, number).exists()}
            for number in sorted(done):
                integrity.require_unchanged(plan.jobs[number], read_record(work, number), work)
            todo = [number for number in numbers[part[0] :: part[1]] if number not in done]
            if todo and not self.start(plan, part):
                return False
            write_json(work / MARKER, digest)
            self._run_jobs(plan, todo, work)
            if all(record_path(work, number).exists() for number in numbers):
                with FileLock(work / "assembling.lock"):
                    if not self._is_finished():
                        assemble(plan, digest, work, self.output.resolve())
        except (FileNotFoundError, UserError):
            if not self._is_finished():  # else another part has assembled the output, and cleared `work`
                raise
        if not (is_finished := self._is_finished()):
            say(f"Part {part[0] or part[1]} of {part[1]} is done. The last part to finish writes {self.output}.")
        return is_finished

    def _repair(self, plan: Plan, index: dict[str, Any], part: tuple[int, int]) -> None:
        """Make a finished output's missing and damaged shards again."""
        if damage := integrity.find_damage(plan, index, self.output, part):
            names = [job["shard"] for job in damage.values()]
            say(f"Making missing or damaged shards again: {len(names)}, such as {names[0]}.")
            if not self.start(dataclasses.replace(plan, jobs=[plan.jobs[number] for number in damage]), part):
                raise UserError(f"{self.output} is not repaired yet; run this again.")
            with staged(self.output / INDEX) as new_index:
                index = read_index(self.output, *KINDS)  # another part may have repaired its shards meanwhile
                self._run_jobs(plan, list(damage), new_index.parent)
                integrity.replace_shards(plan, damage, index, new_index.parent, self.output)
                write_json(new_index, index)
        if part[1] == 1:
            clear_leftovers(self.output)

    @contextmanager
    def worker_pool(self) -> Iterator[ThreadPoolExecutor]:
        """On leaving, stop the workers and wait for them, so that a paid API call in flight is still saved."""
        pool = ThreadPoolExecutor(self.num_workers)  # threads suffice: codecs and models release the GIL
        try:
            yield pool
        except KeyboardInterrupt:
            if self.is_paid:
                say("Waiting for the paid calls in flight, to keep their answers.")
            raise
        finally:
            self.stop.set()
            pool.shutdown(cancel_futures=True)

    def _run_jobs(self, plan: Plan, todo: list[int], work: Path) -> None:
        total, lock = sum(plan.jobs[number].expected for number in todo), threading.Lock()
        bar = cast(Generator[int], progress(itertools.count(), str(self.output), total))

        def advance() -> None:
            with lock:
                next(bar)

        with closing(bar), self.worker_pool() as pool:
            advance()  # the first step only shows the bar
            runs = [partial(self._run_one, plan.jobs[number], number, work, advance) for number in todo]
            if self.num_workers == 1 and not self.is_paid:
                for run in runs:  # on the main thread: torch on a CPU is a third slower once a second thread calls it
                    run()
            else:
                for future in as_completed(map(pool.submit, runs)):
                    future.result()

    def _run_one(self, job: ShardJob, number: int, work: Path, advance: Callable[[], None]) -> None:
        record: dict[str, list[Any]] = {"samples": [], "skipped": [], "exhibits": []}
        num_previews: Counter[str] = Counter()

        def samples() -> Iterator[Sample]:
            for event in job.make():
                if self.stop.is_set():
                    raise CancelledError
                if isinstance(event, Packed):
                    signature = event.signature and base64.b64encode(event.signature).decode()
                    record["samples"].append({"scene": event.scene, "files": list(event.files), "signature": signature})
                    advance()
                    yield event.files
                elif not isinstance(event, Preview):
                    record["skipped"].append(dataclasses.astuple(event))
                elif num_previews[event.sheet] < PREVIEWS_PER_JOB:
                    num_previews[event.sheet] += 1
                    name = f"{number:06d}-{num_previews.total()}.png"
                    (work / name).write_bytes(encode_png(event.picture))
                    record["exhibits"].append([event.sheet, event.label, name])

        with FileLock(work / f"{number:06d}.lock"):  # the same command may be running elsewhere
            if not record_path(work, number).exists() and not (work == self.work and self._is_finished()):
                record["sources"] = [stamp(path) for path in job.sources]
                entry = write_tar(work / f"{number:06d}.tar", samples(), f"{number:06d}")
                write_json(record_path(work, number), record | {"entry": entry})
        for _ in range(job.expected - len(record["samples"])):
            advance()
