import base64
import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import HfApi, constants

from c2r import C2RPipeline
from c2r.cli.main import main
from tests import tiny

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
        if "/resolve/" in path:
            self.reply(hub.files[path.split("/", 5)[5]])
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
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("HF_TOKEN", "made-up")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        values = {"ENDPOINT": address, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_CACHE": str(tmp_path / "cache")}
        for name, value in (values | {"HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_XET": True}).items():
            monkeypatch.setattr(constants, name, value)
        assert HfApi().endpoint == address
        yield server
        server.shutdown()


def test_a_push_is_private_and_loads_again_without_its_code(trained, tmp_path, hub):
    model = shutil.copytree(trained / "model", tmp_path / "model")
    (model / "notes.txt").write_text("private")
    assert main(["push", str(model), "me/mini"]) == 0
    card = huggingface_hub.ModelCard(hub.files["README.md"].decode())
    assert hub.private and "notes.txt" not in hub.files and card.data.library_name == "c2r"
    assert "`dino`: see that model's own terms" in card.text and "`t5`" in card.text and str(trained) not in card.text

    hub.files["prior/vae/evil.py"] = b"raise SystemExit"
    video = tiny.panning_video(0, 5)
    fetched, own = (C2RPipeline.from_pretrained(name, device="cpu")(video, "a") for name in ("me/mini", model))
    assert np.array_equal(fetched.frames, own.frames) and fetched.record["model"] == "me/mini"
    assert not list((tmp_path / "cache").rglob("*.py"))


def test_nothing_becomes_public_by_accident(trained, hub, refused):
    hub.private = False
    assert "exists and is public" in refused("push", trained / "bridge", "me/mini")
    assert "give its id as --encoder" in refused("push", trained / "bridge", "me/mini", "--public")
    assert not hub.files
    assert main(["push", str(trained / "bridge"), "me/mini", "--public", "--encoder", "facebook/dinov2-small"]) == 0
    assert not any(str(trained).encode() in content for content in hub.files.values())
    assert b"`facebook/dinov2-small`: Apache-2.0" in hub.files["README.md"]
