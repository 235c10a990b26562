"""List the videos that `c2r generate` must generate, with their output paths. Nothing heavy is imported."""

import os
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from c2r.cli.generate.stills import Row, pictures_beside
from c2r.console import say
from c2r.errors import UserError
from c2r.media.captions import Captions
from c2r.media.delivery import CONTAINERS
from c2r.media.encoding.frame_files import FOLDER_FRAMES
from c2r.media.outputs import output_path, read_record, split_name
from c2r.media.search import find_files, find_videos, stem_of
from c2r.media.sequences import FRAME_SUFFIXES, frame_number, is_pattern, source_exists

MAX_TAKES = 100


@dataclass(frozen=True)
class Job:
    """One shot to generate. Several takes of it, or `compare`, add a side-by-side video."""

    source: Path
    output: Path
    compare: bool
    num_takes: int = 1

    @property
    def takes(self) -> list[Path]:
        """`out.take1.mp4` and so on. Those of a folder are folders within it."""
        if self.num_takes == 1:
            return [self.output]
        folder, stem, rest = self._parts
        names = (f"take{number:0{len(str(self.num_takes))}}" for number in range(1, self.num_takes + 1))
        return [folder / f"{stem}.{name}{rest}" if stem else folder / name for name in names]

    @property
    def comparison(self) -> Path | None:
        folder, stem, _ = self._parts
        if self.num_takes > 1:
            return folder / (f"{stem}.takes.mp4" if stem else "takes.mp4")
        named = folder / stem if stem or folder.name else folder.absolute()
        return named.with_name(f"{named.name}.compare.mp4") if self.compare else None

    @property
    def outputs(self) -> list[Path]:
        return [*self.takes, *filter(None, [self.comparison])]

    @property
    def _parts(self) -> tuple[Path, str, str]:
        """The output's folder, its name before any frame number and suffix, and the rest. A folder has neither."""
        output = self.output
        if output.name == FOLDER_FRAMES:
            return output.parent, "", ""
        return (output.parent, *split_name(output)) if output.suffix else (output, "", "")


def _format_of(args: Namespace) -> str | None:
    return args.format or ("mov" if args.codec not in (None, "h264") else None)


def _is_folder(output: str) -> bool:
    return output.endswith(("/", os.sep)) or not Path(output).suffix


def _named(name: Path, format: str) -> Path:
    """Add what a format needs to an output's name."""
    if f".{format}" in CONTAINERS:
        return name.with_name(f"{name.name}.{format}")
    folder = name.with_name(name.name.replace(".", "_"))
    return folder if format == "png" else folder / f"{folder.name}.####.{format}"


def single_job(args: Namespace) -> Job:
    """With a format other than PNG, a folder is where the output is put, as it is for several."""
    source, output, format = args.video, output_path(args.output), _format_of(args)
    if not source_exists(source):
        raise UserError(f"{source} is not a file or a folder; give the path of a video.")
    if source.name in ("", ".."):
        source = source.resolve()
    if not _is_folder(args.output):
        if args.format and output.suffix.lower() != f".{args.format}":
            fix = "give a folder without a suffix" if format == "png" else f"end its name in .{format}"
            raise UserError(f"--format {format} does not fit the output {output}; {fix}, or leave --format out.")
    elif format and format != "png":
        stem = source.name if source.is_dir() else split_name(source)[0]
        output = Path(args.output, f"{stem}.####.exr" if format == "exr" else f"{stem}.{format}")
    return Job(source, output, args.compare)


def folder_jobs(args: Namespace) -> list[Job]:
    """Mirror a tree of videos into the output folder. One video, or one folder of frames, gives no jobs."""
    source, output = args.video, Path(args.output)
    is_one_video = output.suffix.lower() in CONTAINERS or is_pattern(output)
    if not source.is_dir() or (is_one_video and not _is_folder(args.output)):
        return []
    if source.resolve().is_relative_to(output.resolve()):
        raise UserError(f"{output} holds the input; choose another output.")
    videos = _inputs_in(source, output)
    if videos in ([], [source]):
        return []
    if output.is_file():
        raise UserError(f"{output} is a file, but {source} holds several videos; give a folder.")
    if args.into or args.depth:
        raise UserError(f"{source} holds several videos, and --into and --depth are for one; give that one.")
    names = {video: video.relative_to(source) if video != source else Path("frames") for video in videos}
    stems = {video: name if video.is_dir() else stem_of(video, source) for video, name in names.items()}
    uses = Counter(str(stem).casefold() for stem in stems.values())
    jobs = []
    for video, stem in stems.items():
        name = stem if uses[str(stem).casefold()] == 1 else names[video]  # a.mov and a.mp4 must not share a.mp4
        jobs.append(Job(video, output / _named(name, _format_of(args) or "mp4"), args.compare))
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


def prompted_rows(job: Job, captions: Captions | None, defaults: list[str] | None) -> list[tuple[str, Row]]:
    """Pair each of a video's rows in the table with its prompt, or else with each default."""
    found = []
    for row in captions.rows(job.source) if captions else [{}]:
        own = row["caption"].text if "caption" in row else captions and captions.text(job.source)
        if not (prompts := [own] if own else defaults):
            raise UserError(f"{job.source} has no prompt; give --prompt, a .txt of its name, or a row in --prompts.")
        found += [(prompt, row) for prompt in dict.fromkeys(prompts)]
    return found
