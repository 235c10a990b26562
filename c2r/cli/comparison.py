"""`c2r eval methods`: run several models on one folder of renders, through `c2r generate`."""

import gc
import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import dataclass
from pathlib import Path

from c2r.cli.arguments import named
from c2r.cli.generate import commands
from c2r.cli.generate.model_options import open_model
from c2r.errors import UserError

BASELINE = "input"
"""The renders themselves, scored as a method that does nothing."""


@dataclass(frozen=True)
class Entrant:
    """A row of the table: a model, with any options of `generate` that are for it alone."""

    name: str
    model: str
    options: list[str]


def words(text: str) -> list[str]:
    """Split options as a shell would."""
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ArgumentTypeError(f"'{text}' cannot be split into options: {error}") from error


def entrant(text: str) -> Entrant:
    """Parse `[NAME=]MODEL [OPTIONS]`. A model alone is named by its last part."""
    model, dashes, options = text.partition(" --")
    name, path = named(model if "=" in model else f"{Path(model).resolve().name}={model}")
    return Entrant(name, path.as_posix(), words(dashes + options))


def generate_all(args: Namespace) -> list[tuple[str, Path]]:
    """Generate the videos that are missing, and return each row's name and folder."""
    rows = [(BASELINE, args.controls), *((one.name, args.output / "videos" / one.name) for one in args.models)]
    if len({name.casefold() for name, _ in rows}) < len(rows):
        raise UserError(f"Two of --models have one name, or one is '{BASELINE}'; write each as NAME=MODEL.")
    if not args.controls.is_dir():
        raise UserError(f"{args.controls} is not a folder; give a folder of renders.")
    if args.output.resolve().is_relative_to(args.controls.resolve()):
        raise UserError(f"{args.output} lies in {args.controls}, where videos count as renders; choose another output.")
    parser = ArgumentParser(prog="c2r")
    commands.add_commands(parser.add_subparsers())
    shared = [f"--{name}={value}" for name in ("prompt", "device") if (value := getattr(args, name)) is not None]
    runs = []
    for one, (_, folder) in zip(args.models, rows[1:], strict=True):
        options = [f"--model={one.model}", f"--output={folder}", *shared, *args.options, *one.options]
        runs.append(parser.parse_args(["generate", str(args.controls.absolute()), *options]))
    for run in runs:  # so that a mistake in the last model is not found hours later
        open_model(run)
    for run in runs:
        run.run(run)
        gc.collect()  # a pipeline's hooks form cycles, which would keep it on the GPU
    return rows
