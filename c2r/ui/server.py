"""Serve the page on this machine, with the files of its takes and previews and no others."""

import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gradio as gr
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from c2r.ui.access import BROWSER_COOKIE, Guard, read_key
from c2r.ui.page import build_page
from c2r.ui.panels import ASSETS
from c2r.ui.previews import animation
from c2r.ui.takes import INPUT_PREVIEW, POSTER, PREVIEW, Take
from c2r.ui.workspace import Workspace

HOST = "127.0.0.1"
SWITCHED_OFF = ("share", "ssr_mode", "mcp_server", "enable_monitoring", "run_history", "pwa")
REVALIDATE = {"Cache-Control": "no-cache"}
"""A take's number is used again if its folder was removed."""


@contextmanager
def serving(workspace: Workspace, port: int | None = None) -> Iterator[tuple[gr.Blocks, str]]:
    """Yield the running page and the address to open. It is on loopback, whatever Gradio's variables say."""
    os.environ["GRADIO_TEMP_DIR"] = str(workspace.folder.uploads)  # Gradio's own folder is open to all users
    key, page = read_key(workspace.folder.path), build_page(workspace)
    # Another site's name can be made to resolve to loopback.
    guards = [Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost", "[::1]"]), Middleware(Guard, key)]
    switches: dict[str, Any] = dict.fromkeys(SWITCHED_OFF, False)
    with closing(workspace.queue):
        page.launch(
            server_name=HOST,
            server_port=port,
            theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]).set(
                body_text_color_subdued="*neutral_500"
            ),
            css_paths=ASSETS / "page.css",
            allowed_paths=[str(ASSETS)],  # with none, GRADIO_ALLOWED_PATHS would apply
            footer_links=[],
            quiet=True,
            prevent_thread_lock=True,
            app_kwargs={"middleware": guards, "routes": _routes(workspace)},
            **switches,
        )
        try:
            yield page, f"{page.local_url}?key={key}"
        finally:
            page.close(verbose=False)


def _routes(workspace: Workspace) -> list[Route]:
    folder = workspace.folder

    def take_file(request: Request) -> Response:
        if not (take := folder.takes().get(request.path_params["number"])):
            raise HTTPException(404)
        if (name := request.path_params["name"]) != "download":
            return _preview(take.folder, name)
        if take.is_sequence:
            return _zipped(take, folder.uploads)
        return _file(take.output, filename=take.download_name)

    def upload_preview(request: Request) -> Response:
        if (name := request.path_params["folder"]) not in (path.name for path in folder.uploads.iterdir()):
            raise HTTPException(404)
        return _preview(folder.uploads / name, request.path_params["name"])

    def live_preview(request: Request) -> Response:
        job = workspace.queue.find(request.cookies[BROWSER_COOKIE], request.path_params["id"])
        if (frames := job.preview if job else None) is None:
            raise HTTPException(404)
        return Response(animation(frames), media_type="image/webp")

    return [
        Route("/takes/{number:int}/{name}", take_file),
        Route("/uploads/{folder}/{name}", upload_preview),
        Route("/jobs/{id}/preview.webp", live_preview),
    ]


def _file(path: Path, **options: Any) -> Response:
    """Answer requests for a range of bytes too, without which Safari plays no video."""
    if not path.is_file():
        raise HTTPException(404)
    return FileResponse(path, headers=REVALIDATE, **options)


def _preview(folder: Path, name: str) -> Response:
    if name not in (PREVIEW, INPUT_PREVIEW, POSTER):
        raise HTTPException(404)
    return _file(folder / name)


def _zipped(take: Take, scratch: Path) -> Response:
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file, zipfile.ZipFile(file, "w") as archive:
        for path in sorted(take.output.parent.iterdir()):
            archive.write(path, f"{take.name}/{path.name}")
    archived = Path(file.name)
    return _file(archived, filename=take.download_name, background=BackgroundTask(archived.unlink))
