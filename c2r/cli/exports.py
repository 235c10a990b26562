"""`c2r combine`, `import-c2r` and `push`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from c2r.cli.arguments import add_command
from c2r.files import require_vacant


def add_commands(subparsers: Any) -> None:
    """Declare the commands and their options."""
    add = add_command(subparsers, "combine", _combine, "merge two exports of one expert each into a model").add_argument
    add("exports", type=Path, nargs=2, metavar="DIR", help="trained with `model.expert`")
    add("--output", type=Path, required=True, metavar="DIR")

    add = add_command(subparsers, "import-c2r", _import_c2r, "convert the first C2R's released weights").add_argument
    add("source", type=Path, metavar="DIR", help="holds its two .safetensors files")
    add("--output", type=Path, required=True, metavar="DIR")
    add("--base", default="Wan-AI/Wan2.1-T2V-14B-Diffusers", help="default: %(default)s")
    add("--encoder", default="facebook/dinov3-vitb16-pretrain-lvd1689m", help="default: %(default)s")

    add = add_command(subparsers, "push", _push, "upload an export to the Hugging Face hub").add_argument
    add("export", type=Path, metavar="DIR", help="a model, bridge or decoder")
    add("repository", metavar="OWNER/NAME")
    add("--public", action="store_true", help="default: private")
    add("--encoder", metavar="ID", help="the encoder's hub id, if training loaded it from a folder")
    add("--prior", metavar="ID", help="the same for the prior, the frozen video model")


def _combine(args: Namespace) -> None:
    require_vacant(args.output)

    from c2r.exports.merge_experts import combine

    combine(args.exports[0], args.exports[1], args.output)
    print(args.output)


def _import_c2r(args: Namespace) -> None:
    from c2r.priors.wan.predecessor import import_c2r

    import_c2r(args.source, args.output, args.base, args.encoder)
    print(args.output)


def _push(args: Namespace) -> None:
    from c2r.exports.hub import push_export

    print(push_export(args.export, args.repository, args.public, args.encoder, args.prior))
