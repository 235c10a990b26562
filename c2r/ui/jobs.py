"""The queue of jobs, which runs one at a time and outlives the pages that fill it."""

import queue
import secrets
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from c2r.console import listening
from c2r.errors import UserError, one_line
from c2r.media.frames import Frames
from c2r.ui.settings import Settings

SECONDS_TO_STOP = 10


class Cancelled(Exception):
    """Raised inside a job, to stop it."""


@dataclass(eq=False)
class Job:
    """One press of Generate, which makes a take for each seed. `owner` names the browser that it belongs to."""

    owner: str
    settings: Settings
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    state: Literal["waiting", "running", "cancelling", "cancelled", "failed", "done"] = "waiting"
    stage: str = "Starting"
    share_done: float | None = None
    stage_started: float = 0
    preview: Frames | None = None
    num_previews: int = 0
    messages: list[str] = field(default_factory=list)
    error: str = ""
    takes: list[int] = field(default_factory=list)

    @property
    def is_active(self) -> bool:
        return self.state in ("waiting", "running", "cancelling")

    @property
    def seconds_left(self) -> float | None:
        """In this stage, at its pace so far."""
        return (time.monotonic() - self.stage_started) * (1 / self.share_done - 1) if self.share_done else None

    def begin(self, stage: str) -> None:
        """Name what the job does next. Like `on_progress`, it raises `Cancelled` once the job is to stop."""
        self.stage, self.stage_started = stage, time.monotonic()
        self.on_progress(None)

    def on_progress(self, share: float | None) -> None:
        if self.state == "cancelling":
            raise Cancelled
        self.share_done = share

    def on_preview(self, frames: Frames) -> None:
        self.preview = frames
        self.num_previews += 1


class JobQueue:
    """Calls `run` with each job in turn, on a thread of its own."""

    def __init__(self, run: Callable[[Job], None]) -> None:
        self.active: list[Job] = []
        """The running job, then those that wait. The list is replaced and never changed, so any thread may read it."""
        self._run, self._lock, self._waiting = run, threading.Lock(), queue.SimpleQueue[Job | None]()
        self._worker = threading.Thread(target=self._work, daemon=True)  # Ctrl-C must not wait for a download
        self._worker.start()

    def submit(self, owner: str, settings: Settings) -> Job:
        """Queue a job. If this owner's same job is still under way, as after a double click, return that one."""
        with self._lock:
            for job in self.active:
                if (job.owner, job.settings) == (owner, settings) and job.state != "cancelling":
                    return job
            job = Job(owner, settings)
            self.active = [*self.active, job]
            self._waiting.put(job)
        return job

    def find(self, owner: str, job_id: str) -> Job | None:
        """Return an active job, but only to its owner."""
        return next((job for job in self.active if (job.owner, job.id) == (owner, job_id)), None)

    def cancel(self, owner: str, job_id: str) -> None:
        """Drop a waiting job, or stop a running one after its current step."""
        with self._lock:
            if (job := self.find(owner, job_id)) and job.state == "waiting":
                self._end(job, "cancelled")
            elif job:
                job.state = "cancelling"

    def close(self) -> None:
        """Cancel every job, and give the running one a moment to clear up."""
        for job in reversed(self.active):
            self.cancel(job.owner, job.id)
        self._waiting.put(None)
        self._worker.join(SECONDS_TO_STOP)

    def _work(self) -> None:
        while job := self._waiting.get():
            with self._lock:
                if job.state == "cancelled":
                    continue
                job.state = "running"
            outcome = self._attempt(job)
            with self._lock:
                self._end(job, outcome)

    def _attempt(self, job: Job) -> Literal["cancelled", "failed", "done"]:
        try:
            with listening(job.messages.append):
                self._run(job)
        except Cancelled:
            return "cancelled"
        except (UserError, OSError) as error:
            job.error = str(error)
        except Exception as error:  # a fault of c2r's must not stop the jobs behind this one
            traceback.print_exc()
            job.error = f"{type(error).__name__}: {one_line(error)} (the terminal has the traceback)"
        else:
            return "done"
        return "failed"

    def _end(self, job: Job, state: Literal["cancelled", "failed", "done"]) -> None:
        job.state, job.preview = state, None
        self.active = [other for other in self.active if other is not job]
