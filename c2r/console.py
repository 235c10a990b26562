"""Messages and progress bars, on standard error."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track

T = TypeVar("T")


def say(message: str) -> None:
    """Print one line for the person running the command."""
    print(message, file=sys.stderr, flush=True)


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Iterate under a progress bar, which is drawn only on a terminal."""
    console = Console(stderr=True)
    yield from track(
        items, escape(description), total, console=console, transient=True, disable=not console.is_terminal
    )
