"""`c2r experiment` and `export-pairs`: the paper's experiments."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from c2r.cli.arguments import positive, size
from c2r.files import claimed, require_vacant, require_writable


def add_experiments(subparsers: Any) -> None:
    """Describe `c2r experiment`."""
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
        command.add_argument("--footage", type=Path, metavar="DIR", help="your own videos; default: the demo's world")
        command.add_argument("--config", type=Path, action="append", default=[], help="settings; repeat to stack")
        command.add_argument("--output", type=Path, default=output, metavar="DIR", help="default: %(default)s")


def add_export(subparsers: Any) -> None:
    """Describe `c2r export-pairs`."""
    export = subparsers.add_parser("export-pairs", help="pseudo-coarse and real videos, to train VACE or Editto on")
    add = export.add_argument
    add("--bridge", required=True, metavar="DIR", help="an exported bridge")
    add("--videos", type=Path, required=True, metavar="PATH", help="real footage, or clip shards' training split")
    add("--output", type=Path, required=True, metavar="DIR")
    add("--trainer", choices=["vace", "editto"], type=str.lower, default="vace", help="default: %(default)s")
    add("--size", type=size, default="832x480", metavar="WxH", help="default: %(default)s")
    add("--frames", type=positive, help="default: 81 for VACE, and 73 for Editto")
    add("--look", action="append", metavar="NAME", help="repeat for several; default: any of the bridge's")
    add("--prompt", metavar="TEXT", help="Editto's instruction, or VACE's prompt for clips without a caption")
    add("--max-videos", type=positive, metavar="N", help="default: all")
    export.set_defaults(run=_export)


def _export(options: Namespace) -> None:
    require_vacant(options.output)
    require_writable(options.output)

    from c2r.evaluation.transfer import PairExport
    from c2r.exports.format import locate_export

    choices = (options.trainer, options.size, options.frames, options.look, options.prompt, options.max_videos)
    with claimed(options.output):
        PairExport(locate_export(options.bridge), options.videos, options.output, *choices).run()


def _table(options: Namespace) -> None:
    from c2r.mini.experiments.flicker import FlickerExperiment

    own = (options.footage, options.pairs, options.look, options.bridges, options.config)
    with claimed(options.output / "flicker.json"):
        getattr(FlickerExperiment(options.output, *own), options.scale)()


def _study(options: Namespace) -> None:
    from c2r.mini.experiments.study import Study

    with claimed(options.output / "study.json"):
        Study(options.output, options.footage, options.config).complete()
