import functools
import http.server
import itertools
import re
import sys
import threading
from fractions import Fraction
from pathlib import Path

import fsspec
import pytest
import torch

from c2r.cli.main import main
from c2r.data import storage
from c2r.data.clips import ClipDataModule
from c2r.errors import UserError, hide_secrets
from tests import tiny


class Handler(http.server.SimpleHTTPRequestHandler):
    """Python's file server, which ignores ranges, taught to honour them and to fail on request."""

    def do_GET(self):
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not (wanted and self.server.honours_ranges):
            return super().do_GET()
        if self.server.num_failures:
            self.server.num_failures -= 1
            return self.send_error(503)
        content = Path(self.translate_path(self.path)).read_bytes()[int(wanted[1]) : int(wanted[2]) + 1]
        self.server.ranges.append((self.path, wanted[0]))
        self.send_response(206)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(root, monkeypatch):
    monkeypatch.setattr(storage, "RETRY_SECONDS", (0, 0))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=root)) as server:
        server.honours_ranges, server.num_failures, server.ranges = True, 0, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def videos(path, workers=0, count=6, position=0):
    module = ClipDataModule(path, tiny.SIZE, 5, 2, num_workers=workers)
    module.load_state_dict({"step": 0, "position": position})
    return torch.cat([batch.yuv for batch in itertools.islice(module.train_dataloader(), count)])


@pytest.mark.parametrize("workers", [0, 2])
def test_http_gives_what_the_disk_does(root, server, workers):
    assert torch.equal(videos(f"{server.url}/clips/", workers), videos(root / "clips"))


def test_object_storage_gives_what_the_disk_does(root, monkeypatch):
    store = fsspec.filesystem("memory")
    store.put(str(root / "clips"), "/bucket/clips", recursive=True)
    cat_file = store.cat_file  # s3fs takes a version before the range
    monkeypatch.setattr(
        store, "cat_file", lambda path, version_id=None, start=None, end=None: cat_file(path, start, end)
    )
    assert torch.equal(videos("memory://bucket/clips"), videos(root / "clips"))


def test_a_resumed_epoch_fetches_only_what_is_left_of_it(server):
    videos(f"{server.url}/clips", count=4)
    videos(f"{server.url}/clips", count=2, position=8)
    assert len(server.ranges) == len(set(server.ranges)) == 12


def test_a_failed_request_is_tried_again_and_never_taken_for_damage(root, server, caplog):
    server.num_failures = 2
    assert torch.equal(videos(f"{server.url}/clips?signature=hunter2"), videos(root / "clips"))
    assert "hunter2" not in caplog.text
    server.num_failures = 3
    with pytest.raises(UserError, match=r"Cannot read http.*503"):
        videos(f"{server.url}/clips")


def test_what_cannot_be_streamed_is_refused(server):
    with pytest.raises(UserError, match=r"nowhere has no index\.json"):
        videos(f"{server.url}/nowhere")
    with pytest.raises(UserError, match="Cannot open unheard://"):
        videos("unheard://bucket/clips")
    server.honours_ranges = False
    with pytest.raises(UserError, match="ignores range requests"):
        videos(f"{server.url}/clips")


def test_fit_takes_a_url(trained, server, tmp_path):
    assert main(tiny.command("fit", "decoder", trained, tmp_path, data__path=f"{server.url}/pairs")) == 0
    exports = (folder / "weights.safetensors" for folder in (tmp_path / "export", trained / "decoder"))
    assert len({path.read_bytes() for path in exports}) == 1


def test_no_password_or_signature_is_stored_or_printed(trained, server, tmp_path, refused, capsys, monkeypatch):
    def address(path):
        return f"{server.url.replace('//', '//me:hunter2@')}/{path}?signature=hunter2/a"

    arguments = tiny.command("fit", "decoder", trained, tmp_path, data__path=address("pairs"), trainer__max_steps=1)
    monkeypatch.setattr(sys, "argv", ["c2r", *arguments])  # which W&B records
    assert main(arguments) == 0
    with pytest.raises(SystemExit):
        main([*arguments, "--print_config"])
    printed = "".join([*capsys.readouterr(), *sys.argv])
    printed += refused("validate", *arguments[1:], "--ckpt_path", address("nowhere/last.ckpt"))
    printed += refused(*arguments, "--data.path", address("nowhere")) + refused("inspect", address("nowhere"))
    assert "hunter2" not in printed and f"***@127.0.0.1:{server.server_port}/pairs?***" in printed
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://token@host/a; fix it.", "https://***@host/a; fix it."),
        ("s3://key:se/cr@et@bucket/a", "s3://***@bucket/a"),
        ("(url='https://host/a?X-Amz-Signature=1&b=2')", "(url='https://host/a?***')"),
        ("hf://datasets/me/clips@main, http://host:80/a@b", None),
        ("abfs://container@account/a or me@example.org?", None),
    ],
)
def test_only_secrets_are_hidden(text, shown):
    assert hide_secrets(text) == (shown or text)


def test_a_checkpoint_behind_a_url_is_read_as_one_on_disk_is(trained, server, tmp_path, refused, monkeypatch):
    def validate(run):
        return tiny.command("validate", "decoder", trained, tmp_path, ckpt_path=f"{server.url}/{run}/last.ckpt")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    good = "runs/logs/decoder/version_0"
    assert main(validate(good)) == 0
    (trained / "built").mkdir()
    torch.save(torch.load(trained / good / "last.ckpt") | {"extra": Fraction(1, 3)}, trained / "built/last.ckpt")
    assert "more than weights" in refused(*validate("built"))
    assert f"{server.url}/nowhere/last.ckpt" in refused(*validate("nowhere"))
