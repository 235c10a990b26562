"""`c2r ui`: a Gradio page for one person on this machine."""

import os
import shutil
import tempfile
import threading
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import gradio as gr
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from c2r.errors import UserError
from c2r.generation.comparison import side_by_side
from c2r.generation.inputs import CoarseInput
from c2r.generation.options import SEED, GenerationOptions
from c2r.generation.pipeline import C2RPipeline
from c2r.media.sequences import frame_number

HOST = "127.0.0.1"
DAY = 24 * 3600


class _Cancelled(Exception):
    pass


class Page:
    """Makes one video at a time. Gradio's queue holds the rest."""

    def __init__(self, pipeline: C2RPipeline) -> None:
        self.pipeline, self.is_cancelled = pipeline, threading.Event()
        # Only their owner can enter these. Gradio's own folder, which it finds by this variable, is open to all users.
        self.scratch = tempfile.TemporaryDirectory(prefix="c2r-")
        if parent := os.environ.get("GRADIO_TEMP_DIR"):
            Path(parent).mkdir(parents=True, exist_ok=True)
        self.served = tempfile.TemporaryDirectory(prefix="c2r-", dir=parent or None)
        os.environ["GRADIO_TEMP_DIR"] = self.served.name

    def generate(
        self,
        files: list[str] | None,
        prompt: str,
        strength: float,
        seed: float | None,
        fps: float | None,
        record: bool = True,
        reference: str | None = None,
        first_frame: str | None = None,
        progress: gr.Progress = gr.Progress(),  # noqa: B008  (Gradio knows it by its default)
    ) -> tuple[Any, Any, str]:
        """Return the side-by-side video, the download button and a line of status."""

        def on_progress(share: float) -> None:
            if self.is_cancelled.is_set():
                raise _Cancelled
            progress(share, "Generating")

        self.is_cancelled.clear()
        work = Path(self.scratch.name, "latest")  # Gradio keeps its own copies of what is returned
        shutil.rmtree(work, ignore_errors=True)
        try:
            source = _upload_source(files or [], work / "frames")
            options = GenerationOptions(
                seed=SEED if seed is None else int(seed),
                strength=strength,
                fps=fps or None,
                record=record,
                reference=reference,
                keyframes={0: first_frame} if first_frame else {},
            )
            output, comparison = work / f"{source.stem}-real.mp4", work / "compare.mp4"
            self.pipeline.lazily(source, prompt, on_progress=on_progress, **vars(options)).save(output)
            side_by_side(CoarseInput(source, options, self.pipeline.fps), output).save(comparison)
        except _Cancelled:
            return gr.skip(), gr.skip(), "Cancelled."
        except (UserError, OSError) as error:
            folders = [work, *(Path(file).parent for file in [*(files or []), reference, first_frame] if file)]
            message = str(error)
            for folder in folders:
                message = message.replace(f"{folder}/", "")
            return gr.skip(), gr.skip(), message
        return str(comparison), gr.DownloadButton(value=str(output), interactive=True), "Done."

    def build(self) -> gr.Blocks:
        """Lay it out, with uploads for the stills that the model takes."""
        takes_stills = self.pipeline.model.adapters.still_settings is not None
        takes_first_frame = takes_stills or "first" in self.pipeline.model.prior.shape.known_frames
        with gr.Blocks(title="c2r", analytics_enabled=False, delete_cache=(DAY, DAY)) as page:
            gr.Markdown("# c2r\nCoarse video in, photoreal video out.")
            with gr.Row():
                with gr.Column(scale=2):
                    files = gr.File(label="A video, an image, or numbered frames", file_count="multiple", height=180)
                    prompt = gr.Textbox(label="Prompt", placeholder="What the result should show", lines=3)
                    with gr.Row(visible=takes_first_frame):
                        reference = gr.File(label="Reference image (optional)", height=120, visible=takes_stills)
                        first_frame = gr.File(label="First frame (optional)", height=120, visible=takes_first_frame)
                    strength = gr.Slider(0, 2, 1, step=0.05, label="Strength", info="0 ignores the video")
                    with gr.Row():
                        seed = gr.Number(SEED, label="Seed", precision=0)
                        fps = gr.Number(self.pipeline.fps, label="Rate of numbered frames")
                    record = gr.Checkbox(True, label="Store the text and settings in the video")
                    with gr.Row():
                        start, cancel = gr.Button("Generate", variant="primary"), gr.Button("Cancel")
                with gr.Column(scale=3):
                    comparison = gr.Video(
                        label="Input and result", interactive=False, autoplay=True, loop=True, buttons=[]
                    )
                    status = gr.Textbox(label="Status", interactive=False)
                    download = gr.DownloadButton("Download the result", interactive=False)
            start.click(
                self.generate,
                [files, prompt, strength, seed, fps, record, reference, first_frame],
                [comparison, download, status],
                show_progress_on=status,
            )
            cancel.click(self.is_cancelled.set, queue=False)
        return page


def serve(pipeline: C2RPipeline, port: int | None = None) -> gr.Blocks:
    """Start serving on loopback, whatever Gradio's environment variables say, and return at once."""
    page = Page(pipeline).build()
    theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"])
    closed: dict[str, Any] = dict.fromkeys(
        ["share", "ssr_mode", "mcp_server", "enable_monitoring", "run_history"], False
    )
    # Another site's name can be made to resolve to loopback, and its scripts can send requests there.
    guards = [
        Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost", "[::1]"]),
        Middleware(_same_origin_only),
    ]
    page.launch(
        server_name=HOST,
        server_port=port,
        theme=theme,
        footer_links=[],
        quiet=True,
        prevent_thread_lock=True,
        app_kwargs={"middleware": guards},
        **closed,
    )
    print(f"Open {page.local_url} (Ctrl-C stops it)", flush=True)
    return page


def _same_origin_only(app: ASGIApp) -> ASGIApp:
    """Refuse a request that a browser sends for another site's page."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(raw=scope.get("headers", []))
        is_foreign = "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host")
        await (PlainTextResponse("Invalid origin", 403) if is_foreign else app)(scope, receive, send)

    return guarded


def _upload_source(files: list[str], folder: Path) -> Path:
    """Return the one upload, or a folder of the uploaded frames. Gradio puts each upload in a folder of its own."""
    paths = [Path(file) for file in files]
    if not paths:
        raise UserError("Upload a video first.")
    if len(paths) == 1:
        return paths[0]
    fix = "remove the uploads, and give one video, one image or one sequence of numbered frames"
    if twice := [name for name, count in Counter(path.name for path in paths).items() if count > 1]:
        raise UserError(f"Two uploads are named {twice[0]}; {fix}.")
    sequences = {place[0] if (place := frame_number(path)) else path.name: path.name for path in paths}
    if len(sequences) > 1:
        raise UserError(f"{' and '.join([*sequences.values()][:2])} are not frames of one sequence; {fix}.")
    folder.mkdir(parents=True)
    for path in paths:
        shutil.copy(path, folder)
    return folder
