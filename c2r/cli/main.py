"""The `c2r` and `lightning` commands. Nothing heavy is imported until a command runs."""

import argparse
import gc
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from c2r.cli import commands
from c2r.cli.arguments import with_shipped_configs
from c2r.cli.evaluations import add_evaluations
from c2r.cli.experiments import add_experiments, add_export
from c2r.cli.generation import add_generation
from c2r.cli.quiet import quiet_libraries
from c2r.errors import UserError, one_line

TRAINER_COMMANDS = {
    "fit": "train a decoder, bridge, prior or adapter from --config",
    "validate": "score a checkpoint on the validation scenes",
    "test": "score a checkpoint on the test scenes",
    "predict": "write a checkpoint's pictures or videos for the test scenes",
    "plan": "count a config's parameters, and estimate its memory and GPU-hours, offline",
    "check": "fetch a config's weights and prove them in three steps before a long run",
}


class _CommandParser(argparse.ArgumentParser):
    """Takes positional arguments, such as `KEY=VALUE`, before, between and after the options."""

    intermixes = True

    def add_subparsers(self, **options: Any) -> Any:
        self.intermixes = False  # argparse can do that only in the last parser of a command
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
    """Describe every command. The trainer's options are LightningCLI's, which parses them itself."""
    parser = _CommandParser(prog="c2r", description="Coarse video in, photoreal video out.")
    parser.add_argument("--version", action="version", version=version("c2r"))
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = subparsers.add_parser("demo", help="run the whole method at mini scale and write a report")
    demo.add_argument("--quick", action="store_true", help="a quarter of the training, for a rough result")
    demo.add_argument(
        "--footage", type=Path, metavar="DIR", help="your own videos, one scene each; default: a 3D world"
    )
    demo.add_argument("--output", type=Path, metavar="DIR", default=Path("runs/demo"), help="default: %(default)s")
    demo.set_defaults(run=commands.demo)

    configs = subparsers.add_parser("configs", help="copy out configs/ and data_recipes/, to read or edit")
    configs.add_argument("--output", type=Path, metavar="DIR", default=Path(), help="default: here")
    configs.set_defaults(run=commands.configs)

    prepare = subparsers.add_parser("prepare", help="turn footage into shards")
    prepare.add_argument("--config", type=Path, action="append", required=True, help="a recipe; repeat to stack")
    prepare.add_argument("--input", metavar="PATH", help="overrides the recipe's")
    prepare.add_argument("--output", metavar="DIR", help="overrides the recipe's")
    prepare.add_argument("--part", default="1/1", metavar="I/N", help="do this share, beside N - 1 other machines")
    prepare.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="other overrides, such as num_frames=33")
    prepare.set_defaults(run=commands.prepare)

    inspect = subparsers.add_parser("inspect", help="count, verify and picture a set of shards")
    inspect.add_argument("shards", metavar="SHARDS", help="a folder or URL")
    inspect.add_argument("--sheet", type=Path, metavar="FILE", help="a new .png; default: under runs/inspect/")
    inspect.add_argument("--quick", action="store_true", help="leave out the checksums, which read every byte")
    inspect.set_defaults(run=commands.inspect)

    for name, description in TRAINER_COMMANDS.items():
        subparsers.add_parser(name, help=description)

    combine = subparsers.add_parser("combine", help="join two exports of one expert each into a model")
    combine.add_argument("exports", type=Path, nargs=2, metavar="DIR", help="trained with `model.expert`")
    combine.add_argument("--output", type=Path, required=True, metavar="DIR")
    combine.set_defaults(run=commands.combine)

    imported = subparsers.add_parser("import-c2r", help="turn the first C2R's released weights into a model")
    imported.add_argument("source", type=Path, metavar="DIR", help="holds its two .safetensors files")
    imported.add_argument("--output", type=Path, required=True, metavar="DIR")
    imported.add_argument("--base", default="Wan-AI/Wan2.1-T2V-14B-Diffusers", help="default: %(default)s")
    imported.add_argument("--encoder", default="facebook/dinov3-vitb16-pretrain-lvd1689m", help="default: %(default)s")
    imported.set_defaults(run=commands.import_c2r)

    for add in (add_generation, add_evaluations, add_experiments, add_export):
        add(subparsers)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if arguments is None:
        # Collecting among torch's millions of objects would add a second to the start.
        gc.set_threshold(*gc.get_threshold()[:2], 1000)
    try:
        arguments = with_shipped_configs(sys.argv[1:] if arguments is None else arguments)
        with quiet_libraries():
            if arguments and arguments[0] in TRAINER_COMMANDS:
                getattr(commands, arguments[0], commands.train)(arguments)
            else:
                options = build_parser().parse_args(arguments)
                options.run(options)
    except (UserError, OSError) as error:
        # An error from a loader's worker arrives with that process's traceback in front.
        message = str(error).rpartition("UserError: ")[2]
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}; check that path."
        print(f"c2r: {one_line(message, 600)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("c2r: interrupted", file=sys.stderr)
        return 130
    return 0
