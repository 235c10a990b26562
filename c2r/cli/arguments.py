"""Helpers that declare commands and parse their arguments."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from c2r.errors import UserError, one_line
from c2r.files import SHIPPED, shipped

FRAME = r"(?i:first|last|\d+)"


def add_command(subparsers: Any, name: str, run: Callable[[Namespace], None], help: str) -> ArgumentParser:
    """Add a subcommand that calls `run` with its parsed arguments."""
    command = subparsers.add_parser(name, help=help)
    command.set_defaults(run=run)
    return command


def choice(*names: str) -> dict[str, Any]:
    """Return the `add_argument` keywords that accept one of `names`, in any letter case."""
    return {"choices": names, "type": str.lower}


def positive(text: str) -> int:
    """Parse a count."""
    if not text.strip().isdecimal() or not int(text):
        raise ArgumentTypeError(f"'{text}' is not a count; give 1 or more")
    return int(text)


def size(text: str) -> tuple[int, int]:
    """Parse a width and a height, or one side of a square."""
    if not (match := re.fullmatch(r"\s*([1-9]\d*)\s*(?:[xX×,]\s*([1-9]\d*)\s*)?", text)):
        raise ArgumentTypeError(f"'{text}' is not a size; write it as 256x256")
    return int(match[1]), int(match[2] or match[1])


def named(text: str) -> tuple[str, Path]:
    """Parse `NAME=PATH`. A path alone is named by its last part."""
    name, _, path = text.partition("=") if "=" in text else (Path(text).resolve().stem, "", text)
    if not re.fullmatch(r"\w[\w .+#-]*", name) or not path:
        raise ArgumentTypeError(f"'{text}' is not NAME=PATH, with a name of letters, digits, spaces and . + # -")
    return name, Path(path).expanduser()


def frame(text: str) -> int:
    """Parse a match of `FRAME`. The last frame is -1."""
    return int(text) if text.isdecimal() else {"first": 0, "last": -1}[text.lower()]


def keyframe(text: str) -> tuple[int, Path]:
    """Parse `FRAME:IMAGE`."""
    if not (match := re.fullmatch(rf"\s*({FRAME})\s*:\s*(.+)", text)):
        raise ArgumentTypeError(f"'{text}' is not FRAME:IMAGE; write it as 12:still.png, first:… or last:…")
    return frame(match[1]), Path(match[2]).expanduser()


def with_shipped_configs(arguments: Sequence[str]) -> list[str]:
    """Let `--config configs/…` name the package's own file, where the working directory has none of that name."""
    resolved = list(arguments)
    for number, (before, argument) in enumerate(zip(["", *arguments], arguments, strict=False)):
        flag = "--config=" if argument.startswith("--config=") else ""
        name = argument.removeprefix(flag)
        if (flag or before in ("--config", "-c")) and name.lower().endswith((".yaml", ".yml")):
            resolved[number] = f"{flag}{_resolve_config(Path(name))}"
    return resolved


def _resolve_config(path: Path) -> Path:
    if not path.exists():
        bundled = [file.relative_to(shipped(".")) for folder in SHIPPED for file in shipped(folder).rglob("*.yaml")]
        if path in bundled:
            return shipped(str(path))
        [nearest] = get_close_matches(str(path), list(map(str, bundled)), n=1, cutoff=0)
        raise UserError(f"{path} does not exist; give a file of yours or of c2r's, such as {nearest}.")
    try:
        if path.is_file():  # a pipe can be read only once
            yaml.compose(path.read_text("utf-8"), yaml.SafeLoader)
    except (yaml.YAMLError, UnicodeDecodeError) as error:  # Lightning would not say which file
        raise UserError(f"{path} is not YAML in UTF-8; fix it. ({one_line(error, 200)})") from error
    return path
