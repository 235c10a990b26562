"""The built-in looks by name, and the looks that a recipe defines under `styles`."""

import dataclasses
import inspect
import pkgutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

from jsonargparse import ArgumentError, ArgumentParser

from c2r.errors import UserError, faulty_setting, one_line
from c2r.media.frames import Frame
from c2r.prepare.editors import filters
from c2r.prepare.editors.facets import FacetedLook
from c2r.prepare.engine.stamps import content_hash
from c2r.prepare.looks.viewport import ViewportLook

type Look = Callable[..., Frame]
"""Maps a frame to its coarse twin. If it has a parameter `disparity`, it is also given the frame's inverse depth."""

VIEWPORT_LOOKS = {
    "clay": ViewportLook(),
    "clay-outlined": ViewportLook(detail=0.025, grey=0.95, background=0.85, outline=0.004),
    "wireframe": ViewportLook(detail=0.025, outline=0.002, wire_spacing=0.2),
    "object-colours": ViewportLook(detail=0.025, saturation=0.55),
}
FACETED_LOOKS = {
    "faceted-coarse": FacetedLook(num_vertices=900, saturation=0.8),
    "faceted-coarser": FacetedLook(num_vertices=250, saturation=0.35),
}
LOOKS: dict[str, Any] = {**VIEWPORT_LOOKS, **FACETED_LOOKS, **filters.LOOKS}
DEFAULT_LOOKS = (*VIEWPORT_LOOKS, "faceted-coarse", "outlined-coarse")


def needs_depth(look: Look) -> bool:
    """Tell whether a look takes `disparity`."""
    return "disparity" in inspect.signature(look).parameters


def code_of(look: Look) -> str | None:
    """Hash the module of a user's look, so that pairs drawn before and after an edit to it are never mixed."""
    module = inspect.getmodule(look.func if isinstance(look, partial) else type(look))
    if module is None or module.__name__.startswith("c2r.") or not getattr(module, "__file__", None):
        return None
    return content_hash(Path(str(module.__file__)))


def build_look(name: str, style: dict[str, Any]) -> Look:
    """Build one entry of `styles`. Its `look`, by default its own name, is a built-in look or `module.name`."""
    parameters = dict(style)
    target: Any
    base = str(parameters.pop("look", name))
    if base in LOOKS:
        target, parameters = type(LOOKS[base]), dataclasses.asdict(LOOKS[base]) | parameters
    elif "." in base:
        target = _imported(base)
    else:
        raise UserError(f"`styles.{name}.look` is {base}; give one of {', '.join(LOOKS)}, or your own as module.name.")
    parser = ArgumentParser(exit_on_error=False)
    try:
        if isinstance(target, type):
            parser.add_class_arguments(target, fail_untyped=False)
            return cast(Look, target(**parser.instantiate(parser.parse_object(parameters))))
        parser.add_function_arguments(target, skip={1, "disparity"}, fail_untyped=False)
        return partial(target, **parser.instantiate(parser.parse_object(parameters)))
    except ArgumentError as error:
        raise UserError(f"`styles.{name}`: {faulty_setting(error)}") from error


def _imported(path: str) -> Any:
    """Import a function or class from an installed package, or from a file in the current folder."""
    sys.path.append(folder := str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        fix = "install its package, or run c2r in the folder that has its file"
        raise UserError(f"Cannot import the look {path}; {fix}. ({one_line(error)})") from error
    finally:
        sys.path.remove(folder)
    if not callable(found):
        raise UserError(f"{path} is not a look; name a function or a class, as module.name.")
    return found
