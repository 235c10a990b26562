"""Find a video's own reference and keyframes: in its row of the prompts table, or in pictures beside it."""

import re
from argparse import ArgumentTypeError
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from c2r.cli.arguments import FRAME, frame, keyframe
from c2r.errors import UserError
from c2r.media.captions import Cell
from c2r.media.decoding.images import is_animated
from c2r.media.search import path_key, stem_of
from c2r.media.sequences import FRAME_SUFFIXES

COLUMNS = ("reference", "keyframes")
type Row = dict[str, Cell]


def by_frame(keyframes: Iterable[tuple[int, Path]]) -> dict[int, Path]:
    """Refuse a frame that is given twice."""
    found: dict[int, Path] = {}
    for number, image in keyframes:
        if number in found:
            raise UserError(f"{found[number]} and {image} are keyframes for the same frame; keep one.")
        found[number] = image
    return found


@dataclass
class Pictures:
    """The stills that one place offers for a video."""

    references: list[Path] = field(default_factory=list)
    keyframes: list[tuple[int, Path]] = field(default_factory=list)
    namesakes: list[Path] = field(default_factory=list)
    """A plain `NAME.png`. It may be only a thumbnail, so it is a reference only for a model that takes one."""

    @property
    def paths(self) -> list[Path]:
        return [*self.references, *(image for _, image in self.keyframes), *self.namesakes]


def pictures_beside(videos: Iterable[Path]) -> dict[Path, Pictures]:
    """Match `NAME.reference.png`, `NAME.keyframe.FRAME.png` and `NAME.png` to videos and frame folders."""
    found = {video: Pictures() for video in videos}
    owners = defaultdict(list)
    for video in found:
        owners[video.parent, path_key(stem_of(video, video.parent))].append(video)
    for image in sorted(file for folder in {folder for folder, _ in owners} for file in folder.glob("*")):
        if image.suffix.lower() not in FRAME_SUFFIXES or image in found:
            continue
        match = re.fullmatch(rf"(.*?)(?:\.(reference)|\.keyframe\.({FRAME}))?", path_key(image.stem), re.DOTALL)
        assert match
        for video in owners.get((image.parent, match[1]), ()):
            if match[2]:
                found[video].references.append(image)
            elif match[3]:
                found[video].keyframes.append((frame(match[3]), image))
            elif not (video.is_file() and video.suffix.lower() in FRAME_SUFFIXES) and not is_animated(image):
                found[video].namesakes.append(image)
    return found


def pictures_in_row(video: Path, row: Row) -> Pictures:
    """Read the `reference` and `keyframes` cells, whose paths start from their table's folder."""
    found = Pictures()
    if cell := row.get("reference"):
        found.references.append(cell.table.parent / Path(cell.text.replace("\\", "/")).expanduser())
    if cell := row.get("keyframes"):
        for part in re.split(rf"\s*[;,|\n]\s*(?={FRAME}\s*:|$)", cell.text.replace("\\", "/")):
            try:
                keyframes = [keyframe(part)] if part else []
            except ArgumentTypeError as error:
                raise UserError(f"{cell.table}, in the keyframes of {video.name}: {error}") from error
            found.keyframes += [(number, cell.table.parent / image) for number, image in keyframes]
    return found
