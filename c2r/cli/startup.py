"""Start and end a process quickly. For a small model, imports and the interpreter's teardown are most of a command."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn


def import_model_libraries() -> None:
    """Import transformers and diffusers without the optional packages that they would load for nothing.

    Each package can still be imported, and used, afterwards.
    """
    for name in ("scipy.integrate", "scipy.stats"):  # diffusers imports them for schedules that Wan does not ship with
        sys.modules.setdefault(name, _Deferred(name))
    gc.disable()  # imports make a million objects and almost no garbage
    try:
        import torch

        unused = [] if torch.cuda.is_available() else ["torchao"]  # FP8 arithmetic needs CUDA
        with _hidden(*unused, "scipy"):  # for the losses of object detectors
            import_module("transformers.modeling_utils")
        with _hidden(*unused, "kornia"):  # for frequency-decoupled guidance
            import_module("diffusers")
    finally:
        gc.enable()


@contextmanager
def _hidden(*packages: str) -> Iterator[None]:
    """Within this block, a library that looks for these optional packages does not find them, and remembers that."""
    hidden = [name for name in packages if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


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
