"""Messages and progress bars, on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import lru_cache

from rich.console import Console
from rich.markup import escape
from rich.progress import track

SECONDS_BETWEEN_LINES = 30


def say(message: str) -> None:
    """Print one line for the person running the command."""
    print(message + "\n", end="", file=sys.stderr, flush=True)  # in one write, since threads and ranks share the stream


@lru_cache(maxsize=64)
def say_once(message: str) -> None:
    """Do not repeat a remark on a file that is opened several times."""
    say(message)


def progress[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Iterate under a progress bar or, in a log file, with a line now and then."""
    console = Console(stderr=True)
    if console.is_terminal:
        yield from track(items, escape(description), total, console=console, transient=True)
        return
    started = said = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - said >= SECONDS_BETWEEN_LINES:
            left = timedelta(seconds=round((now - started) / done * max(0, total - done)))
            say(f"{description}: {done}/{total}, {left} left")
            said = now
