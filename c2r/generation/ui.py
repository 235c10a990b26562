"""`c2r ui`: a Gradio page for one person on this machine."""

import shutil
import tempfile
import threading
from pathlib import Path
from typing import Any

import gradio as gr

from c2r.errors import UserError
from c2r.generation.comparing import side_by_side
from c2r.generation.inputs import Inputs
from c2r.generation.options import SEED, Options
from c2r.generation.pipeline import C2RPipeline

HOST = "127.0.0.1"
DAY = 24 * 3600


class _Cancelled(Exception):
    pass


class Page:
    """Makes one video at a time. Gradio's queue holds the rest."""

    def __init__(self, pipeline: C2RPipeline) -> None:
        self.pipeline, self.is_cancelled = pipeline, threading.Event()
        self.scratch = tempfile.TemporaryDirectory(prefix="c2r-")

    def generate(
        self,
        files: list[str] | None,
        prompt: str,
        strength: float,
        seed: float | None,
        fps: float | None,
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
            source = _gathered(files or [], work / "frames")
            options = Options(seed=SEED if seed is None else int(seed), strength=strength, fps=fps or None)
            output, both = work / f"{source.stem}-real.mp4", work / "compare.mp4"
            self.pipeline.lazily(source, prompt, on_progress=on_progress, **vars(options)).save(output)
            side_by_side(Inputs(source, options, self.pipeline.fps), output).save(both)
        except _Cancelled:
            return gr.skip(), gr.skip(), "Cancelled."
        except (UserError, OSError) as error:
            folders = [work, *(Path(file).parent for file in files or [])]
            message = str(error)
            for folder in folders:
                message = message.replace(f"{folder}/", "")
            return gr.skip(), gr.skip(), message
        return str(both), gr.DownloadButton(value=str(output), interactive=True), "Done."

    def build(self) -> gr.Blocks:
        """Lay it out."""
        with gr.Blocks(title="c2r", analytics_enabled=False, delete_cache=(DAY, DAY)) as page:
            gr.Markdown("# c2r\nCoarse video in, photoreal video out.")
            with gr.Row():
                with gr.Column(scale=2):
                    files = gr.File(label="A video, an image, or numbered frames", file_count="multiple", height=180)
                    prompt = gr.Textbox(label="Prompt", placeholder="What the result should show", lines=3)
                    strength = gr.Slider(0, 2, 1, step=0.05, label="Strength", info="0 ignores the video")
                    with gr.Row():
                        seed = gr.Number(SEED, label="Seed", precision=0)
                        fps = gr.Number(self.pipeline.fps, label="Rate of numbered frames")
                    with gr.Row():
                        start, cancel = gr.Button("Generate", variant="primary"), gr.Button("Cancel")
                with gr.Column(scale=3):
                    both = gr.Video(label="Input and result", interactive=False, autoplay=True, loop=True, buttons=[])
                    status = gr.Textbox(label="Status", interactive=False)
                    download = gr.DownloadButton("Download the result", interactive=False)
            start.click(
                self.generate, [files, prompt, strength, seed, fps], [both, download, status], show_progress_on=status
            )
            cancel.click(self.is_cancelled.set, queue=False)
        return page


def serve(pipeline: C2RPipeline, port: int | None = None) -> gr.Blocks:
    """Start serving on loopback, whatever Gradio's environment variables say, and return at once."""
    page = Page(pipeline).build()
    theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"])
    closed: dict[str, Any] = dict.fromkeys(["share", "ssr_mode", "mcp_server", "enable_monitoring"], False)
    page.launch(
        server_name=HOST, server_port=port, theme=theme, footer_links=[], quiet=True, prevent_thread_lock=True, **closed
    )
    print(f"Open {page.local_url} (Ctrl-C stops it)", flush=True)
    return page


def _gathered(files: list[str], folder: Path) -> Path:
    """Gradio puts each upload in a folder of its own."""
    if not files:
        raise UserError("Upload a video first.")
    if len(files) == 1:
        return Path(files[0])
    folder.mkdir(parents=True)
    for file in files:
        shutil.copy(file, folder)
    return folder
