"""One function for each command. Each checks what it can before it imports torch."""

import shutil
from argparse import Namespace
from collections.abc import Sequence

from c2r.files import SHIPPED, require_vacant, shipped, staged


def demo(options: Namespace) -> None:
    """`c2r demo`."""
    from c2r.mini.demo.run import run_demo

    run_demo(options.output, options.footage, options.quick)


def configs(options: Namespace) -> None:
    """`c2r configs`."""
    for name in SHIPPED:
        require_vacant(options.output / name)
    for name in SHIPPED:
        with staged(options.output / name) as partial:
            shutil.copytree(shipped(name), partial)
        print(options.output / name)


def prepare(options: Namespace) -> None:
    """`c2r prepare`."""
    from c2r.prepare.engine.config import load_recipe, parse_part, parse_settings

    paths = {name: path for name in ("input", "output") if (path := getattr(options, name))}
    load_recipe(options.config, parse_settings(options.settings) | paths).run(parse_part(options.part))


def inspect(options: Namespace) -> None:
    """`c2r inspect`."""
    from c2r.prepare.inspection import inspect

    inspect(options.shards, options.sheet, not options.quick)


def train(arguments: Sequence[str]) -> None:
    """`c2r fit`, `validate`, `test` and `predict`."""
    from c2r.training.launch.launcher import launch

    launch(arguments)


def plan(arguments: Sequence[str]) -> None:
    """`c2r plan`."""
    from c2r.planning.report import report

    report(arguments[1:])


def check(arguments: Sequence[str]) -> None:
    """`c2r check`."""
    from c2r.training.launch.check import check

    check(arguments[1:])


def combine(options: Namespace) -> None:
    """`c2r combine`."""
    require_vacant(options.output)

    from c2r.exports.merge_experts import combine

    combine(options.exports[0], options.exports[1], options.output)
    print(options.output)


def import_c2r(options: Namespace) -> None:
    """`c2r import-c2r`."""
    from c2r.priors.wan.predecessor import import_c2r

    import_c2r(options.source, options.output, options.base, options.encoder)
    print(options.output)
