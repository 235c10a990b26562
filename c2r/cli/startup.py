"""Start and end a process quickly. For a small model, imports and the interpreter's teardown are most of a command."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn


@cache
def import_model_libraries() -> None:
    """Import transformers and diffusers without the optional packages that they would load for nothing.

    Each package can still be imported, and used, afterwards.
    """
    for name in ("scipy.integrate", "scipy.stats"):  # diffusers imports them for schedules that Wan does not ship with
        sys.modules.setdefault(name, _Deferred(name))
    gc.disable()  # imports make a million objects and almost no garbage
    try:
        with _hidden("scipy"):  # for the losses of object detectors
            import_module("transformers.modeling_utils")
        with _hidden("kornia"):  # for frequency-decoupled guidance
            import_module("diffusers")
        import_module("c2r.priors.wan.source")
    finally:
        gc.freeze()  # so that no later collection scans them either
        atexit.register(gc.unfreeze)  # or triton would report its frozen objects as leaks
        gc.enable()


@contextmanager
def _hidden(package: str) -> Iterator[None]:
    """Within this block, a library that looks for this optional package does not find it, and remembers that."""
    is_hidden = sys.modules.setdefault(package, None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if is_hidden:
            del sys.modules[package]


class _Deferred(ModuleType):
    """Stands in for a module until one of its members is used. `LazyLoader` would load it on any `import`."""

    def __getattr__(self, member: str) -> Any:
        if member == "__file__":  # `inspect` asks every module for it
            raise AttributeError(member)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), member)


def run() -> NoReturn:
    """Run the command line. `generate` then exits without freeing torch's objects, which takes a second."""
    from c2r.cli.main import main

    statuses: list[int] = []
    if sys.argv[1:2] == ["generate"]:  # other commands run users' classes, which may count on the teardown
        atexit.register(_exit_at_once, statuses)  # registered first, so it runs after the libraries' handlers
    statuses.append(main())
    sys.exit(statuses[0])


def _exit_at_once(statuses: list[int]) -> None:
    """After an exception there is no status, and Python ends as it always does. So it does if a flush fails."""
    with suppress(OSError):
        for status in statuses:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)
