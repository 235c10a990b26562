"""List the videos that `c2r generate` must generate, with their output paths. Nothing heavy is imported."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from c2r.cli.generate.stills import pictures_beside
from c2r.console import say
from c2r.errors import UserError
from c2r.media.captions import Captions
from c2r.media.outputs import read_record
from c2r.media.search import find_files, find_videos, stem_of
from c2r.media.sequences import FRAME_SUFFIXES, frame_number
from c2r.media.writer import CONTAINERS


@dataclass(frozen=True)
class Job:
    """One video to generate. `compare` adds a side-by-side video."""

    source: Path
    output: Path
    compare: bool

    @property
    def comparison(self) -> Path:
        named = self.output if self.output.name else self.output.absolute()
        return named.with_name(f"{named.stem}.compare.mp4")

    @property
    def outputs(self) -> list[Path]:
        return [self.output, self.comparison] if self.compare else [self.output]


def single_job(source: Path, output: Path, format: str | None, compare: bool) -> Job:
    """With a video format, an output without a suffix is the folder to put the video in, as it is for several."""
    if not source.exists():
        raise UserError(f"{source} is not a file or a folder; give the path of a video.")
    if source.name in ("", ".."):
        source = source.resolve()
    if format and output.suffix and (format == "png" or output.suffix.lower() != f".{format}"):
        fix = "give a folder without a suffix" if format == "png" else f"end its name in .{format}"
        raise UserError(f"--format {format} does not fit the output {output}; {fix}, or leave --format out.")
    if format and format != "png" and not output.suffix:
        output /= f"{stem_of(source, source.parent)}.{format}"
    return Job(source, output, compare)


def folder_jobs(source: Path, output: Path, format: str | None, compare: bool) -> list[Job]:
    """Mirror a tree of videos into `output`. One video, or one folder of frames, gives no jobs."""
    if not source.is_dir() or output.suffix.lower() in CONTAINERS:
        return []
    if source.resolve().is_relative_to(output.resolve()):
        raise UserError(f"{output} holds the input; choose another output.")
    videos = _inputs_in(source, output)
    if videos in ([], [source]):
        return []
    if output.is_file():
        raise UserError(f"{output} is a file, but {source} holds several videos; give a folder.")
    names = {video: video.relative_to(source) if video != source else Path("frames") for video in videos}
    stems = {video: name if video.is_dir() else stem_of(video, source) for video, name in names.items()}
    uses = Counter(str(stem).casefold() for stem in stems.values())
    jobs = []
    for video, stem in stems.items():
        name = stem if uses[str(stem).casefold()] == 1 else names[video]  # a.mov and a.mp4 must not share a.mp4
        leaf = name.name.replace(".", "_") if format == "png" else f"{name.name}.{format or 'mp4'}"
        jobs.append(Job(video, output / name.with_name(leaf), compare))
    return jobs


def _inputs_in(source: Path, output: Path) -> list[Path]:
    """List a tree's videos and frame folders, and name what is left out. The output folder may lie in the tree."""
    folder = output.resolve()
    is_in_output = cache(lambda place: any(parent.resolve() == folder for parent in (place, *place.parents)))
    found, images = find_videos(source), find_files(source, FRAME_SUFFIXES)
    beside = pictures_beside(video for video in found if video != source)
    stills = {path for pictures in beside.values() for path in pictures.paths}
    num_frames = Counter(image.parent for image in images if image not in stills and frame_number(image))
    found = [video for video in found if not video.is_dir() or num_frames[video] > 1]  # numbered stills are no frames
    videos = [video for video in found if not is_in_output(video)]
    if others := [video for video in found if is_in_output(video) and not read_record(video)]:
        say(f"Videos that are left out because they lie in the output folder: {len(others)}, such as {others[0]}")
    read = {*found, *stills}
    images = [image for image in images if read.isdisjoint([image, image.parent]) and not is_in_output(image.parent)]
    if videos and images:
        say(f"Images that are left out because they are in no folder of frames: {len(images)}, such as {images[0]}")
    return videos


def shared_outputs(jobs: list[Job]) -> set[Path]:
    """Find the paths that two jobs would write, on a file system that may ignore letter case."""
    uses = Counter(str(path).casefold() for job in jobs for path in job.outputs)
    return {path for job in jobs for path in job.outputs if uses[str(path).casefold()] > 1}


def prompt_of(job: Job, captions: Captions, default: str | None) -> str:
    """Return a video's own prompt, or else the default."""
    if (prompt := captions.text(job.source) or default) is None:
        raise UserError(f"{job.source} has no prompt; give --prompt, a .txt of its name, or a row in --prompts.")
    return prompt
