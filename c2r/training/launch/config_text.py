"""Keep `${…}` as text everywhere but in the YAML files that users write.

jsonargparse resolves interpolations again in each nested parser, so OmegaConf's own escape does not last. While a
command line is parsed, a private-use character stands for each `$` that is meant as text.
"""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jsonargparse import Namespace
from omegaconf import OmegaConf

from c2r.errors import hide_secrets

_DOLLAR = "\ue024"

OmegaConf.register_resolver("dollar", lambda: _DOLLAR)


def protect(arguments: Sequence[str]) -> Iterator[str]:
    """Hide a command line from interpolation. A config file's name is opened during parsing, so it stays."""
    rest = iter(arguments)
    for argument in rest:
        option, equals, value = argument.partition("=")
        if option.startswith("--model.") and option.endswith(".negative_prompt"):
            # Quoted, since jsonargparse would read `style: cartoon` or `[blurry]` as YAML.
            prompt = {"negative_prompt": value if equals else next(rest, None)}
            argument = f"{option.removesuffix('.negative_prompt')}={json.dumps(prompt, ensure_ascii=False)}"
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
