"""Read and run a data recipe: stacked YAML files, and settings that override them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentError, ArgumentParser
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from c2r.errors import UserError, faulty_setting, one_line
from c2r.plugins import load_plugin, plugin_names


def load_recipe(configs: Sequence[Path], overrides: dict[str, Any]) -> Any:
    """Build the recipe that these files describe. Later files win, and `overrides` win over all."""
    where = " + ".join(map(str, configs))
    try:
        layers = [OmegaConf.load(path) for path in configs]
        if not all(isinstance(layer, DictConfig) for layer in layers):
            raise UserError(f"{where} is not a recipe; write it as `key: value` lines.")
        settings: Any = OmegaConf.to_container(OmegaConf.merge(*layers), resolve=True)
        for key, value in overrides.items():  # not through OmegaConf, which would read `${…}` in a path or prompt
            *parents, last = key.split(".")
            place = settings
            for parent in parents:
                place[parent] = place = place[parent] if isinstance(place.get(parent), dict) else {}
            place[last] = value
        name = str(settings.pop("recipe", "unset")).strip().lower()
        if name not in (names := plugin_names("recipes")):
            raise UserError(f"{where} must set `recipe` to one of {', '.join(names)}; it is {name}.")
        if isinstance(settings.get("layout"), str):
            settings["layout"] = settings["layout"].lower()  # DL3DV and SEKAI spell themselves in capitals
        if name not in ("cache", "merge-pairs") and "://" in str(settings.get("input")):  # it may hold a password
            raise UserError("`input` is a URL, but footage is read from disk; download it, and give its folder.")
        if "://" in str(settings.get("output")):
            raise UserError("`output` is a URL, but shards are written to disk; give a folder, and upload it after.")
        parser = ArgumentParser(exit_on_error=False)
        recipe = load_plugin("recipes", name)
        parser.add_class_arguments(recipe)
        return recipe(**vars(parser.instantiate(parser.parse_object(settings))))
    except ArgumentError as error:
        raise UserError(f"{where}: {faulty_setting(error)}") from error
    except (OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError) as error:
        raise UserError(f"{where}: {one_line(error)}") from error


def parse_settings(settings: Sequence[str]) -> dict[str, str]:
    """Split `KEY=VALUE` arguments. `load_recipe` gives each value the type of its key."""
    if bad := [setting for setting in settings if "=" not in setting]:
        raise UserError(f"'{bad[0]}' is not a setting; write KEY=VALUE.")
    return dict(setting.split("=", 1) for setting in settings)


def parse_part(text: str) -> tuple[int, int]:
    """Read `I/N`. Part N is part 0, so a job array may count from either."""
    match = re.fullmatch(r"\s*(\d+)\s*/\s*([1-9]\d*)\s*", text)
    if not match or int(match[1]) > int(match[2]):
        raise UserError(f"--part is '{text}'; write I/N, as in 3/8 for the third of eight.")
    return int(match[1]) % int(match[2]), int(match[2])
