"""The `c2r` and `lightning` commands. Nothing heavy is imported until a command runs."""

import argparse
import gc
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from c2r.cli import data, evaluate, exports, mini, train, ui
from c2r.cli.arguments import with_shipped_configs
from c2r.cli.generate import commands as generate
from c2r.cli.quiet import quiet_libraries
from c2r.errors import UserError, one_line

TRAINER_COMMANDS = {
    "fit": "train a decoder, bridge, prior or adapter from --config",
    "validate": "score a checkpoint on the validation scenes",
    "test": "score a checkpoint on the test scenes",
    "predict": "write a checkpoint's images or videos for the test scenes",
    "plan": "count a config's parameters, and estimate its memory and GPU-hours, offline",
    "check": "download a config's weights and train three steps, before a long run",
}


class _CommandParser(argparse.ArgumentParser):
    """Takes positional arguments, such as `KEY=VALUE`, before, between and after the options."""

    intermixes = True

    def add_subparsers(self, **options: Any) -> Any:
        self.intermixes = False  # argparse cannot intermix arguments in a parser that has subcommands
        return super().add_subparsers(**options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if not self.intermixes:
            return super().parse_known_args(args, namespace)
        self.intermixes = False  # Python 3.12 calls this method again
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self.intermixes = True


def build_parser() -> argparse.ArgumentParser:
    """Declare every command. The trainer's options are LightningCLI's, which parses them itself."""
    parser = _CommandParser(prog="c2r", description="Coarse video in, photoreal video out.")
    parser.add_argument("--version", action="version", version=version("c2r"))
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (mini, generate, ui, train, data, exports, evaluate):
        module.add_commands(subparsers)
    for name, description in TRAINER_COMMANDS.items():
        subparsers.add_parser(name, help=description)
    return parser


def _dispatch(arguments: Sequence[str]) -> None:
    match arguments:
        case ["plan", *options]:
            from c2r.planning.report import report

            report(options)
        case ["check", *options]:
            from c2r.training.launch.check import check

            check(options)
        case [command, *_] if command in TRAINER_COMMANDS:
            from c2r.training.launch.launcher import launch

            launch(arguments)
        case _:
            args = build_parser().parse_args(arguments)
            args.run(args)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if arguments is None:
        # Garbage collection among torch's millions of objects would add a second to the start.
        gc.set_threshold(*gc.get_threshold()[:2], 1000)
    try:
        arguments = with_shipped_configs(sys.argv[1:] if arguments is None else arguments)
        with quiet_libraries():
            _dispatch(arguments)
    except (UserError, OSError) as error:
        # An error from a DataLoader worker arrives with that process's traceback in front.
        message = str(error).rpartition("UserError: ")[2]
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}; check that path."
        print(f"c2r: {one_line(message, 600)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("c2r: interrupted", file=sys.stderr)
        return 130
    return 0
