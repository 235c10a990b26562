"""`c2r eval`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from c2r.cli.arguments import add_command, choice, named, positive, size
from c2r.cli.comparison import entrant, generate_all, words
from c2r.errors import UserError
from c2r.files import claimed, require_vacant, require_writable
from c2r.generation.methods.published import DEFAULT_MODEL

VIDEOS = "a folder of real videos, one video, or clip shards, whose test split is used"
_NAMED: dict[str, Any] = {"type": named, "nargs": "+", "action": "extend"}


def add_commands(subparsers: Any) -> None:
    """Declare the evaluations and their options."""
    evaluate = subparsers.add_parser("eval", help="score bridges and generated videos")
    evaluations = evaluate.add_subparsers(required=True, metavar="WHAT")

    def add_evaluation(name: str, score: Callable[[Namespace], None], help: str, stem: str = "") -> ArgumentParser:
        command = add_command(evaluations, name, partial(_evaluate, stem or name, score), help)
        command.add_argument("--output", type=Path, required=True, metavar="DIR")
        command.add_argument("--overwrite", action="store_true", help="replace earlier results there")
        return command

    flicker = add_evaluation("flicker", _flicker, "temporal stability of pseudo-coarse videos: the paper's Table 1")
    flicker.add_argument("--bridge", nargs="+", action="extend", required=True, metavar="DIR", help="exported bridges")
    flicker.add_argument("--look", metavar="NAME", help="default: the first look of the first bridge")
    flicker.add_argument("--pairs", metavar="SHARDS", help="held-out pairs for fidelity; a built-in look needs none")

    gap = add_evaluation("gap", _gap, "the domain gap between a bridge's pseudo-coarse videos and your own renders")
    gap.add_argument("--bridge", required=True, metavar="DIR", help="an exported bridge")
    gap.add_argument("--renders", type=Path, required=True, metavar="DIR", help="two or more actual coarse videos")

    table = add_evaluation("generation", _generation, "compare any methods' videos: the metrics of the paper's Table 2")
    add = table.add_argument
    add("--outputs", **_NAMED, required=True, metavar="NAME=DIR", help="each method's videos, named as the controls")

    methods = add_evaluation("methods", _methods, "generate with several models, then compare them", "generation")
    add, help = methods.add_argument, f"each as for generate, or as 'NAME=MODEL --option …'; default: {DEFAULT_MODEL}"
    add("--models", type=entrant, nargs="+", default=[entrant(DEFAULT_MODEL)], metavar="MODEL", help=help)
    add("--prompt", metavar="TEXT", help="for renders that have none of their own")
    add("--device", metavar="NAME", help="to generate on")
    add("--options", type=words, default=[], metavar="TEXT", help="more for generate, as in --options='--preset fast'")

    for command in (table, methods):
        add = command.add_argument
        add("--controls", type=Path, required=True, metavar="DIR", help="the coarse videos; sub-folders are categories")
        add("--truth", type=Path, metavar="DIR", help="true videos, named as the controls, and any NAME.camera.json")
        add("--judge", metavar="MODEL", help="a vision-language model to score realism")
        add("--encoder", default="facebook/dinov2-small", metavar="MODEL", help="a DINO; default: %(default)s")
        add("--vbench", action="store_true", help="measure consistency with VBench's own encoders")
        for tool in ("dover", "vefx"):
            add(f"--{tool}", **_NAMED, default=[], metavar="NAME=CSV", help=f"what {tool.upper()} wrote for a method")

    for command, default in ((flicker, "256x256"), (table, "416x240"), (methods, "416x240")):
        add = command.add_argument
        add("--vgg", default="timm/vgg16.tv_in1k", metavar="DIR", help="LPIPS' VGG; default: %(default)s")
        add("--size", type=size, default=default, metavar="WxH", help="of the centre crop; default: %(default)s")
        add("--frames", type=positive, default=81, help="of each video, at 16 fps; default: %(default)s")
        add("--flow", **choice("dis", "raft"), default="dis", help="optical flow; default: %(default)s")
    for command in (flicker, gap):
        command.add_argument("--videos", type=Path, required=True, metavar="PATH", help=VIDEOS)
        command.add_argument("--max-videos", type=positive, default=1000, metavar="N", help="default: %(default)s")


def _evaluate(name: str, score: Callable[[Namespace], None], args: Namespace) -> None:
    """Run an evaluation whose results are the files called `name` in the output folder."""
    require_writable(args.output)
    with claimed(args.output / f"{name}.json"):
        for suffix in () if args.overwrite else ("json", "csv", "md", "html", "png"):
            require_vacant(args.output / f"{name}.{suffix}", "choose another output or add --overwrite")
        score(args)


def _flicker(args: Namespace) -> None:
    from c2r.evaluation.flicker import FlickerTable, name_bridges
    from c2r.evaluation.videos import Cut, VideoSet
    from c2r.exports.format import locate_export

    videos, cut = VideoSet(args.videos, args.max_videos), Cut(args.size, args.frames)
    bridges = name_bridges([locate_export(bridge) for bridge in args.bridge])
    table = FlickerTable(bridges, args.look, args.flow, args.vgg)
    table.write(table.read(videos, cut), cut, args.pairs, args.output)


def _gap(args: Namespace) -> None:
    from c2r.evaluation.gap import evaluate_gap
    from c2r.evaluation.videos import VideoSet
    from c2r.exports.format import locate_export

    videos, renders = (VideoSet(path, args.max_videos) for path in (args.videos, args.renders))
    evaluate_gap(locate_export(args.bridge), videos, renders, args.output)


def _generation(args: Namespace) -> None:
    if len({name.casefold() for name, _ in args.outputs}) < len(args.outputs):
        raise UserError("Two of --outputs have one name; write each as NAME=DIR, with its own name.")
    _write_table(args, dict(args.outputs))


def _methods(args: Namespace) -> None:
    _write_table(args, dict(generate_all(args)))


def _write_table(args: Namespace, outputs: dict[str, Path]) -> None:
    from c2r.evaluation.generation import GenerationTable
    from c2r.evaluation.videos import Cut

    models = (args.encoder, args.vbench, args.judge, args.flow)
    external = {"dover": dict(args.dover), "vefx": dict(args.vefx)}
    cut = Cut(args.size, args.frames)
    GenerationTable(args.controls, outputs, cut, *models, external, truth=args.truth, vgg=args.vgg).write(args.output)
