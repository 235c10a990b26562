"""`c2r configs`, `prepare`, `inspect` and `export-pairs`."""

import json
import shutil
from argparse import Namespace
from pathlib import Path
from typing import Any

from c2r.cli.arguments import add_command, choice, positive, size
from c2r.files import SHIPPED, claimed, require_vacant, require_writable, shipped, staged


def add_commands(subparsers: Any) -> None:
    """Declare the commands and their options."""
    add = add_command(subparsers, "configs", _configs, "copy out configs/ and data_recipes/, to edit").add_argument
    add("--output", type=Path, metavar="DIR", default=Path(), help="default: here")

    add = add_command(subparsers, "prepare", prepare, "turn footage into training shards").add_argument
    add("--config", type=Path, action="append", required=True, help="a data recipe; repeat to merge several")
    add("--input", metavar="PATH", help="overrides the recipe's")
    add("--output", metavar="DIR", help="overrides the recipe's")
    add("--part", default="1/1", metavar="I/N", help="do part I of N, when N machines share the work")
    add("settings", nargs="*", metavar="KEY=VALUE", help="other overrides, such as num_frames=33")

    add = add_command(subparsers, "inspect", _inspect, "print a video's record, or verify a set of shards").add_argument
    add("path", metavar="PATH", help="a generated video, folder or pattern; or a folder or URL of shards")
    add("--sheet", type=Path, metavar="FILE", help="a new .png for the contact sheet; default: under runs/inspect/")
    add("--quick", action="store_true", help="skip the checksums, which read every byte")

    export = add_command(subparsers, "export-pairs", _export_pairs, "write video pairs to train VACE or Editto on")
    add = export.add_argument
    add("--bridge", required=True, metavar="DIR", help="an exported bridge")
    add("--videos", type=Path, required=True, metavar="PATH", help="real footage, or clip shards' training split")
    add("--output", type=Path, required=True, metavar="DIR")
    add("--trainer", **choice("vace", "editto"), default="vace", help="default: %(default)s")
    add("--size", type=size, default="832x480", metavar="WxH", help="default: %(default)s")
    add("--frames", type=positive, help="default: 81 for VACE, and 73 for Editto")
    add("--look", action="append", metavar="NAME", help="repeat for several; default: any of the bridge's")
    add("--prompt", metavar="TEXT", help="Editto's instruction, or VACE's prompt for clips without a caption")
    add("--max-videos", type=positive, metavar="N", help="default: all")


def _configs(args: Namespace) -> None:
    for name in SHIPPED:
        require_vacant(args.output / name)
    for name in SHIPPED:
        with staged(args.output / name) as partial:
            shutil.copytree(shipped(name), partial)
        print(args.output / name)


def prepare(args: Namespace) -> None:
    """Run a data recipe."""
    from c2r.prepare.engine.config import load_recipe, parse_part, parse_settings

    paths = {name: path for name in ("input", "output") if (path := getattr(args, name))}
    load_recipe(args.config, parse_settings(args.settings) | paths).run(parse_part(args.part))


def _inspect(args: Namespace) -> None:
    from c2r.generation.like import record_of
    from c2r.media.outputs import read_record
    from c2r.media.sequences import is_pattern

    path = Path(args.path)
    if "://" not in args.path and (path.is_file() or is_pattern(path) or read_record(path)):
        print(json.dumps(record_of(path), indent=1, ensure_ascii=False).encode(errors="backslashreplace").decode())
        return

    from c2r.prepare.inspection import inspect

    inspect(args.path, args.sheet, not args.quick)


def _export_pairs(args: Namespace) -> None:
    require_vacant(args.output)
    require_writable(args.output)

    from c2r.evaluation.transfer import PairExport
    from c2r.exports.format import locate_export

    options = (args.trainer, args.size, args.frames, args.look, args.prompt, args.max_videos)
    with claimed(args.output):
        PairExport(locate_export(args.bridge), args.videos, args.output, *options).run()
