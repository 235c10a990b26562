"""Tell the caller of `c2r generate` how it goes: a person, or with `--progress json` a program."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

from c2r.console import listening
from c2r.errors import UserError, one_line


class Events:
    """For a person, standard output has only the paths of the outputs."""

    shows_bar = True

    def progress(self, take: int, num_takes: int, done: float) -> None:
        """Tell the share of a take that is done."""

    def output(self, path: Path, take: int | None) -> None:
        """Tell that a take is complete or, with no number, a side-by-side video."""
        print(path, flush=True)


class JsonEvents(Events):
    """One JSON object on each line."""

    shows_bar = False

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def emit(self, event: str, **fields: Any) -> None:
        """The line goes out in one write, since threads and ranks share the stream."""
        print(json.dumps({"event": event, **fields}) + "\n", end="", file=self.stream, flush=True)

    def progress(self, take: int, num_takes: int, done: float) -> None:
        self.emit("progress", take=take, takes=num_takes, done=round(done, 4))

    def output(self, path: Path, take: int | None) -> None:
        if take is None:
            self.emit("comparison", path=str(path))
        else:
            self.emit("output", take=take, path=str(path))


@contextmanager
def reporting(as_json: bool) -> Iterator[Events]:
    """Within this block, SIGTERM cancels as Ctrl-C does, so that nothing half written is left."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if as_json:
            with _json_events() as events:
                yield events
        else:
            yield Events()
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _json_events() -> Iterator[Events]:
    """Messages and errors become events, and what a library prints goes to standard error."""
    events = JsonEvents(sys.stdout)
    try:
        with redirect_stdout(sys.stderr), listening(lambda text: events.emit("message", text=text)):
            yield events
    except KeyboardInterrupt:
        events.emit("error", text="Cancelled.")
        raise
    except Exception as error:
        events.emit("error", text=describe(error))
        raise


def describe(error: Exception) -> str:
    """Put any failure, a library's too, in one line."""
    return one_line(error if isinstance(error, UserError) else f"{type(error).__name__}: {error}", 600)
