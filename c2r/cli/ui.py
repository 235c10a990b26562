"""`c2r ui`."""

from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from c2r.cli.arguments import add_command, positive
from c2r.cli.generate.model_options import add_model_options, load_options, open_model
from c2r.errors import UserError
from c2r.generation.methods.published import DEFAULT_MODEL, PUBLISHED_MODELS

TAKES = Path("runs/takes")
EXAMPLE_SIZE, EXAMPLE_FRAMES, EXAMPLE_FPS = (288, 192), 17, 16


def add_commands(subparsers: Any) -> None:
    """Declare the command and its options."""
    ui = add_command(subparsers, "ui", _ui, "work on a shot in a web page on this machine")
    ui.add_argument("--port", type=positive, help="default: the first that is free from 7860")
    ui.add_argument("--takes", type=Path, default=TAKES, metavar="DIR", help=f"where takes are kept; default: {TAKES}")
    add_model_options(ui)


def _ui(args: Namespace) -> None:
    if not find_spec("gradio"):
        raise UserError("The page needs Gradio; run: pip install 'gradio>=6'")
    if (args.port or 0) > 65535:
        raise UserError(f"--port is {args.port}; give one up to 65535.")
    if args.model:
        open_model(args)  # a mistake is refused here, and not at the first job

    from c2r.exports.format import MANIFEST
    from c2r.generation.load_options import LoadOptions
    from c2r.runtime.precision import best_device
    from c2r.ui.generator import TakeGenerator
    from c2r.ui.server import serving
    from c2r.ui.takes import TakeFolder
    from c2r.ui.workspace import Workspace

    trained = sorted(str(manifest.parent) for manifest in Path("runs").glob(f"*/model/{MANIFEST}"))
    models = [args.model or DEFAULT_MODEL, *trained, *PUBLISHED_MODELS]
    options = LoadOptions(**load_options(args))
    best_device(options.device)  # names it in the terminal, and not among the first job's warnings
    with TakeFolder(args.takes) as folder:
        generator = TakeGenerator(folder, models, options)
        with serving(Workspace(generator, write_example), args.port) as (page, address):
            print(f"Open {address} (Ctrl-C stops it). Takes are kept in {args.takes}.", flush=True)
            page.block_thread()


def write_example(path: Path) -> str:
    """Render a grey blockout of a scene of the demo's world, and return a prompt for it."""
    from c2r.media.video import Video
    from c2r.mini.world.scene import Scene, Shot

    shot = Shot(Scene.numbered("test", 9), EXAMPLE_SIZE, EXAMPLE_FRAMES, EXAMPLE_FPS)
    Video(shot.blockout("clay"), EXAMPLE_FPS).save(path)
    return "red shapes on grass at noon"
