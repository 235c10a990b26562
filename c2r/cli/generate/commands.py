"""`c2r generate`, `ui` and `coarsen`."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from c2r.cli.arguments import add_command, choice, keyframe, positive
from c2r.cli.generate.model_options import add_model_options
from c2r.errors import UserError
from c2r.files import claimed, require_vacant

INPUT = "a video, an image or a folder of frames"
OUTPUT = "an .mp4, .mov or .mkv; without a suffix, a folder of PNG frames"


def add_commands(subparsers: Any) -> None:
    """Declare the commands and their options."""
    generate = add_command(subparsers, "generate", _generate, "coarse video to photoreal video")
    generate.add_argument("video", type=Path, metavar="VIDEO", help=f"{INPUT}; or a folder of several")

    ui = add_command(subparsers, "ui", _ui, "generate from a web page on this machine")
    ui.add_argument("--port", type=positive, help="default: the first that is free from 7860")

    coarsen = add_command(subparsers, "coarsen", _coarsen, "real video to pseudo-coarse video")
    coarsen.add_argument("video", type=Path, metavar="VIDEO", help=INPUT)
    coarsen.add_argument("--bridge", required=True, metavar="DIR", help="an exported bridge, or its hub id")
    coarsen.add_argument("--look", required=True, metavar="NAME", help="one of the bridge's coarse styles")
    coarsen.add_argument("--fps", type=float, help="the rate of a folder of frames; default: 16")

    for command in (generate, coarsen):
        command.add_argument("--output", type=Path, required=True, metavar="PATH", help=OUTPUT)
        command.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    _add_generation_options(generate)
    for command in (generate, ui):
        add_model_options(command)


def _add_generation_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--prompt", metavar="TEXT", help="what the result should show; in a folder, for videos that have none")
    add("--prompts", type=Path, metavar="TABLE", help="file_name,prompt; default: metadata.csv, .jsonl, or NAME.txt")
    add("--compare", action="store_true", help="also write NAME.compare.mp4, with the input beside the output")
    add("--format", **choice("mp4", "mov", "mkv", "png"), help="of the outputs; for several, default: mp4")
    add("--no-record", action="store_false", dest="record", help="store no prompt or settings in the outputs")
    add("--fps", type=float, help="the rate of a folder of frames; default: the model's")
    add("--every-frame", action="store_true", help="generate one frame for each of the input's, at its rate")
    add = command.add_argument_group("stills", "In a folder, these are for videos with none of their own.").add_argument
    add("--reference", type=Path, metavar="IMAGE", help="a picture whose look the video takes; default: NAME.png")
    help = "a picture that the video passes through; FRAME is first, last, or counts from 0; repeat for several"
    add("--keyframe", type=keyframe, action="append", dest="keyframes", metavar="FRAME:IMAGE", help=help)
    add("--ignore-stills", action="store_true", help="use no stills from the prompts table or from beside the videos")
    add = command.add_argument_group("control").add_argument
    add("--strength", type=float, help="0 is the video model without control; default: 1, as trained")
    add("--control-range", type=float, nargs=2, metavar=("START", "END"), help="fractions of the steps; default: 0 1")
    add("--mask", type=Path, metavar="PATH", help="an image, video or folder of frames; white is controlled")
    add = command.add_argument_group("sampling").add_argument
    add("--negative-prompt", metavar="TEXT", help="default: the model's")
    add("--steps", type=int, dest="num_inference_steps", metavar="N", help="denoising steps; default: the model's")
    add("--guidance-scale", type=float, metavar="SCALE", help="default: the model's")
    add("--shift", type=float, help="the timestep shift; default: the model's, lowered for few steps")
    add("--seed", type=int, help="default: 4321")
    add("--free-colour", action="store_false", dest="hold_colour", help="let a long shot's colours drift")


def _generate(args: Namespace) -> None:
    from c2r.cli.generate.job_runner import generate

    generate(args)


def _ui(args: Namespace) -> None:
    if not find_spec("gradio"):
        raise UserError("The page needs Gradio; run: pip install 'gradio>=6'")
    if (args.port or 0) > 65535:
        raise UserError(f"--port is {args.port}; give one up to 65535.")

    from c2r.cli.generate.model_options import load_pipeline
    from c2r.ui.page import serve

    serve(load_pipeline(args), args.port).block_thread()


def _coarsen(args: Namespace) -> None:
    from c2r.cli.generate.job_runner import OVERWRITE, report_unused_fps
    from c2r.generation.options import GenerationOptions
    from c2r.media.outputs import check_output, file_ids
    from c2r.media.video import OpenVideo, Video

    real = OpenVideo(args.video, GenerationOptions(fps=args.fps).fps or 16)
    check_output(args.output, file_ids(real.paths))
    report_unused_fps(args.fps, [args.video])

    with claimed(args.output):
        if not args.overwrite:
            require_vacant(args.output, OVERWRITE)

        from c2r.exports.bridge import load_bridge
        from c2r.exports.format import locate_export
        from c2r.generation.coarsen import coarsen
        from c2r.runtime.precision import best_device

        coarsener = load_bridge(locate_export(args.bridge)).to(best_device())
        frames = coarsen(coarsener, real.source, args.look, real.info.fps, show_progress=True)
        Video(frames, real.info.fps, real.sound).save(args.output, args.overwrite)
    print(args.output)
