"""Read and run a data recipe: stacked YAML files, and settings that override them."""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml
from jsonargparse import ArgumentError, ArgumentParser
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from c2r.errors import UserError, one_line

RECIPES = {
    "clips": "c2r.prepare.footage:ClipRecipe",
    "filter-pairs": "c2r.prepare.footage:FilterPairRecipe",
    "cache": "c2r.prepare.cache:CacheRecipe",
}
"""Named, not imported, so that cutting footage does not wait for diffusers."""


def load_recipe(configs: Sequence[Path], overrides: dict[str, Any]) -> Any:
    """Build the recipe that these files describe. Later files win, and `overrides` win over all."""
    where = " + ".join(map(str, configs))
    try:
        layers = [OmegaConf.load(path) for path in configs]
        if not all(isinstance(layer, DictConfig) for layer in layers):
            raise UserError(f"{where} is not a recipe; write it as `key: value` lines.")
        merged: Any = OmegaConf.to_container(OmegaConf.merge(*layers), resolve=True)
        settings = merged | overrides
        name = str(settings.pop("recipe", None))
        if name not in RECIPES:
            raise UserError(f"{where} must set `recipe` to one of {', '.join(RECIPES)}.")
        parser = ArgumentParser(exit_on_error=False)
        recipe = resolve_name(RECIPES[name])
        parser.add_class_arguments(recipe)
        return recipe(**parser.parse_object(settings).as_dict())
    except (ArgumentError, OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError) as error:
        raise UserError(f"{where}: {one_line(error)}") from error


def parse_settings(settings: Sequence[str]) -> dict[str, str]:
    """Split `KEY=VALUE` arguments. `load_recipe` gives each value the type of its key."""
    if bad := [setting for setting in settings if "=" not in setting]:
        raise UserError(f"'{bad[0]}' is not a setting; write KEY=VALUE.")
    return dict(setting.split("=", 1) for setting in settings)
