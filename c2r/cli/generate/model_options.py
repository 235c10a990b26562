"""The options that choose a model and say how to load it, which `generate` and `ui` share."""

import re
from argparse import ArgumentParser, Namespace
from functools import partial
from typing import TYPE_CHECKING, Any

from c2r.cli.arguments import choice
from c2r.cli.generate.ranks import use_own_gpu

if TYPE_CHECKING:
    from c2r.exports.model import ModelExport
    from c2r.generation.pipeline import C2RPipeline


def add_model_options(command: ArgumentParser) -> None:
    """Declare them."""
    add = command.add_argument_group("model").add_argument
    add("--model", required=True, metavar="DIR", help="an exported model, or its hub id")
    add("--prior", metavar="DIR", help="the prior (the frozen video model), if it has moved")
    add("--allow-other-prior", action="store_true", help="accept a --prior with other weights, such as a fine-tune")
    add("--preset", **choice("paper", "fast", "lightning"), help="50 steps, 12, or a 4-step LoRA")
    for name, expert in {"lora": None, "high-noise-lora": "high_noise", "low-noise-lora": "low_noise"}.items():
        help = f"a LoRA for {'that expert' if expert else 'every expert'} of the prior; repeat for several"
        add(f"--{name}", type=partial(_lora, expert), action="append", dest="loras", metavar="FILE[:SCALE]", help=help)
    add("--offload", **choice("auto", "none", "model", "blocks"), default="auto", help="default: auto")
    add("--fp8", action="store_true", help="store the prior's weights in 8 bits, which halves their memory")


def _lora(expert: str | None, text: str) -> tuple[str, float, str | None]:
    match = re.fullmatch(r"(.+):(-?\d*\.?\d+)", text)
    return (match[1], float(match[2]), expert) if match else (text, 1.0, expert)


def load_pipeline(args: Namespace, context_parallel: bool = False) -> "C2RPipeline":
    """Load the model that the command line names."""
    from c2r.generation.pipeline import C2RPipeline

    use_own_gpu()
    return C2RPipeline.from_pretrained(args.model, context_parallel=context_parallel, **_load_options(args))


def _load_options(args: Namespace) -> dict[str, Any]:
    from c2r.priors.sampling import Lora

    options = {name: getattr(args, name) for name in ("prior", "allow_other_prior", "preset", "offload", "fp8")}
    return options | {"loras": [Lora(*lora) for lora in args.loras or ()]}


def open_model(args: Namespace) -> tuple["ModelExport", dict[str, Any]]:
    """Return the export, and its part of each video's record."""
    from c2r.generation.load_options import LoadOptions
    from c2r.generation.records import model_record

    load_options = LoadOptions(**_load_options(args))
    export = load_options.open(args.model)
    return export, model_record(args.model, export, load_options)
