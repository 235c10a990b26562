"""Who may use the page: a browser that has opened the address with the key, and no other site's pages."""

import hashlib
import re
import secrets
from pathlib import Path
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

BROWSER_COOKIE = "c2r-browser"
"""A random name, which says whose a job is."""
YEAR = 365 * 24 * 3600
STARTUP = "/gradio_api/startup-events"
"""Gradio requests this from itself as it starts. It returns nothing of the user's."""


def read_key(folder: Path) -> str:
    """Return the key to a folder of takes. It stays the same, so that bookmarks work after a restart."""
    path = folder / ".c2r-key"
    path.touch(mode=0o600)
    if not (key := path.read_text().strip()):
        path.write_text(key := secrets.token_hex(16))
    return key


class Guard:
    """ASGI middleware. Loopback alone would be open to the machine's other users, and to scripts of any site."""

    def __init__(self, app: ASGIApp, key: str) -> None:
        self.app, self.key = app, key
        # Cookies do not tell ports apart, so each page's has its own name.
        self.key_cookie = f"c2r-key-{hashlib.sha256(key.encode()).hexdigest()[:8]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = None if scope["type"] == "lifespan" else self._intercept(HTTPConnection(scope))
        await (answer or self.app)(scope, receive, send)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        headers, cookies, path = request.headers, request.cookies, request.scope["path"]
        if "origin" in headers and urlsplit(headers["origin"]).netloc != headers.get("host"):
            return PlainTextResponse("Invalid origin", 403)
        if re.search(r"/(file|proxy)=\w+://", path):  # Gradio would fetch that URL
            return PlainTextResponse("Not a file of this page's", 403)
        if self._is_key(request.query_params.get("key", "")):
            response = RedirectResponse("/", 303)
            browser = cookies.get(BROWSER_COOKIE) or secrets.token_hex(16)
            for name, value in {self.key_cookie: self.key, BROWSER_COOKIE: browser}.items():
                response.set_cookie(name, value, YEAR, httponly=True)
            return response
        if path == STARTUP or (self._is_key(cookies.get(self.key_cookie, "")) and BROWSER_COOKIE in cookies):
            return None
        return PlainTextResponse("Open the whole address that `c2r ui` printed, with its key.", 401)

    def _is_key(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(), self.key.encode())
