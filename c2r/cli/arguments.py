"""From the text of command-line arguments to what they mean."""

import re
from argparse import ArgumentTypeError
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

import yaml

from c2r.errors import UserError, one_line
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
        flag = "--config=" if argument.startswith("--config=") else ""
        name = argument.removeprefix(flag)
        if (flag or before in ("--config", "-c")) and name.lower().endswith((".yaml", ".yml")):
            found[number] = f"{flag}{_config(Path(name))}"
    return found


def _config(path: Path) -> Path:
    if not path.exists():
        ours = [file.relative_to(shipped(".")) for folder in SHIPPED for file in shipped(folder).rglob("*.yaml")]
        if path in ours:
            return shipped(str(path))
        [nearest] = get_close_matches(str(path), list(map(str, ours)), n=1, cutoff=0)
        raise UserError(f"{path} does not exist; give a file of yours or of c2r's, such as {nearest}.")
    try:
        if path.is_file():  # a pipe can be read only once
            yaml.compose(path.read_text("utf-8"), yaml.SafeLoader)
    except (yaml.YAMLError, UnicodeDecodeError) as error:  # Lightning would not say which file
        raise UserError(f"{path} is not YAML in UTF-8; fix it. ({one_line(error, 200)})") from error
    return path
