"""`c2r demo` and `c2r experiment`, which train small models on this machine."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from c2r.cli.arguments import add_command, choice
from c2r.files import claimed


def add_commands(subparsers: Any) -> None:
    """Declare the commands and their options."""
    demo = add_command(subparsers, "demo", _demo, "run the whole method at mini scale and write a report")
    demo.add_argument("--quick", action="store_true", help="a quarter of the training, for a rough result")

    experiment = subparsers.add_parser("experiment", help="train and compare mini models")
    experiments = experiment.add_subparsers(required=True, metavar="WHAT")
    flicker = add_command(experiments, "flicker", _flicker, "train and score the bridges of the paper's Table 1")
    add = flicker.add_argument
    add("--scale", **choice("mini", "paper"), default="mini", help="paper only scores, and prints how to train")
    add("--pairs", metavar="SHARDS", help="your own pairs to train on")
    add("--look", metavar="NAME", help="the look to score; default: the first")
    add("--bridges", type=Path, nargs="+", default=[], metavar="DIR", help="bridges, or a folder with one per recipe")
    study = add_command(experiments, "study", _study, "compare the controls that adapters could be trained on")
    few_steps = add_command(experiments, "few-steps", _few_steps, "apply a distillation in training, or afterwards")
    add = few_steps.add_argument
    add("--demo", type=Path, default="runs/demo", metavar="DIR", help="a finished demo; default: %(default)s")
    add("--output", type=Path, default="runs/few-steps", metavar="DIR", help="default: %(default)s")

    for command in (flicker, study, few_steps):
        command.add_argument("--config", type=Path, action="append", default=[], help="settings; repeat to merge")
    for command, output in ((demo, "runs/demo"), (flicker, "runs/flicker"), (study, "runs/study")):
        add = command.add_argument
        add("--footage", type=Path, metavar="DIR", help="your own videos, one scene each; default: a 3D world")
        add("--output", type=Path, default=output, metavar="DIR", help="default: %(default)s")


def _demo(args: Namespace) -> None:
    from c2r.mini.demo.run import run_demo

    run_demo(args.output, args.footage, args.quick)


def _flicker(args: Namespace) -> None:
    from c2r.mini.experiments.flicker import FlickerExperiment

    with claimed(args.output / "flicker.json"):
        experiment = FlickerExperiment(args.output, args.footage, args.pairs, args.look, args.bridges, args.config)
        getattr(experiment, args.scale)()


def _few_steps(args: Namespace) -> None:
    from c2r.mini.experiments.few_steps import FewStepExperiment

    with claimed(args.output / "few-steps.json"):
        FewStepExperiment(args.output, args.demo, args.config).complete()


def _study(args: Namespace) -> None:
    from c2r.mini.experiments.study import Study

    with claimed(args.output / "study.json"):
        Study(args.output, args.footage, args.config).complete()
