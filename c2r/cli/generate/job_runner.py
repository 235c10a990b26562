"""Run `c2r generate`'s jobs: one video or a folder of them, in one process or under torchrun."""

import os
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from c2r.cli.generate.events import Events, describe, reporting
from c2r.cli.generate.job_options import bit_depth_of, generation_options, start_from
from c2r.cli.generate.job_stills import StillChooser
from c2r.cli.generate.jobs import MAX_TAKES, Job, folder_jobs, prompted_rows, shared_outputs, single_job
from c2r.cli.generate.model_options import open_model
from c2r.cli.generate.ranks import ending_together, gpu_group
from c2r.cli.generate.stills import COLUMNS
from c2r.console import say
from c2r.errors import UserError
from c2r.files import claimed
from c2r.generation.cache import MAX_CONTROL_BYTES, InputCache
from c2r.generation.comparison import comparison_record, side_by_side
from c2r.generation.inputs import CoarseInput
from c2r.generation.like import record_of
from c2r.generation.options import GenerationOptions
from c2r.generation.records import differences, video_record
from c2r.media.captions import Captions
from c2r.media.outputs import (
    FileId,
    check_output,
    count_frames,
    file_ids,
    output_exists,
    read_record,
    require_absent,
    require_generated,
    require_not_input,
)
from c2r.media.sequences import is_sequence

if TYPE_CHECKING:
    from c2r.generation.methods.opening import OpenModel
    from c2r.generation.pipeline import C2RPipeline

OVERWRITE = "choose another output or add --overwrite"


@dataclass(frozen=True)
class Take:
    """One video to generate. `coarse` is its input as it was checked, perhaps before the model's rate was known."""

    prompt: str
    options: GenerationOptions
    coarse: CoarseInput
    output: Path


def generate(args: Namespace) -> None:
    """Generate the videos, and print the path of each."""
    with reporting(args.progress == "json") as events:
        Runner(args, events).run()


def report_unused_fps(fps: object, sources: Iterable[Path]) -> None:
    """Warn if `--fps` has no effect: only numbered frames take their rate from it."""
    if fps and not any(map(is_sequence, sources)):
        say("--fps is not used: it is for a folder of frames, and a file has a rate of its own.")


class Runner:
    """One run of the command. The model is opened, and loaded, only when it is needed, and once."""

    def __init__(self, args: Namespace, events: Events) -> None:
        self.args, self.events = args, events
        self.like = record_of(args.like) if args.like else None
        if self.like:
            start_from(self.like, args)
        self.seeded = generation_options(args)
        self.rank, self.num_ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        self.folder = folder_jobs(args)
        self.jobs = self.folder or [single_job(args)]
        sources = [job.source for job in self.jobs]
        self.captions = None
        if self.folder or not args.prompts:
            root, columns = args.video if self.folder else sources[0].parent, () if args.ignore_stills else COLUMNS
            self.captions = Captions(sources, root, args.table, columns, allow_repeats=True)
        videos = [] if args.ignore_stills else sources
        self.stills = StillChooser(videos, self.seeded[0], lambda: self.model.info, command_wins=not self.folder)

    @cached_property
    def model(self) -> "OpenModel":
        """Expected records need no weights, so a finished folder never loads them."""
        model = open_model(self.args, context_parallel=self.num_ranks > 1 and not self.folder)
        if self.like and any(self.like.get(name) != model.record[name] for name in ("weights", "prior")):
            say(f"{self.args.like} was made with other weights, so its settings give another video.")
        return model

    @cached_property
    def pipeline(self) -> "C2RPipeline":
        model = self.model  # first, since it imports the libraries the quick way

        from c2r.generation.pipeline import C2RPipeline

        return C2RPipeline.load(model)

    def run(self) -> None:
        if self.rank == 0:
            self._report_unused()
        if self.folder:
            with ending_together():
                self._generate_folder()
        else:
            self._generate_one(self._counted(self.jobs[0]))

    def _report_unused(self) -> None:
        args, captions, sources = self.args, self.captions, [job.source for job in self.jobs]
        report_unused_fps(args.fps, sources)
        if captions is None:
            if args.table:
                say(f"{args.table} is not used: for one video, --prompt wins.")
            return
        if self.folder or args.table:
            captions.report_unmatched()
        if args.prompts and all(source in captions.sidecars or captions.text(source) for source in sources):
            say("--prompt is not used: every video has a prompt of its own.")

    def _counted(self, job: Job) -> Job:
        """There is a take for each prompt and each seed."""
        count = len(prompted_rows(job, self.captions, self.args.prompts)) * len(self.seeded)
        if count > MAX_TAKES:
            raise UserError(f"That makes {count} takes of {job.source}; ask for up to {MAX_TAKES} at a time.")
        return replace(job, num_takes=count)

    def _takes(self, job: Job) -> list[Take]:
        """Open and check a job's inputs."""
        job = self._counted(job)
        cache, takes = InputCache(MAX_CONTROL_BYTES if job.num_takes > 1 else 0), list[Take]()
        bit_depth = bit_depth_of(job.output, self.args)
        for prompt, row in prompted_rows(job, self.captions, self.args.prompts):
            options, coarse = self.stills.checked(job.source, row, cache)
            for seeded in self.seeded:
                own = replace(options, seed=seeded.seed, bit_depth=bit_depth)
                takes.append(Take(prompt, own, coarse, job.takes[len(takes)]))
        return takes

    def _generate_one(self, job: Job) -> None:
        """Under torchrun every rank computes each window, and rank 0 writes."""
        args, takes, is_writer = self.args, self._takes(job), self.rank == 0
        inputs = file_ids({*(path for take in takes for path in take.coarse.paths), *filter(None, [args.table])})
        for path in job.outputs if is_writer else ():
            self._check_output(job, path, inputs)
        with _claimed(job) if is_writer else nullcontext(), gpu_group() if self.num_ranks > 1 else nullcontext():
            for path in job.outputs if is_writer and not args.overwrite else ():
                require_absent(path, OVERWRITE)
            if is_writer:
                self._write(job, takes, dict.fromkeys(job.outputs, args.overwrite))
            for take in () if is_writer else takes:
                frames = self.pipeline.stream(job.source, take.prompt, cache=take.coarse.cache, **vars(take.options))
                deque(frames, maxlen=0)

    def _generate_folder(self) -> None:
        """Each rank generates its share of the videos. One that fails is reported, and fails the run at its end."""
        args, jobs, images = self.args, list(self.jobs), set[Path]()
        assert self.captions
        for number, job in enumerate(jobs):
            with suppress(UserError):  # a faulty row fails its own video, below
                images.update(
                    path for row in self.captions.rows(job.source) for path in self.stills.offered(job.source, row)
                )
                jobs[number] = self._counted(job)
        given = [*(job.source for job in jobs), *self.captions.tables, *filter(None, [args.mask, args.keep]), *images]
        inputs, shared = file_ids(given), shared_outputs(jobs)
        jobs = jobs[self.rank :: self.num_ranks]
        if self.num_ranks > 1:
            say(f"Rank {self.rank} of {self.num_ranks} takes {len(jobs)} of the {len(self.jobs)} videos.")
        if images or any(output_exists(path) for job in jobs for path in job.takes):
            _ = self.model.record  # outside the loop, so that a broken model fails the run and not each video

        failed: list[Job] = []
        pending: list[Job] = []
        for job in jobs:
            with _reporting_failure(job, failed), _claimed(job):
                if collisions := shared.intersection(job.outputs):
                    raise UserError(f"{job.source} and another video would both become {collisions.pop()}; rename one.")
                if self._outputs_to_write(job, self._takes(job), inputs):
                    pending.append(job)
                else:
                    say(f"{', '.join(map(str, job.takes))} {'is' if job.num_takes == 1 else 'are'} already there.")
        if pending:
            _ = self.pipeline
        for job in pending:
            with _reporting_failure(job, failed), _claimed(job):  # all is checked again: hours may have passed
                takes = self._takes(job)
                self._write(job, takes, self._outputs_to_write(job, takes, inputs))
        if failed:
            raise UserError(f"{len(failed)} of {len(jobs)} videos failed, such as {failed[0].source}; see above.")

    def _check_output(self, job: Job, path: Path, inputs: set[FileId]) -> None:
        check_output(path, inputs, None if path == job.comparison else self.args.codec)

    def _outputs_to_write(self, job: Job, takes: list[Take], inputs: set[FileId]) -> dict[Path, bool]:
        """Map each of a job's outputs that must be written to whether it replaces one."""
        for path in job.outputs:
            require_not_input(path, inputs)
            require_generated(path)
        records, todo = {path: read_record(path) for path in job.outputs}, list[Path]()
        for take in takes:
            if records[take.output] and not self.args.overwrite:
                self._require_current(job, take, records[take.output])
            else:
                todo.append(take.output)
        if job.comparison and (todo or records[job.comparison] != comparison_record([records[p] for p in job.takes])):
            todo.append(job.comparison)
        for path in todo:
            self._check_output(job, path, inputs)
        return {path: bool(records[path]) for path in todo}

    def _require_current(self, job: Job, take: Take, record: dict[str, Any]) -> None:
        """Refuse an existing output whose record or frame count differs from what this take would generate."""
        fix, info = f"remove it, {OVERWRITE}", self.model.info
        if not take.options.record:
            raise UserError(f"{take.output} holds a record, which --no-record leaves out; {fix}.")
        options = info.complete(take.options)
        coarse = CoarseInput(job.source, options, info.fps, take.coarse.cache)
        expected = video_record(coarse, take.prompt, options, info.sampling(options)) | self.model.record
        if changed := differences(record, self._with_codec(expected)):
            raise UserError(f"{take.output} is out of date: its record differs in {', '.join(changed)}; {fix}.")
        if (count := count_frames(take.output)) != coarse.num_frames:
            raise UserError(f"{take.output} has {count} of its {coarse.num_frames} frames; {fix}.")

    def _with_codec(self, record: dict[str, Any]) -> dict[str, Any]:
        return record | {"codec": self.args.codec} if record and self.args.codec not in (None, "h264") else record

    def _write(self, job: Job, takes: list[Take], todo: dict[Path, bool]) -> None:
        """Write the outputs in `todo`, which says of each whether it may replace what is there."""
        pipeline, events, coarse = self.pipeline, self.events, takes[0].coarse
        if coarse.video.is_rate_assumed and not coarse.take:
            say(f"{job.source} is taken to have {pipeline.fps:g} frames a second; if not, give --fps.")
        for number, take in enumerate(takes, 1):
            if take.output in todo:
                on_progress = partial(events.progress, number, len(takes))
                on_progress(0.0)
                video = pipeline.lazily(
                    job.source,
                    take.prompt,
                    show_progress=events.shows_bar,
                    on_progress=on_progress,
                    cache=coarse.cache,
                    **vars(take.options),
                )
                video = replace(video, record=self._with_codec(video.record))
                video.save(take.output, todo[take.output], self.args.codec)
                events.output(take.output, number)
        if job.comparison in todo:
            coarse = CoarseInput(job.source, takes[0].options, pipeline.fps, coarse.cache)
            side_by_side(coarse, *job.takes).save(job.comparison, todo[job.comparison])
            events.output(job.comparison, None)


@contextmanager
def _claimed(job: Job) -> Iterator[None]:
    with ExitStack() as claims:
        for path in job.outputs:
            claims.enter_context(claimed(path))
        yield


@contextmanager
def _reporting_failure(job: Job, failed: list[Job]) -> Iterator[None]:
    """Report any failure of one video, and go on."""
    try:
        yield
    except Exception as error:
        say(f"Failed: {describe(error) if isinstance(error, UserError) else f'{job.source}: {describe(error)}'}")
        failed.append(job)
