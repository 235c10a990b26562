"""Types of command-line arguments."""

import re
from argparse import ArgumentTypeError
from collections.abc import Sequence
from pathlib import Path

from c2r.files import SHIPPED, shipped


def positive(text: str) -> int:
    """Read a count."""
    if not text.strip().isdecimal() or not int(text):
        raise ArgumentTypeError(f"'{text}' is not a count; give 1 or more")
    return int(text)


def size(text: str) -> tuple[int, int]:
    """Read a width and a height, or one side of a square."""
    if not (match := re.fullmatch(r"\s*([1-9]\d*)\s*(?:[xX×,]\s*([1-9]\d*)\s*)?", text)):
        raise ArgumentTypeError(f"'{text}' is not a size; write it as 256x256")
    return int(match[1]), int(match[2] or match[1])


def named(text: str) -> tuple[str, Path]:
    """Read `NAME=PATH`. A path alone is named by its last part."""
    name, _, path = text.partition("=") if "=" in text else (Path(text).resolve().stem, "", text)
    if not re.fullmatch(r"\w[\w .+#-]*", name) or not path:
        raise ArgumentTypeError(f"'{text}' is not NAME=PATH, with a name of letters, digits, spaces and . + # -")
    return name, Path(path).expanduser()


def with_shipped_configs(arguments: Sequence[str]) -> list[str]:
    """Let `--config configs/…` name the package's own file, where the working directory has none of that name."""
    found = list(arguments)
    for number, (before, argument) in enumerate(zip(["", *arguments], arguments, strict=False)):
        flag, name = ("--config=", argument.partition("=")[2]) if argument.startswith("--config=") else ("", argument)
        path = Path(name)
        is_ours = (flag or before in ("--config", "-c")) and path.parts[:1] in [(folder,) for folder in SHIPPED]
        if is_ours and not path.exists() and shipped(name).is_file():
            found[number] = f"{flag}{shipped(name)}"
    return found
