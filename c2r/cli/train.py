"""`c2r train`, which goes from footage to a model."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from c2r.cli.arguments import add_command
from c2r.errors import UserError


def add_commands(subparsers: Any) -> None:
    """Declare the command and its options."""
    add = add_command(
        subparsers, "train", _train, "train a model on a folder of videos, and write a report"
    ).add_argument
    add("footage", type=Path, metavar="FOOTAGE", help="a folder of real videos, searched at any depth")
    add("--output", type=Path, metavar="DIR", help="default: runs/ and the footage's name")
    add("--scale", metavar="NAME", help="mini, single-gpu, paper or a YAML file; default: the largest that fits")
    add("--dry-run", action="store_true", help="only print the plan; needs no GPU and no network")
    add("--renders", type=Path, metavar="DIR", help="your own coarse videos: report how near each look is to them")
    origins = "fine-tune an exported model or bridge, or both of an earlier run's folder; repeat for one of each"
    add("--from", dest="origins", action="append", default=[], metavar="MODEL", help=origins)
    add("--config", type=Path, action="append", default=[], help="settings to merge onto the scale's; repeat for more")
    add("settings", nargs="*", metavar="KEY=VALUE", help="other overrides, such as adapter.trainer.max_steps=2000")


def _train(args: Namespace) -> None:
    if not args.footage.exists():
        raise UserError(f"{args.footage} does not exist; give a folder of videos.")
    output = args.output or Path("runs", args.footage.resolve().stem)
    for folder in filter(None, (args.footage, args.renders)):
        if output.resolve().is_relative_to(folder.resolve()) or folder.resolve().is_relative_to(output.resolve()):
            raise UserError(f"{folder} and {output} lie one inside the other; choose another --output.")

    from c2r.prepare.engine.config import parse_settings
    from c2r.workflow.train import TrainCommand

    options = (args.config, parse_settings(args.settings), args.origins, args.renders, args.dry_run)
    TrainCommand(args.footage, output, args.scale, *options).run()
