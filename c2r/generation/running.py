"""Do the jobs of `c2r generate`: one video or a folder, in one process or under torchrun."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from c2r.console import say
from c2r.errors import UserError, one_line
from c2r.generation.comparing import side_by_side
from c2r.generation.inputs import Inputs
from c2r.generation.jobs import Job, Request
from c2r.generation.options import Options
from c2r.generation.ranks import ending_together, gpu_group

if TYPE_CHECKING:
    from c2r.generation.pipeline import C2RPipeline

ANY_RATE = 16
"""Stands in for the model's while inputs are checked before it loads."""


@dataclass
class Generation:
    """`load` takes more arguments of `from_pretrained`. It is called once, and only if there is work."""

    load: Callable[..., "C2RPipeline"]
    options: Options
    overwrite: bool = False

    def __post_init__(self) -> None:
        self.rank, self.num_ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        self.masks = [Path(self.options.mask)] if isinstance(self.options.mask, str | Path) else []
        self.shares_windows = False

    def run(self, request: Request) -> None:
        """Print the path of each output. A folder's bad files are reported, and fail the run only at its end."""
        if videos := request.videos_within():
            with ending_together():
                self._several(request.several(videos)[self.rank :: self.num_ranks], len(videos))
            return
        job, self.shares_windows = request.single(), self.num_ranks > 1
        self._check(job, self.overwrite)
        if self.options.fps and job.source.is_file():
            say(f"{job.source} has a rate of its own, so --fps is not used.")
        with gpu_group() if self.shares_windows else nullcontext():
            self._make(job)

    def _several(self, jobs: list[Job], total: int) -> None:
        if self.num_ranks > 1:
            say(f"Rank {self.rank} of {self.num_ranks} takes {len(jobs)} of the {total} videos.")
        failed: list[Job] = []
        for job in jobs:
            is_made = job.is_made and not self.overwrite
            if is_made and (not job.comparison or job.comparison.exists()):
                say(f"{job.output} is already there.")
                continue
            with _noting(job, failed):
                self._check(job, self.overwrite or is_made)
            if job not in failed:
                _ = self.pipeline  # a model that does not load is no fault of this file
                with _noting(job, failed):
                    self._compare(job) if is_made else self._make(job)
        if failed:
            raise UserError(f"{len(failed)} of {len(jobs)} videos failed, such as {failed[0].source}; see above.")

    @cached_property
    def pipeline(self) -> "C2RPipeline":
        """Under torchrun, each rank takes its own GPU."""
        import torch

        if self.num_ranks > 1 and torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
        return self.load(context_parallel=self.shares_windows)

    def _check(self, job: Job, overwrite: bool) -> None:
        Inputs(job.source, self.options, ANY_RATE)
        job.check(overwrite, *self.masks)

    def _make(self, job: Job) -> None:
        is_writer = not self.shares_windows or self.rank == 0
        if job.source.is_dir() and not self.options.fps and is_writer:
            say(f"{job.source} is taken to have {self.pipeline.fps:g} frames a second; if not, give --fps.")
        video = self.pipeline.lazily(job.source, job.prompt or "", show_progress=is_writer, **vars(self.options))
        if not is_writer:
            deque(video.frames, maxlen=0)
            return
        video.save(job.output)
        print(job.output, flush=True)
        self._compare(job)

    def _compare(self, job: Job) -> None:
        if job.comparison:
            inputs = Inputs(job.source, self.options, self.pipeline.fps)
            side_by_side(inputs, job.output).save(job.comparison)
            print(job.comparison, flush=True)


@contextmanager
def _noting(job: Job, failed: list[Job]) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        say(f"Failed: {one_line(error)}")
        failed.append(job)
