"""Run `c2r generate`'s jobs: one video or a folder of them, in one process or under torchrun."""

import dataclasses
import os
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from c2r.cli.generate.job_stills import StillChooser
from c2r.cli.generate.jobs import Job, folder_jobs, prompt_of, shared_outputs, single_job
from c2r.cli.generate.model_options import load_pipeline, open_model
from c2r.cli.generate.ranks import ending_together, gpu_group
from c2r.cli.generate.stills import COLUMNS, by_frame
from c2r.console import say
from c2r.errors import UserError, one_line
from c2r.files import claimed, require_vacant
from c2r.generation.comparison import comparison_record, side_by_side
from c2r.generation.inputs import CoarseInput
from c2r.generation.options import GenerationOptions
from c2r.media.captions import Captions
from c2r.media.outputs import check_output, count_frames, file_ids, read_record, require_generated, require_not_input

if TYPE_CHECKING:
    from c2r.generation.methods.opening import OpenModel
    from c2r.generation.pipeline import C2RPipeline

OVERWRITE = "choose another output or add --overwrite"


def generate(args: Namespace) -> None:
    """Generate the videos, and print the path of each."""
    values = {field.name: getattr(args, field.name, None) for field in dataclasses.fields(GenerationOptions)}
    values["keyframes"] = by_frame(args.keyframes or ())
    options = GenerationOptions(**{name: value for name, value in values.items() if value is not None})
    rank, num_ranks = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if jobs := folder_jobs(args.video, args.output, args.format, args.compare):
        with ending_together():
            _generate_folder(jobs, args, options, rank, num_ranks)
    else:
        _generate_one(single_job(args.video, args.output, args.format, args.compare), args, options, rank, num_ranks)


def report_unused_fps(fps: float | None, sources: Iterable[Path]) -> None:
    """Warn if `--fps` has no effect: only a folder of frames takes its rate from it."""
    if fps and not any(source.is_dir() for source in sources):
        say("--fps is not used: it is for a folder of frames, and a file has a rate of its own.")


def _generate_one(job: Job, args: Namespace, options: GenerationOptions, rank: int, num_ranks: int) -> None:
    """Under torchrun every rank computes each window, and rank 0 writes."""
    prompt, captions = args.prompt, None
    if prompt is None:
        captions = Captions([job.source], job.source.parent, args.prompts, () if args.ignore_stills else COLUMNS)
        if args.prompts:
            captions.report_unmatched()
    elif args.prompts:
        say(f"{args.prompts} is not used: for one video, --prompt wins.")
    videos = [] if args.ignore_stills else [job.source]
    stills = StillChooser(videos, options, captions, lambda: open_model(args).info, command_wins=True)
    options, coarse = stills.checked(job.source)
    if captions:
        prompt = prompt_of(job, captions, None)
    report_unused_fps(options.fps, [job.source])
    inputs = file_ids([*coarse.paths, *filter(None, [args.prompts])])
    for path in job.outputs if rank == 0 else ():
        check_output(path, inputs)

    with _claimed(job) if rank == 0 else nullcontext(), gpu_group() if num_ranks > 1 else nullcontext():
        for path in job.outputs if rank == 0 and not args.overwrite else ():
            require_vacant(path, OVERWRITE)
        pipeline = load_pipeline(args, context_parallel=num_ranks > 1)
        if rank == 0:
            _write(pipeline, job, prompt, options, dict.fromkeys(job.outputs, args.overwrite))
        else:
            deque(pipeline.stream(job.source, prompt, **vars(options)), maxlen=0)


def _generate_folder(jobs: list[Job], args: Namespace, options: GenerationOptions, rank: int, num_ranks: int) -> None:
    """Each rank generates its share of the videos. One that fails is reported, and fails the run only at its end."""
    sources = [job.source for job in jobs]
    captions = Captions(sources, args.video, args.prompts, () if args.ignore_stills else COLUMNS)
    # Expected records need only the manifest, so a finished folder never loads the weights.
    opened = cache(partial(open_model, args))
    stills = StillChooser([] if args.ignore_stills else sources, options, captions, lambda: opened().info)
    images: set[Path] = set()
    for source in sources:
        with suppress(UserError):  # a faulty row fails its own video, below
            images.update(stills.offered(source))
    inputs = file_ids([*sources, *captions.tables, *filter(None, [args.mask]), *images])
    shared = shared_outputs(jobs)
    if rank == 0:
        captions.report_unmatched()
        report_unused_fps(options.fps, sources)
        if args.prompt is not None and all(source in captions.sidecars or captions.text(source) for source in sources):
            say("--prompt is not used: every video has a prompt of its own.")
    jobs = jobs[rank::num_ranks]
    if num_ranks > 1:
        say(f"Rank {rank} of {num_ranks} takes {len(jobs)} of the {len(sources)} videos.")

    if images or any(job.output.exists() for job in jobs):
        _ = opened().record  # outside the loop, so that a broken model fails the run and not each video

    def outputs_to_write(job: Job, options: GenerationOptions) -> dict[Path, bool]:
        """Map each of a job's outputs that must be written to whether it replaces one."""
        if collisions := shared.intersection(job.outputs):
            raise UserError(f"{job.source} and another video would both become {collisions.pop()}; rename one.")
        prompt, todo = prompt_of(job, captions, args.prompt), job.outputs
        for path in job.outputs:
            require_not_input(path, inputs)
            require_generated(path)
        if (record := read_record(job.output)) and not args.overwrite:
            _require_current(job, prompt, options, opened())
            todo = [job.comparison] if job.compare and read_record(job.comparison) != comparison_record(record) else []
        for path in todo:
            check_output(path, inputs)
        return {path: bool(read_record(path)) for path in todo}

    failed: list[Job] = []
    pending: list[Job] = []
    for job in jobs:
        with _reporting_failure(job, failed), _claimed(job):
            if outputs_to_write(job, stills.checked(job.source)[0]):
                pending.append(job)
            else:
                say(f"{job.output} is already there.")
    if pending:
        pipeline = load_pipeline(args)
    for job in pending:
        with _reporting_failure(job, failed), _claimed(job):  # outputs are checked again: hours may have passed
            own, _ = stills.checked(job.source)
            _write(pipeline, job, prompt_of(job, captions, args.prompt), own, outputs_to_write(job, own))
    if failed:
        raise UserError(f"{len(failed)} of {len(jobs)} videos failed, such as {failed[0].source}; see above.")


def _write(pipeline: "C2RPipeline", job: Job, prompt: str, options: GenerationOptions, todo: dict[Path, bool]) -> None:
    """Write the outputs in `todo`, which says of each whether it may replace what is there."""
    if job.output in todo:
        if job.source.is_dir() and not options.fps:
            say(f"{job.source} is taken to have {pipeline.fps:g} frames a second; if not, give --fps.")
        pipeline.lazily(job.source, prompt, show_progress=True, **vars(options)).save(job.output, todo[job.output])
        print(job.output, flush=True)
    if job.comparison in todo:
        comparison = side_by_side(CoarseInput(job.source, options, pipeline.fps), job.output)
        comparison.save(job.comparison, todo[job.comparison])
        print(job.comparison, flush=True)


def _require_current(job: Job, prompt: str, options: GenerationOptions, model: "OpenModel") -> None:
    """Refuse an existing output whose record or frame count differs from what this job would generate."""
    from c2r.generation.records import differences, video_record

    fix = f"remove it, {OVERWRITE}"
    options = model.info.complete(options)
    coarse = CoarseInput(job.source, options, model.info.fps)
    expected = video_record(coarse, prompt, options, model.info.sampling(options)) | model.record
    if not options.record:
        raise UserError(f"{job.output} holds a record, which --no-record leaves out; {fix}.")
    if changed := differences(read_record(job.output), expected):
        raise UserError(f"{job.output} is out of date: its record differs in {', '.join(changed)}; {fix}.")
    if (count := count_frames(job.output)) != coarse.num_frames:
        raise UserError(f"{job.output} has {count} of its {coarse.num_frames} frames; {fix}.")


@contextmanager
def _claimed(job: Job) -> Iterator[None]:
    with claimed(job.output), claimed(job.comparison) if job.compare else nullcontext():
        yield


@contextmanager
def _reporting_failure(job: Job, failed: list[Job]) -> Iterator[None]:
    """Report any failure of one video, a library's too, and go on."""
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, UserError) else f"{job.source}: {type(error).__name__}: {error}"
        say(f"Failed: {one_line(cause, 600)}")
        failed.append(job)
