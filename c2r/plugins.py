"""Parts that are found by name among the entry points of installed packages, c2r's own included."""

from functools import cache
from importlib.metadata import entry_points
from typing import Any

from c2r.errors import UserError


def plugin_names(group: str) -> list[str]:
    """List the names in the entry-point group `c2r.GROUP`."""
    return sorted(entry_points(group=f"c2r.{group}").names)


@cache
def load_plugin(group: str, name: str) -> Any:
    """Import one. A stored file only chooses among what is installed, so it cannot run code of its own."""
    for entry_point in entry_points(group=f"c2r.{group}", name=name):
        return entry_point.load()
    raise UserError(f"'{name}' is not among the installed {group}; install the package that has it, or c2r again.")
