"""Folders of numbered frames."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from c2r.console import say_once
from c2r.errors import UserError
from c2r.media.decoding.images import ANIMATION_SUFFIXES, IMAGE_SUFFIXES, is_animated

FRAME_SUFFIXES = IMAGE_SUFFIXES | {".dpx", ".exr"}


@dataclass(frozen=True)
class FrameFolder:
    """The file that each frame shows, and their rate."""

    path: Path
    files: tuple[Path, ...]
    fps: Fraction

    def __str__(self) -> str:
        return str(self.path)


def frame_number(path: Path) -> tuple[str, int] | None:
    """Split a numbered image's name into its sequence, such as `beauty_#.png`, and its last number."""
    match = re.fullmatch(r"(.*?)(\d+)(\D*)", path.stem, re.DOTALL)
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


def open_folder(folder: Path, fps: float | Fraction) -> FrameFolder:
    """Put the frames in order. Where one is missing or empty, the one before stays, so that the timing is kept."""
    found = _sequences(folder)
    found = {pattern: files for pattern, files in found.items() if len(files) > 1} or found
    if not found and (videos := animations(folder.iterdir())):
        raise UserError(f"{folder} holds animations, such as {videos[0].name}, and no frames; give one of them.")
    if not found:
        raise UserError(f"{folder} has no video and no numbered frames; name frames as in 0001.png.")
    if len(found) > 1:
        raise UserError(f"{folder} has several sequences ({', '.join([*found][:3])}); give each a folder of its own.")
    [numbered] = found.values()
    files = {number: path for number, path in sorted(numbered.items()) if path.stat().st_size}
    if not files:
        raise UserError(f"{folder} has only empty frames; render it again.")
    step = math.gcd(*(after - before for before, after in itertools.pairwise(sorted(numbered)))) or 1
    numbers = range(min(files), max(numbered) + 1, step)
    if max(numbered) - min(files) >= 2 * step * len(numbered):  # such as the times of a simulator's captures
        say_once(f"{folder}: the frames' numbers are far apart, so they are taken only as an order.")
        return FrameFolder(folder, tuple(files.values()), Fraction(fps))
    if missing := [number for number in numbers if number not in files]:
        say_once(f"{folder} lacks {len(missing)} frames, such as number {missing[0]}; the frame before each is held.")
    frames: list[Path] = []
    for number in numbers:
        frames.append(files.get(number) or frames[-1])
    return FrameFolder(folder, tuple(frames), Fraction(fps))
