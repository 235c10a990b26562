"""`c2r generate` and `coarsen`."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from fractions import Fraction
from pathlib import Path
from typing import Any

from c2r.cli.arguments import add_command, choice, keyframe, size
from c2r.cli.generate.model_options import add_model_options
from c2r.errors import UserError
from c2r.files import claimed
from c2r.media.delivery import CODECS
from c2r.media.rates import parse_rate

INPUT = "a video, an image, a folder of frames, or a pattern such as shot.####.exr"
OUTPUT = "an .mp4, .mov or .mkv; a pattern such as out.####.exr or out.%%04d.png; or a folder for PNG frames"


def add_commands(subparsers: Any) -> None:
    """Declare the commands and their options."""
    generate = add_command(subparsers, "generate", _generate, "coarse video to photoreal video")
    generate.add_argument("video", type=Path, metavar="VIDEO", help=f"{INPUT}; or a folder of several")

    coarsen = add_command(subparsers, "coarsen", _coarsen, "real video to pseudo-coarse video")
    coarsen.add_argument("video", type=Path, metavar="VIDEO", help=INPUT)
    coarsen.add_argument("--bridge", required=True, metavar="DIR", help="an exported bridge, or its hub id")
    coarsen.add_argument("--look", required=True, metavar="NAME", help="one of the bridge's coarse styles")
    coarsen.add_argument("--fps", type=_rate, help="the rate of numbered frames; default: theirs, or 16")

    for command in (generate, coarsen):
        command.add_argument("--output", required=True, metavar="PATH", help=OUTPUT)
        command.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    _add_generation_options(generate)
    add_model_options(generate)


def _add_generation_options(command: ArgumentParser) -> None:
    """An option that is left out is None, so that `--like` can fill it in."""
    add = command.add_argument
    help = "what the result should show; repeat for several takes; in a folder, for videos that have none"
    add("--prompt", action="append", dest="prompts", metavar="TEXT", help=help)
    help = "file_name,prompt; default: metadata.csv, .jsonl, or NAME.txt"
    add("--prompts", type=Path, dest="table", metavar="TABLE", help=help)
    add("--fps", type=_rate, help="the rate of numbered frames, such as 24 or 24000/1001; default: the model's")
    add("--layer", metavar="NAME", help="the pass of a multilayer EXR to follow; default: the beauty pass")
    add("--progress", **choice("bar", "json"), default="bar", help="json: one event on each line, for programs")
    add = command.add_argument_group("delivery").add_argument
    help = "return the input's frame count, rate, size, pixel aspect, frame numbers, timecode and sound"
    add("--match-input", action=BooleanOptionalAction, help=help)
    add("--every-frame", action=BooleanOptionalAction, help="generate one frame for each of the input's, at its rate")
    add("--size", type=size, metavar="WxH", help="the size to generate at; default: the model's, in the input's aspect")
    add("--format", **choice("mp4", "mov", "mkv", "png", "exr"), help="of the outputs; for several, default: mp4")
    add("--codec", **choice(*CODECS), help="default: h264; prores is 422 HQ")
    add("--bit-depth", type=int, choices=(8, 16), help="of PNG frames; default: 8")
    add("--compare", action="store_true", help="also write NAME.compare.mp4, with the input beside the output")
    add("--no-record", action="store_false", dest="record", help="store no prompt or settings in the outputs")
    add = command.add_argument_group("working on a shot").add_argument
    add("--like", type=Path, metavar="TAKE", help="start from the settings in this take's record")
    add("--frames", type=_frames, metavar="FIRST-LAST", help="generate only these, by the input's frame numbers")
    add("--into", type=Path, metavar="TAKE", help="generate --frames to meet this take, and keep the rest of it")
    add("--keep", type=Path, metavar="MATTE", help="keep these pixels of the input, or of --into, and fit the rest")
    add = command.add_argument_group("stills", "In a folder, these are for videos with none of their own.").add_argument
    add("--reference", type=Path, metavar="IMAGE", help="a picture whose look the video takes; default: NAME.png")
    help = "a picture that the video passes through; FRAME is first, last, or counts from 0; repeat for several"
    add("--keyframe", type=keyframe, action="append", dest="keyframes", metavar="FRAME:IMAGE", help=help)
    add("--ignore-stills", action="store_true", help="use no stills from the prompts table or from beside the videos")
    add = command.add_argument_group("control").add_argument
    help = "0 is no control; default: 1. For a text-to-video model, the noise level; default: 0.8"
    add("--strength", type=float, help=help)
    add("--control", **choice("depth", "grey", "rgb"), help="how VACE is shown the input; default: depth")
    add("--depth", type=Path, metavar="PATH", help="the renderer's Z pass, for VACE; default: an estimate")
    add("--control-range", type=float, nargs=2, metavar=("START", "END"), help="fractions of the steps; default: 0 1")
    add("--mask", type=Path, metavar="PATH", help="an image, video or numbered frames; white is controlled")
    add = command.add_argument_group("sampling").add_argument
    add("--negative-prompt", metavar="TEXT", help="default: the model's")
    add("--steps", type=int, dest="num_inference_steps", metavar="N", help="denoising steps; default: the model's")
    add("--guidance-scale", type=float, metavar="SCALE", help="default: the model's")
    add("--shift", type=float, help="the timestep shift; default: the model's, lowered for few steps")
    add("--seed", type=int, nargs="+", dest="seeds", metavar="N", help="several make takes; default: 4321")
    help = "let a long shot's colours drift"
    add("--free-colour", action="store_false", default=None, dest="hold_colour", help=help)


def _rate(text: str) -> Fraction:
    try:
        return parse_rate(text)
    except UserError as error:
        raise ArgumentTypeError(error) from error


def _frames(text: str) -> tuple[int, int]:
    from c2r.generation.timeline import parse_frames

    try:
        return parse_frames(text)
    except UserError as error:
        raise ArgumentTypeError(error) from error


def _generate(args: Namespace) -> None:
    from c2r.cli.generate.job_runner import generate

    generate(args)


def _coarsen(args: Namespace) -> None:
    from c2r.cli.generate.job_runner import OVERWRITE, report_unused_fps
    from c2r.media.outputs import check_output, file_ids, output_path, require_absent
    from c2r.media.video import OpenVideo, Video

    real, output = OpenVideo(args.video, args.fps, default_fps=16), output_path(args.output)
    check_output(output, file_ids(real.paths))
    report_unused_fps(args.fps, [args.video])

    with claimed(output):
        if not args.overwrite:
            require_absent(output, OVERWRITE)

        from c2r.exports.bridge import load_bridge
        from c2r.exports.format import locate_export
        from c2r.generation.coarsen import coarsen
        from c2r.runtime.precision import best_device

        coarsener = load_bridge(locate_export(args.bridge)).to(best_device())
        frames = coarsen(coarsener, real.source, args.look, real.info.fps, show_progress=True)
        Video(frames, real.info.fps, real.sound).save(output, args.overwrite)
    print(output)
