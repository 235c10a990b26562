"""Messages and progress bars, on standard error."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import lru_cache

from rich.console import Console
from rich.markup import escape
from rich.progress import track

SECONDS_BETWEEN_LINES = 30


def _print(message: str) -> None:
    print(message + "\n", end="", file=sys.stderr, flush=True)  # in one write, since threads and ranks share the stream


_print_once = lru_cache(maxsize=64)(_print)
_listeners = ContextVar[tuple[Callable[[str], object], Callable[[str], object]]](
    "listeners", default=(_print, _print_once)
)
"""Who gets the messages of `say`, and of `say_once`."""


def say(message: str) -> None:
    """Print one line for the person running the command."""
    _listeners.get()[0](message)


def say_once(message: str) -> None:
    """Do not repeat a remark on a file that is opened several times."""
    _listeners.get()[1](message)


@contextmanager
def listening(listener: Callable[[str], object]) -> Iterator[None]:
    """Give this thread's messages to `listener` in place of standard error. `say_once` starts afresh for it."""
    token = _listeners.set((listener, lru_cache(maxsize=64)(listener)))
    try:
        yield
    finally:
        _listeners.reset(token)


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
