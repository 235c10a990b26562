"""`c2r eval`."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from c2r.cli.arguments import named, positive, size
from c2r.errors import UserError
from c2r.files import claimed, require_vacant, require_writable

VIDEOS = "a folder of real videos, one video, or clip shards, whose test split is taken"
_NAMED: dict[str, Any] = {"type": named, "nargs": "+", "action": "extend"}


def add_evaluations(subparsers: Any) -> None:
    """Describe `c2r eval`."""
    evaluate = subparsers.add_parser("eval", help="score bridges and generated videos")
    kinds = evaluate.add_subparsers(required=True, metavar="WHAT")
    flicker = kinds.add_parser("flicker", help="how steady pseudo-coarse videos are: the paper's Table 1")
    flicker.add_argument("--bridge", nargs="+", action="extend", required=True, metavar="DIR", help="exported bridges")
    flicker.add_argument("--look", metavar="NAME", help="default: the first bridge's first")
    flicker.add_argument("--pairs", metavar="SHARDS", help="held-out pairs for fidelity; a built-in look needs none")
    flicker.add_argument("--vgg", default="timm/vgg16.tv_in1k", metavar="DIR", help="LPIPS' VGG; default: %(default)s")
    flicker.set_defaults(run=partial(_evaluate, "flicker", _flicker))

    gap = kinds.add_parser("gap", help="how far a bridge's pseudo-coarse videos are from your own renders")
    gap.add_argument("--bridge", required=True, metavar="DIR", help="an exported bridge")
    gap.add_argument("--renders", type=Path, required=True, metavar="DIR", help="two or more actual coarse videos")
    gap.set_defaults(run=partial(_evaluate, "gap", _gap))

    table = kinds.add_parser("generation", help="compare any methods' videos: the measures of the paper's Table 2")
    add = table.add_argument
    add("--controls", type=Path, required=True, metavar="DIR", help="the coarse videos; sub-folders are categories")
    add("--outputs", **_NAMED, required=True, metavar="NAME=DIR", help="each method's videos, named as the controls")
    add("--judge", metavar="MODEL", help="a vision-language model to score realism")
    add("--encoder", default="facebook/dinov2-small", metavar="MODEL", help="a DINO; default: %(default)s")
    add("--vbench", action="store_true", help="take consistency with VBench's own encoders")
    for tool in ("dover", "vefx"):
        add(f"--{tool}", **_NAMED, default=[], metavar="NAME=CSV", help=f"what {tool.upper()} wrote for a method")
    table.set_defaults(run=partial(_evaluate, "generation", _generation))

    for command, default in ((flicker, "256x256"), (table, "416x240")):
        add = command.add_argument
        add("--size", type=size, default=default, metavar="WxH", help="of the centre's crop; default: %(default)s")
        add("--frames", type=positive, default=81, help="of each video, at 16 fps; default: %(default)s")
        add("--flow", choices=["dis", "raft"], type=str.lower, default="dis", help="default: %(default)s")
    for command in (flicker, gap):
        command.add_argument("--videos", type=Path, required=True, metavar="PATH", help=VIDEOS)
        command.add_argument("--max-videos", type=positive, default=1000, metavar="N", help="default: %(default)s")
    for command in (flicker, gap, table):
        command.add_argument("--output", type=Path, required=True, metavar="DIR")
        command.add_argument("--overwrite", action="store_true", help="replace earlier results there")


def _evaluate(name: str, score: Callable[[Namespace], None], options: Namespace) -> None:
    """Run an evaluation whose results are the files called `name` in the output folder."""
    require_writable(options.output)
    with claimed(options.output / f"{name}.json"):
        for suffix in () if options.overwrite else ("json", "csv", "md", "html", "png"):
            require_vacant(options.output / f"{name}.{suffix}", "choose another output or add --overwrite")
        score(options)


def _flicker(options: Namespace) -> None:
    from c2r.evaluation.flicker import FlickerTable, name_bridges
    from c2r.evaluation.videos import Cut, VideoSet
    from c2r.exports.format import locate_export

    videos, cut = VideoSet(options.videos, options.max_videos), Cut(options.size, options.frames)
    bridges = name_bridges([locate_export(bridge) for bridge in options.bridge])
    table = FlickerTable(bridges, options.look, options.flow, options.vgg)
    table.write(table.read(videos, cut), cut, options.pairs, options.output)


def _gap(options: Namespace) -> None:
    from c2r.evaluation.gap import evaluate_gap
    from c2r.evaluation.videos import VideoSet
    from c2r.exports.format import locate_export

    videos, renders = (VideoSet(path, options.max_videos) for path in (options.videos, options.renders))
    evaluate_gap(locate_export(options.bridge), videos, renders, options.output)


def _generation(options: Namespace) -> None:
    if len({name.casefold() for name, _ in options.outputs}) < len(options.outputs):
        raise UserError("Two of --outputs have one name; write each as NAME=DIR, with its own name.")

    from c2r.evaluation.generation import GenerationTable
    from c2r.evaluation.videos import Cut

    models = (options.encoder, options.vbench, options.judge, options.flow)
    external = {"dover": dict(options.dover), "vefx": dict(options.vefx)}
    cut = Cut(options.size, options.frames)
    GenerationTable(options.controls, dict(options.outputs), cut, *models, external).write(options.output)
