"""Numbered frames: a folder of them, or the files of a pattern such as `shot.####.exr`."""

import itertools
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from c2r.console import say_once
from c2r.errors import UserError
from c2r.media.decoding.images import ANIMATION_SUFFIXES, IMAGE_SUFFIXES, is_animated

FRAME_SUFFIXES = IMAGE_SUFFIXES | {".dpx", ".exr"}

_PATTERN = re.compile(r"(.*[^#]|)(#+|%0\dd|%d(?![a-z]))([^#]*)", re.DOTALL)
_LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)", re.DOTALL)
_WITH_LAYER = re.compile(r"(.*\.exr):(.+)", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class FrameFolder:
    """The file that each frame shows, their rate and their numbers, and the layer to read of an EXR."""

    path: Path
    files: tuple[Path, ...]
    fps: Fraction
    numbers: range
    layer: str | None = None

    def __str__(self) -> str:
        return str(self.path)


def is_pattern(path: Path) -> bool:
    """Tell whether a name holds the place of a frame's number. A file that is really so named is a file."""
    return path.suffix.lower() in FRAME_SUFFIXES and bool(_PATTERN.fullmatch(path.stem)) and not path.exists()


class Pattern:
    """The frames `shot.####.exr` or `shot.%04d.exr`, and the files that c2r writes beside them."""

    def __init__(self, path: Path) -> None:
        match = _PATTERN.fullmatch(path.stem)
        assert match
        self.path, self.before, self.after = path, match[1], match[3]
        self.width = match[2].count("#") or int(match[2][1:-1] or 1)
        kind = "" if not self.before + self.after and path.suffix == ".png" else path.suffix.lower()
        self.record = self._beside("generated", f"{kind}.json")
        self.sounds = self._beside("sound", f"{kind}.m4a"), self._beside("sound", f"{kind}.mov")
        """The file for one track, and that for all of an input's."""

    @classmethod
    def of_frame(cls, path: Path) -> "Pattern":
        """Return the pattern that a numbered frame belongs to."""
        match = _LAST_NUMBER.fullmatch(path.stem)
        assert match
        return cls(path.with_stem(match[1] + "#" * len(match[2]) + match[3]))

    def _beside(self, middle: str, suffix: str) -> Path:
        return self.path.with_name(self.before + middle + self.after + suffix)

    def file(self, number: int) -> Path:
        """Name one frame."""
        return self._beside(f"{number:0{self.width}d}", self.path.suffix)

    def files(self) -> dict[int, Path]:
        """Find the frames that exist, by their numbers."""
        name = re.compile(f"{re.escape(self.before)}([0-9]+){re.escape(self.after)}(?i:{re.escape(self.path.suffix)})")
        matches = ((name.fullmatch(path.name), path) for path in sorted(self.path.parent.glob("*")))
        return {int(match[1]): path for match, path in matches if match and path.stem == self.file(int(match[1])).stem}

    def read_record(self) -> dict[str, Any]:
        """Return what was recorded beside the frames, if anything."""
        try:
            record = json.loads(self.record.read_bytes())
        except (OSError, ValueError):
            return {}
        return record if isinstance(record, dict) else {}


def split_layer(path: Path, layer: str | None = None) -> tuple[Path, str | None]:
    """Split `shot.####.exr:Hero` into a path and a layer, which wins over `layer`."""
    match = _WITH_LAYER.fullmatch(path.name)
    return (path.with_name(match[1]), match[2]) if match and not path.exists() else (path, layer)


def is_sequence(path: Path) -> bool:
    """Tell whether an input is a folder or a pattern."""
    return path.is_dir() or is_pattern(split_layer(path)[0])


def source_exists(path: Path) -> bool:
    """Like `Path.exists`, for an input that may be a pattern or name a layer."""
    path = split_layer(path)[0]
    return bool(Pattern(path).files()) if is_pattern(path) else path.exists()


def frame_number(path: Path) -> tuple[str, int] | None:
    """Split a numbered image's name into its sequence, such as `beauty_#.png`, and its last number."""
    match = _LAST_NUMBER.fullmatch(path.stem)
    if not match or path.suffix.lower() not in FRAME_SUFFIXES or path.name.startswith("."):
        return None
    return f"{match[1]}#{match[3]}{path.suffix}".lower(), int(match[2])


def animations(paths: Iterable[Path]) -> list[Path]:
    """Pick out the animated images, which are videos however they are numbered.

    Where the first and last files of a long sequence are stills, those between are not opened.
    """
    groups = defaultdict(list)
    for path in sorted(path for path in paths if path.suffix.lower() in ANIMATION_SUFFIXES):
        groups[path.parent, (frame_number(path) or [path.name])[0]].append(path)
    suspects = (
        files for files in groups.values() if len(files) <= 16 or is_animated(files[0]) or is_animated(files[-1])
    )
    return [path for files in suspects for path in files if is_animated(path)]


def _sequences(folder: Path) -> dict[str, dict[int, Path]]:
    found: dict[str, dict[int, Path]] = defaultdict(dict)
    paths = set(folder.iterdir())
    for path in sorted(paths.difference(animations(paths))):
        if (place := frame_number(path)) and (twin := found[place[0]].setdefault(place[1], path)) != path:
            raise UserError(f"{twin} and {path.name} are both frame {place[1]}; keep one.")
    return found


def _only_sequence(folder: Path) -> dict[int, Path]:
    found = _sequences(folder)
    found = {pattern: files for pattern, files in found.items() if len(files) > 1} or found
    if not found and (videos := animations(folder.iterdir())):
        raise UserError(f"{folder} holds animations, such as {videos[0].name}, and no frames; give one of them.")
    if not found:
        raise UserError(f"{folder} has no video and no numbered frames; name frames as in 0001.png.")
    if len(found) > 1:
        names = ", ".join(Pattern.of_frame(min(files.values())).path.name for files in [*found.values()][:3])
        raise UserError(f"{folder} has several sequences ({names}); name one by its pattern.")
    return next(iter(found.values()))


def open_folder(folder: Path, fps: float | Fraction) -> FrameFolder:
    """Put the frames of a folder or a pattern in order.

    Where one is missing or empty, the one before stays, so that the timing is kept.
    """
    numbered = Pattern(folder).files() if is_pattern(folder) else _only_sequence(folder)
    if not numbered:
        raise UserError(f"{folder} names no frames; check the folder, and that it has as many digits as they have.")
    files = {number: path for number, path in sorted(numbered.items()) if path.stat().st_size}
    if not files:
        raise UserError(f"{folder} has only empty frames; render it again.")
    step = math.gcd(*(after - before for before, after in itertools.pairwise(sorted(numbered)))) or 1
    numbers = range(min(files), max(numbered) + 1, step)
    if max(numbered) - min(files) >= 2 * step * len(numbered):  # such as the times of a simulator's captures
        say_once(f"{folder}: the frames' numbers are far apart, so they are taken only as an order.")
        return FrameFolder(folder, tuple(files.values()), Fraction(fps), range(len(files)))
    if missing := [number for number in numbers if number not in files]:
        say_once(f"{folder} lacks {len(missing)} frames, such as number {missing[0]}; the frame before each is held.")
    frames: list[Path] = []
    for number in numbers:
        frames.append(files.get(number) or frames[-1])
    return FrameFolder(folder, tuple(frames), Fraction(fps), numbers)
