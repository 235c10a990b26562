"""The options that choose a model and say how to load it, which `generate` and `ui` share."""

import dataclasses
import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from functools import partial
from typing import TYPE_CHECKING, Any

from c2r.cli.arguments import choice
from c2r.cli.generate.ranks import use_own_gpu
from c2r.cli.startup import import_model_libraries
from c2r.generation.methods.published import DEFAULT_MODEL, DEPTH_MODEL, PUBLISHED_MODELS

if TYPE_CHECKING:
    from c2r.generation.methods.opening import OpenModel


def add_model_options(command: ArgumentParser) -> None:
    """Declare them."""
    add = command.add_argument_group("model").add_argument
    help = f"{', '.join(PUBLISHED_MODELS)}, or the folder or hub id of an exported model, a VACE or a plain Wan"
    add("--model", metavar="MODEL", help=f"{help}; default: {DEFAULT_MODEL}")
    add("--device", type=_device, metavar="NAME", help="cpu, cuda or cuda:N; default: a GPU if there is one")
    add("--depth-model", metavar="MODEL", help=f"estimates VACE's depth control; default: {DEPTH_MODEL}")
    add("--prior", metavar="DIR", help="the prior (the frozen video model), if it has moved")
    add("--allow-other-prior", action="store_true", help="accept a --prior with other weights, such as a fine-tune")
    for name, expert in {"lora": None, "high-noise-lora": "high_noise", "low-noise-lora": "low_noise"}.items():
        help = f"a LoRA for {'that expert' if expert else 'every expert'} of the prior; repeat for several"
        add(f"--{name}", type=partial(_lora, expert), action="append", dest="loras", metavar="FILE[:SCALE]", help=help)
    add("--offload", **choice("auto", "none", "model", "blocks"), default="auto", help="default: auto")
    add("--fp8", action="store_true", help="store the prior's weights in 8 bits, which halves their memory")
    add = command.add_argument_group("speed").add_argument
    help = "50 steps; the same with blocks skipped; 12 steps; a few-step LoRA; all that is quickest"
    add("--preset", **choice("paper", "cached", "fast", "lightning", "draft"), help=help)
    add("--compile", action=BooleanOptionalAction, help="compile the blocks; default: on a GPU, as the preset says")
    add("--attention", metavar="NAME", help="one of diffusers' attention back ends; default: torch's quickest")
    add("--fp8-compute", action=BooleanOptionalAction, help="multiply in FP8; default: as the preset says")
    add("--step-cache", type=float, metavar="THRESHOLD", help="skip blocks that change less, as 0.08; 0 is off")
    add("--tiny-decoder", action=BooleanOptionalAction, help="decode roughly and quickly; default: as the preset says")
    add("--tiny-decoder-file", dest="tiny_decoder", metavar="FILE", help="the same, with your own TAEHV .safetensors")


def _lora(expert: str | None, text: str) -> tuple[str, str | None]:
    return text, expert


def _device(text: str) -> str | None:
    if not re.fullmatch(r"auto|cpu|gpu|cuda(:\d{1,2})?", text := text.strip().lower()):
        raise ArgumentTypeError(f"'{text}' is not a device; give cpu, cuda, or a GPU's number as in cuda:1")
    return {"auto": None, "gpu": "cuda"}.get(text, text)


def load_options(args: Namespace) -> dict[str, Any]:
    """Return the command line's fields of `LoadOptions`."""
    from c2r.generation.load_options import LoadOptions, parse_lora

    values = {field.name: getattr(args, field.name, None) for field in dataclasses.fields(LoadOptions)}
    values["loras"] = [parse_lora(*lora) for lora in args.loras or ()]
    return {name: value for name, value in values.items() if value is not None}


def open_model(args: Namespace, context_parallel: bool = False) -> "OpenModel":
    """Check the model that the command line names, without loading its weights."""
    import_model_libraries()
    from c2r.generation.load_options import LoadOptions

    use_own_gpu()
    return LoadOptions(**load_options(args), context_parallel=context_parallel).open(args.model)
