"""The takes on disk. Each is a folder that holds all that belongs to it, so removing the folder removes the take."""

import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from c2r.errors import UserError
from c2r.files import claimed, parse_manifest, require_writable, write_json
from c2r.ui.settings import FILE_FIELDS, FORMATS, Settings
from c2r.ui.uploads import folder_for, link, shot_name

MANIFEST, FORMAT_VERSION = "take.json", 1
PREVIEW, INPUT_PREVIEW, POSTER = "preview.mp4", "input.mp4", "poster.jpg"
SCRATCH = ".c2r-uploads"


@dataclass(frozen=True)
class Take:
    """A take. In the settings of one that was read from disk, files are names in `inputs/FIELD/`."""

    folder: Path
    number: int
    settings: Settings
    messages: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{shot_name(self.settings.video)}-take{self.number:03d}"

    @property
    def is_sequence(self) -> bool:
        return "#" in FORMATS[self.settings.format].suffix

    @property
    def output(self) -> Path:
        """The delivered file, or the pattern of the delivered frames, which have a folder to themselves."""
        parent = self.folder / "frames" if self.is_sequence else self.folder
        return parent / f"{self.name}{FORMATS[self.settings.format].suffix}"

    @property
    def download_name(self) -> str:
        return f"{self.name}.zip" if self.is_sequence else self.output.name

    def settings_to_reuse(self, uploads: Path) -> Settings:
        """Return its settings with its files among the uploads, as if they had just been given."""
        restored = {}
        for field in FILE_FIELDS:
            files = [self.folder / "inputs" / field / Path(name).name for name in getattr(self.settings, field)]
            folder = folder_for(files, uploads)
            restored[field] = [link(file, folder) for file in files]
        return replace(self.settings, **restored)  # type: ignore[arg-type]

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / MANIFEST
        stored = parse_manifest(path.read_bytes(), path, ("take",), FORMAT_VERSION, "remove its folder")
        take = cls(folder, int(stored["number"]), Settings(**stored["settings"]), tuple(stored["messages"]))
        if not take.output.parent.is_dir():
            raise UserError(f"{folder} has no frames; remove it.")
        return take

    def write(self, messages: list[str]) -> None:
        """Store what it was made from. Its settings still have the uploads' paths."""
        settings = self.settings
        for field in FILE_FIELDS:
            for file in getattr(settings, field):
                link(Path(file), self.folder / "inputs" / field)
        names = {field: [Path(file).name for file in getattr(settings, field)] for field in FILE_FIELDS}
        content = {"number": self.number, "settings": asdict(settings) | names, "messages": messages}
        write_json(self.folder / MANIFEST, {"kind": "take", "format_version": FORMAT_VERSION} | content)


class TakeFolder:
    """The folder of all takes, with the uploads in it. As a context manager it claims the folder for one page."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.uploads = self.path / SCRATCH
        self._read: dict[str, Take] = {}

    def __enter__(self) -> Self:
        require_writable(self.path)
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(claimed(self.uploads))
            except UserError as error:
                raise UserError(f"Another page keeps its takes in {self.path}; give this one --takes DIR.") from error
            shutil.rmtree(self.uploads, ignore_errors=True)  # a killed page's
            self.uploads.mkdir(mode=0o700)
            stack.callback(shutil.rmtree, self.uploads, ignore_errors=True)
            self._claim = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._claim.close()

    def takes(self) -> dict[int, Take]:
        """Return them by number, the newest first. What is not a whole take is passed over."""
        found = {}
        for name in filter(_number_in, (path.name for path in self.path.iterdir())):
            with suppress(OSError, UserError, KeyError, TypeError, ValueError):
                found[name] = self._read.get(name) or Take.read(self.path / name)
        self._read = found
        return {take.number: take for take in sorted(found.values(), key=lambda take: -take.number)}

    def take(self, number: int) -> Take:
        if not (take := self.takes().get(number)):
            raise UserError(f"There is no take {number}; choose one from the gallery.")
        return take

    @contextmanager
    def new_take(self, settings: Settings) -> Iterator[Take]:
        """Yield the next take, in a temporary folder that joins the others only if nothing is raised."""
        number = 1 + max(_number_in(path.name) for path in self.path.iterdir())
        take = Take(self.uploads / "unfinished", number, settings)
        take.folder.mkdir()
        try:
            yield take
            take.folder.rename(self.path / take.name)
        finally:
            shutil.rmtree(take.folder, ignore_errors=True)


def _number_in(name: str) -> int:
    match = re.search(r"-take(\d{3,9})$", name)
    return int(match[1]) if match else 0
