"""What an edit needs of an output beside its pictures, and the codecs that a video can be written in."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from c2r.errors import UserError


@dataclass(frozen=True)
class Delivery:
    """How an output lines up with its shot. `OpenVideo.delivery` gives that of an input.

    Args:
        pixel_aspect: A pixel's width over its height.
        first_number: The number in the name of a sequence's first frame.
        number_step: What each further frame adds to it.
        timecode: That of the first frame.
        sound_start: The seconds of the source's sound that come before the first frame.
        all_sound: Write every track with its own channels and rate, and not only the first.
    """

    pixel_aspect: Fraction = Fraction(1)
    first_number: int = 1
    number_step: int = 1
    timecode: str | None = None
    sound_start: Fraction = Fraction(0)
    all_sound: bool = False


class Codec(NamedTuple):
    """An FFmpeg encoder with its settings."""

    encoder: str
    layout: str
    options: dict[str, str]
    suffixes: tuple[str, ...]
    bit_depth: int
    """Of the frames that it should be given."""


CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
CODECS = {
    "h264": Codec("libx264", "yuv420p", {"crf": "14"}, tuple(CONTAINERS), 8),
    "prores": Codec("prores_ks", "yuv422p10le", {"profile": "hq"}, (".mov", ".mkv"), 16),
    "prores4444": Codec("prores_ks", "yuv444p10le", {"profile": "4444", "alpha_bits": "0"}, (".mov", ".mkv"), 16),
}


def codec_for(path: Path, name: str | None) -> Codec:
    """Look up a codec, by default H.264, and check that this file can hold it."""
    if not (codec := CODECS.get(name or "h264")):
        raise UserError(f"There is no codec {name}; choose one of {', '.join(CODECS)}.")
    if (suffix := path.suffix.lower()) not in codec.suffixes:
        fix = f"end its name in one of {', '.join(codec.suffixes)}"
        if suffix in (".png", ".exr") and not name:
            fix = f"for a sequence, say where the frames' numbers go, as in {path.stem}.####{suffix}"
        raise UserError(f"{path} cannot be written{f' as {name}' if name else ''}; {fix}.")
    return codec
