"""From the paths on a command line to the videos to make. Nothing heavy is imported."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from c2r.errors import UserError
from c2r.files import require_vacant, require_writable
from c2r.media.captions import caption_of, read_metadata, read_table
from c2r.media.finding import find_videos, stem_of
from c2r.media.writing import CONTAINERS, container_for, require_frame_folder


@dataclass(frozen=True)
class Job:
    """One video to make, and the side-by-side video if that is wanted."""

    source: Path
    prompt: str | None
    output: Path
    comparison: Path | None = None

    @property
    def is_made(self) -> bool:
        """Outputs appear whole, so one that is there is finished."""
        return self.output.is_file() or (self.output.is_dir() and any(self.output.iterdir()))

    def check(self, overwrite: bool, *others: Path) -> None:
        """Refuse what could not be written, or would destroy the source or one of these other inputs."""
        if self.prompt is None:
            raise UserError(f"{self.source} has no prompt; give --prompt, a .txt of its name, or a row in --prompts.")
        for path in filter(None, (self.output, self.comparison)):
            check_output(path, overwrite, self.source, *others)


def check_output(path: Path, overwrite: bool, *inputs: Path) -> None:
    """Check a video's path or, without a suffix, a frame folder's."""
    if any(one.resolve().is_relative_to(path.resolve()) or (path.exists() and path.samefile(one)) for one in inputs):
        raise UserError(f"{path} is the input; choose another output.")
    if path.suffix:
        container_for(path)
        if path.is_dir():
            raise UserError(f"{path} is a folder; give the name of a file.")
    else:
        require_frame_folder(path)
    if not overwrite:
        require_vacant(path, "choose another output or add --overwrite")
    require_writable(path.parent)


@dataclass(frozen=True)
class Request:
    """The paths and prompts that `c2r generate` was given."""

    source: Path
    output: Path
    prompt: str | None = None
    prompts: Path | None = None
    format: str = "mp4"
    compare: bool = False

    def videos_within(self) -> list[Path]:
        """List the videos of a folder of several. One video, or one folder of frames, gives none."""
        if not self.source.is_dir() or self.output.suffix.lower() in CONTAINERS:
            return []
        if self.source.resolve().is_relative_to(self.output.resolve()):
            raise UserError(f"{self.output} holds the input; choose another output.")
        found = [path for path in find_videos(self.source) if not path.resolve().is_relative_to(self.output.resolve())]
        return [] if found == [self.source] else found

    def single(self) -> Job:
        """Here `prompt` wins over any that is found."""
        if not self.source.exists():
            raise UserError(f"{self.source} is not a file or a folder; give the path of a video.")
        source = self.source if self.source.name not in ("", "..") else self.source.resolve()
        prompt = self.prompt
        if prompt is None:
            prompt = caption_of(source, source.parent, self._table(source.parent)) or None
        return self._job(self.source, prompt, self.output)

    def several(self, videos: list[Path]) -> list[Job]:
        """Mirror the input's tree. Here `prompt` is for the videos that have none of their own."""
        if self.output.is_file():
            raise UserError(f"{self.output} is a file, but {self.source} holds several videos; give a folder.")
        table, jobs = self._table(self.source), []
        names = {path: path.relative_to(self.source) if path != self.source else Path("frames") for path in videos}
        stems = {path: stem_of(path, self.source) if path.is_file() else name for path, name in names.items()}
        uses = Counter(str(stem).casefold() for stem in stems.values())
        for path, stem in stems.items():
            name = stem if uses[str(stem).casefold()] == 1 else names[path]  # a.mov and a.mp4 must not share a.mp4
            leaf = name.name.replace(".", "_") if self.format == "png" else f"{name.name}.{self.format}"
            prompt = caption_of(path, self.source, table) or self.prompt
            jobs.append(self._job(path, prompt, self.output / name.with_name(leaf)))
        written = Counter(str(path).casefold() for job in jobs for path in (job.output, job.comparison) if path)
        if twice := [path for path, count in written.items() if count > 1]:
            raise UserError(f"Two videos in {self.source} would both become {Path(twice[0]).name}; rename one.")
        return jobs

    def _job(self, source: Path, prompt: str | None, output: Path) -> Job:
        named = output if output.name else output.absolute()
        comparison = named.with_name(f"{named.stem}.compare.mp4") if self.compare else None
        return Job(source, prompt, output, comparison)

    def _table(self, folder: Path) -> dict[str, dict[str, str]]:
        return read_table(self.prompts) if self.prompts else read_metadata(folder)
