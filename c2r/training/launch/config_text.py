"""Read and write configs: migrate class paths, and keep `${…}` as text everywhere but in users' YAML files.

jsonargparse resolves interpolations again in each nested parser, so OmegaConf's own escape does not last. While a
command line is parsed, a private-use character stands for each `$` that is meant as text.
"""

import json
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from lightning.pytorch.cli import LightningArgumentParser
from omegaconf import OmegaConf

from c2r.errors import hide_secrets

_DOLLAR = "\ue024"

OmegaConf.register_resolver("dollar", lambda: _DOLLAR)


class ConfigParser(LightningArgumentParser):
    """Migrates the class paths in a stored run's config.yaml, which is needed to open its checkpoint."""

    def parse_string(self, content: str, *arguments: Any, **options: Any) -> Namespace:
        content = re.sub(r"(class_path\W+)c2r\.training\.prior\.", r"\1c2r.mini.prior.", content)
        return super().parse_string(content, *arguments, **options)


def as_arguments(settings: Mapping[str, Any]) -> list[str]:
    """Write settings with dotted names, such as `model.widths`, as a command line."""
    return [
        f"--{key}={value if isinstance(value, str | Path) else json.dumps(value, ensure_ascii=False, default=str)}"
        for key, value in settings.items()
    ]


def protect(arguments: Sequence[str]) -> Iterator[str]:
    """Hide a command line from interpolation. A config file's name is opened during parsing, so it stays."""
    rest = deque(arguments)
    while rest:
        argument = rest.popleft()
        option, equals, value = argument.partition("=")
        keys = option.replace(".init_args.", ".").split(".")
        if keys[0] in ("--model", "--data") and len(keys) > 2 and (equals or rest):
            # As JSON, since jsonargparse would read the prompt `[blurry]` as YAML, and a nested null as "None".
            is_prompt = keys[-1] == "negative_prompt"
            if is_prompt or (value if equals else rest[0]) in ("null", "Null", "NULL", "~"):
                text = value if equals else rest.popleft()
                nested: Any = text if is_prompt else None
                for key in reversed(keys[2:]):
                    nested = {key: nested}
                argument = f"{keys[0]}.{keys[1]}={json.dumps(nested, ensure_ascii=False)}"
        name = value if option.startswith("--") else argument
        is_config = name.lower().endswith((".yaml", ".yml", ".json")) and Path(name).is_file()
        yield argument if is_config else argument.replace("${", _DOLLAR + "{")


def restore(value: Any) -> Any:
    """Undo `protect` throughout a parsed config."""
    match value:
        case Namespace():
            return Namespace(**restore(vars(value)))
        case dict():
            return {restore(key): restore(item) for key, item in value.items()}
        case list() | tuple():
            return type(value)(map(restore, value))
        case str() | Path() if _DOLLAR in str(value):
            return type(value)(str(value).replace(_DOLLAR, "$"))
    return value


def storable(config: str) -> str:
    """Rewrite a resolved config's YAML so that it holds no password, and reads back with the same text."""
    config = re.sub(r"(?m)^( *api_key): .+", r"\1: null", config)  # a logger's, which then reads the environment
    return re.sub(r"(\\*)\$\{", r"\1\1${dollar:}{", hide_secrets(restore(config)))
