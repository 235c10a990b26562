import base64
import hashlib
import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

import pytest
from huggingface_hub import HfApi, constants

COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    """The few routes of the hub's HTTP API that a push and a download use, for one repository."""

    def log_message(self, *_):
        pass

    def reply(self, content, status=200):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {
            "Content-Length": len(body),
            "ETag": hashlib.sha1(body).hexdigest(),
            "X-Repo-Commit": COMMIT,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def do_POST(self):
        hub, body, address = self.server, self.rfile.read(int(self.headers["Content-Length"])), constants.ENDPOINT
        if self.path.endswith("/create"):
            is_new, asked = hub.private is None, json.loads(body)
            hub.private = asked.get("private", asked.get("visibility") == "private") if is_new else hub.private
            self.reply({"url": f"{address}/me/mini"}, 200 if is_new else 409)
        elif "/preupload/" in self.path:
            self.reply(
                {"files": [f | {"uploadMode": "regular", "shouldIgnore": False} for f in json.loads(body)["files"]]}
            )
        elif "/commit/" in self.path:
            files = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
            hub.files |= {file["path"]: base64.b64decode(file["content"]) for file in files}
            self.reply({"commitUrl": f"{address}/me/mini/commit/{COMMIT}", "commitOid": COMMIT})
        else:
            self.reply({})

    def do_GET(self):
        hub, path = self.server, unquote(urlparse(self.path).path)
        if hub.is_gated:
            self.send_response(403)
            self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()
        elif "/resolve/" in path:
            content = hub.files[name := path.split("/", 5)[5]]
            if span := self.headers["Range"]:
                first, last = map(int, span.removeprefix("bytes=").split("-"))
                content = content[first : last + 1]
            hub.sent[name] += len(content) * (self.command == "GET")
            self.reply(content, 206 if span else 200)
        elif "/tree/" in path:
            self.reply(
                [
                    {"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                    for n, c in hub.files.items()
                ]
            )
        else:
            siblings = [{"rfilename": name} for name in hub.files]
            self.reply({"id": "me/mini", "sha": COMMIT, "private": hub.private, "siblings": siblings})

    do_HEAD = do_GET


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.private, address = {}, None, f"http://127.0.0.1:{server.server_port}"
        server.sent, server.is_gated = Counter(), False
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("HF_TOKEN", "made-up")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        values = {"ENDPOINT": address, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_CACHE": str(tmp_path / "cache")}
        values["HF_ASSETS_CACHE"] = str(tmp_path / "assets")
        for name, value in (values | {"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_XET": True}).items():
            monkeypatch.setattr(constants, name, value)
        assert HfApi().endpoint == address
        yield server
        server.shutdown()
