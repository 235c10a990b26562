"""One function for each command. Each checks what it can before it imports torch."""

from argparse import Namespace
from collections.abc import Sequence

from c2r.errors import UserError
from c2r.files import require_vacant


def demo(options: Namespace) -> None:
    """`c2r demo`."""
    from c2r.demo.run import run_demo

    run_demo(options.output, options.footage, options.quick)


def prepare(options: Namespace) -> None:
    """`c2r prepare`."""
    from c2r.prepare.recipes import load_recipe, parse_part, parse_settings

    paths = {name: path for name in ("input", "output") if (path := getattr(options, name))}
    load_recipe(options.config, parse_settings(options.settings) | paths).run(parse_part(options.part))


def inspect(options: Namespace) -> None:
    """`c2r inspect`."""
    from c2r.prepare.inspection import inspect

    inspect(options.shards, options.sheet, not options.quick)


def train(arguments: Sequence[str]) -> None:
    """`c2r fit`, `validate`, `test` and `predict`."""
    from c2r.training.launch import launch

    launch(arguments)


def plan(arguments: Sequence[str]) -> None:
    """`c2r plan`."""
    from c2r.planning.report import report

    report(arguments[1:])


def check(arguments: Sequence[str]) -> None:
    """`c2r check`."""
    from c2r.training.check import check

    check(arguments[1:])


def combine(options: Namespace) -> None:
    """`c2r combine`."""
    require_vacant(options.output)

    from c2r.models.combining import combine

    combine(options.exports[0], options.exports[1], options.output)
    print(options.output)


def coarsen(options: Namespace) -> None:
    """`c2r coarsen`."""
    fps = _check_files(options)

    from c2r.generation.coarsen import coarsen
    from c2r.media.writing import write_video
    from c2r.models.bridge import Coarsener
    from c2r.models.exports import locate_export
    from c2r.models.precision import best_device

    coarsener = Coarsener.load(locate_export(options.bridge)).to(best_device())
    write_video(options.output, coarsen(coarsener, options.video, options.look, fps, show_progress=True), fps)
    print(options.output)


def generate(options: Namespace) -> None:
    """`c2r generate`."""
    _check_files(options)

    from c2r.generation.pipeline import C2RPipeline
    from c2r.media.writing import write_video

    pipeline = C2RPipeline.from_pretrained(options.model, options.prior)
    frames = pipeline.stream(
        options.video,
        options.prompt,
        negative_prompt=options.negative_prompt,
        num_inference_steps=options.steps,
        guidance_scale=options.guidance_scale,
        seed=options.seed,
        show_progress=True,
    )
    write_video(options.output, frames, pipeline.fps)
    print(options.output)


def _check_files(options: Namespace) -> float:
    """Refuse a bad input or output, and return the input's frame rate."""
    from c2r.media.reading import probe
    from c2r.media.writing import container_for

    fps = float(probe(options.video).fps)
    container_for(options.output)
    if options.output.exists() and options.output.samefile(options.video):
        raise UserError(f"{options.output} is the input; choose another output.")
    if options.output.is_dir():
        raise UserError(f"{options.output} is a folder; give the name of a file.")
    if not options.overwrite:
        require_vacant(options.output, "choose another output or add --overwrite")
    return fps
