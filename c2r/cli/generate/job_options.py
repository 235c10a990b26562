"""Turn the command line into generation options, on top of the take that `--like` names."""

import dataclasses
from argparse import Namespace
from pathlib import Path
from typing import Any

from c2r.cli.generate.stills import by_frame
from c2r.console import say, say_once
from c2r.errors import UserError
from c2r.generation.like import FILES, settings_like
from c2r.generation.methods.published import PUBLISHED_MODELS
from c2r.generation.options import GenerationOptions
from c2r.media.outputs import bit_depth_for, is_video_file
from c2r.media.sequences import is_sequence

SPEED_OPTIONS = {"preset": str, "fp8_compute": bool, "step_cache": float, "tiny_decoder": bool}
PRESET_SETTINGS = ("num_inference_steps", "guidance_scale", "shift", *SPEED_OPTIONS)
"""What a `--preset` on the command line decides afresh."""


def start_from(record: dict[str, Any], args: Namespace) -> None:
    """Fill in what the command line leaves out from a take's record, and name the files that must be given again."""
    settings = settings_like(record)
    settings |= {name: record[name] for name, kind in SPEED_OPTIONS.items() if isinstance(record.get(name), kind)}
    prompt, seed, layer = (settings.pop(name, None) for name in ("prompt", "seed", "layer"))
    settings["prompts"] = None if prompt is None or args.table else [prompt]
    settings["seeds"] = None if seed is None else [seed]
    if record.get("input_name") == args.video.name:
        fps = record.get("input_fps")
        settings |= {"layer": layer, "fps": fps if isinstance(fps, float) and is_sequence(args.video) else None}
    if args.model is None:
        settings["model"] = model = str(record.get("model"))
        if model not in PUBLISHED_MODELS and "/" not in model:
            raise UserError(f"{args.like} was made with the model {model!r:.100}; give its folder as --model.")
    args.fp8 = args.fp8 or record.get("fp8") is True
    decided = PRESET_SETTINGS if args.preset else ()
    for name, value in settings.items():
        if getattr(args, name) is None and name not in decided:
            setattr(args, name, value)
    if missing := [name for name in FILES if record.get(name) and not getattr(args, name)]:
        say(f"{args.like} was made with files that its record only names: {', '.join(missing)}. Give them again.")


def generation_options(args: Namespace) -> list[GenerationOptions]:
    """Return the options for each seed."""
    values = {field.name: getattr(args, field.name, None) for field in dataclasses.fields(GenerationOptions)}
    values["keyframes"] = by_frame(args.keyframes or ())
    options = GenerationOptions(**{name: value for name, value in values.items() if value is not None})
    return [dataclasses.replace(options, seed=seed) for seed in dict.fromkeys(args.seeds or [options.seed])]


def bit_depth_of(output: Path, args: Namespace) -> Any:
    """Only PNG leaves a choice: every other format has one depth."""
    own = bit_depth_for(output, args.codec)
    is_png = own == 8 and not is_video_file(output)
    if args.bit_depth not in (None, own) and not is_png and not args.like:
        say_once(f"--bit-depth {args.bit_depth} is not used: it is for PNG frames.")
    return (args.bit_depth or own) if is_png else own
