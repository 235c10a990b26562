"""`c2r eval` and `c2r experiment`."""

import re
from argparse import ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from c2r.cli.arguments import positive
from c2r.files import require_vacant, require_writable

VIDEOS = "a folder of real videos, one video, or clip shards, whose test split is taken"


def add_evaluations(subparsers: Any) -> None:
    """Describe the commands."""
    kinds = subparsers.add_parser("eval", help="score bridges").add_subparsers(required=True, metavar="WHAT")
    flicker = kinds.add_parser("flicker", help="how steady pseudo-coarse videos are: the paper's Table 1")
    flicker.add_argument("--bridge", nargs="+", action="extend", required=True, metavar="DIR", help="exported bridges")
    flicker.add_argument("--look", metavar="NAME", help="default: the first bridge's first")
    flicker.add_argument("--pairs", metavar="SHARDS", help="held-out pairs for fidelity; a built-in look needs none")
    flicker.add_argument("--size", type=_size, default="256x256", metavar="WxH", help="default: %(default)s")
    flicker.add_argument("--frames", type=positive, default=81, help="of each video, at 16 fps; default: %(default)s")
    flicker.add_argument("--flow", choices=["dis", "raft"], type=str.lower, default="dis", help="default: %(default)s")
    flicker.add_argument("--vgg", default="timm/vgg16.tv_in1k", metavar="DIR", help="LPIPS' VGG; default: %(default)s")
    flicker.set_defaults(run=_flicker)

    gap = kinds.add_parser("gap", help="how far a bridge's pseudo-coarse videos are from your own renders")
    gap.add_argument("--bridge", required=True, metavar="DIR", help="an exported bridge")
    gap.add_argument("--renders", type=Path, required=True, metavar="DIR", help="two or more actual coarse videos")
    gap.set_defaults(run=_gap)

    for command in (flicker, gap):
        command.add_argument("--videos", type=Path, required=True, metavar="PATH", help=VIDEOS)
        command.add_argument("--max-videos", type=positive, default=1000, metavar="N", help="default: %(default)s")
        command.add_argument("--output", type=Path, required=True, metavar="DIR")
        command.add_argument("--overwrite", action="store_true", help="replace earlier results there")

    experiment = subparsers.add_parser("experiment", help="train and compare mini models")
    kinds = experiment.add_subparsers(required=True, metavar="WHAT")
    table = kinds.add_parser("flicker", help="train the missing recipes of Table 1, and score them")
    table.add_argument(
        "--scale", choices=["mini", "paper"], type=str.lower, default="mini", help="paper trains nothing"
    )
    table.add_argument("--pairs", metavar="SHARDS", help="your own pairs to train on")
    table.add_argument("--look", metavar="NAME", help="the look to score; default: the first")
    table.add_argument(
        "--bridges", type=Path, nargs="+", default=[], metavar="DIR", help="bridges, or a folder with one per recipe"
    )
    table.set_defaults(run=_table)
    study = kinds.add_parser("study", help="compare the controls that adapters could be trained on")
    study.set_defaults(run=_study)

    for command, output in ((table, "runs/flicker"), (study, "runs/study")):
        command.add_argument("--footage", type=Path, metavar="DIR", help="your own videos, one scene each")
        command.add_argument("--config", type=Path, action="append", default=[], help="settings; repeat to stack")
        command.add_argument("--output", type=Path, default=output, metavar="DIR", help="default: %(default)s")


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*([1-9]\d*)\s*(?:[xX×,]\s*([1-9]\d*)\s*)?", text)):
        raise ArgumentTypeError(f"'{text}' is not a size; write it as 256x256")
    return int(match[1]), int(match[2] or match[1])


def _claim(options: Namespace, name: str) -> None:
    if not options.overwrite:
        require_vacant(options.output / f"{name}.json", "choose another output or add --overwrite")
    require_writable(options.output)


def _flicker(options: Namespace) -> None:
    _claim(options, "flicker")

    from c2r.evaluation.flicker import FlickerTable, name_bridges
    from c2r.evaluation.videos import Cut, VideoSet
    from c2r.models.exports import locate_export

    videos, cut = VideoSet(options.videos, options.max_videos), Cut(options.size, options.frames)
    bridges = name_bridges([locate_export(bridge) for bridge in options.bridge])
    FlickerTable(bridges, options.look, options.flow, options.vgg).write(videos, cut, options.pairs, options.output)


def _gap(options: Namespace) -> None:
    _claim(options, "gap")

    from c2r.evaluation.gap import evaluate_gap
    from c2r.evaluation.videos import VideoSet
    from c2r.models.exports import locate_export

    videos, renders = (VideoSet(path, options.max_videos) for path in (options.videos, options.renders))
    evaluate_gap(locate_export(options.bridge), videos, renders, options.output)


def _table(options: Namespace) -> None:
    from c2r.experiments.flicker import FlickerExperiment

    own = (options.footage, options.pairs, options.look, options.bridges, options.config)
    getattr(FlickerExperiment(options.output, *own), options.scale)()


def _study(options: Namespace) -> None:
    from c2r.experiments.study import Study

    Study(options.output, options.footage, options.config).complete()
