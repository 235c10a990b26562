"""The official client against a loopback server that answers as the API is documented to."""

import base64
import email
import hashlib
import http.server
import json
import shutil
import signal
import sys
import threading
import time

import grimp
import numpy as np
import pytest
from PIL import Image

from c2r.cli.main import main
from c2r.data.shards import read_index
from c2r.media.frames import decode_png, encode_png, resize
from c2r.plugins import load_plugin
from c2r.prepare.editors import paid_calls
from c2r.prepare.editors.prompted import KEEP_LAYOUT, PROMPTS
from c2r.prepare.footage.excerpts import View
from tests import tiny

KEY = "sk-test-0123456789abcdef"
NUM_STILLS = 10


class Api(http.server.BaseHTTPRequestHandler):
    """Its edit inverts the image. `server.script` maps the number of a request to an error or to another picture."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        parts = email.message_from_bytes(
            f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body
        ).get_payload()
        images = [part.get_payload(decode=True) for part in parts if part.get_content_type() == "image/png"]
        fields = {
            p.get_param("name", header="content-disposition"): p.get_payload() for p in parts if not p.get_filename()
        }
        server, key = self.server, self.headers["Authorization"].removeprefix("Bearer ")
        with server.lock:
            action = server.script.get(len(server.requests))
            server.requests.append(fields | {"images": [hashlib.sha256(image).hexdigest() for image in images]})
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        if action is signal.SIGINT:
            action = signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.1)
        time.sleep(0.01)
        width, height = map(int, fields["size"].split("x"))
        is_valid = not (width % 16 or height % 16) and 655_360 <= width * height <= 8_294_400
        if key != KEY:
            action = (401, "invalid_api_key")
        elif self.path != "/v1/images/edits" or not is_valid or {"input_fidelity", "response_format"} & set(fields):
            action = (400, "invalid_value")
        if isinstance(action, tuple):
            status, answer = action[0], {"error": {"message": f"No, {key}.", "type": action[-1], "code": action[1]}}
        else:
            edited = resize(255 - decode_png(images[0]), (96, 64)) if action is None else action
            status, answer = 200, {"created": 0, "data": [{"b64_json": base64.b64encode(encode_png(edited)).decode()}]}
        with server.lock:
            server.in_flight -= 1
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def api(monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        server.requests, server.script, server.in_flight, server.most_in_flight = [], {}, 0, 0
        server.lock = threading.Lock()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setattr(paid_calls, "RETRY_SECONDS", (0, 0))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def job(root, tmp_path):
    return lambda *more: tiny.prepare(
        "pairs-openai", root / "footage", tmp_path / "out", "fps=1.6", "alignment=null", *more
    )


ONE_LOOK = "looks=[coarse-anime]"


def test_a_pilot_then_the_rest_and_nothing_is_paid_for_twice(api, job, tmp_path, capsys):
    assert main(job("max_calls=40", "workers=3")) == 0
    printed = capsys.readouterr().err
    assert len(api.requests) == 20 and "up to 40 calls" in printed and not (tmp_path / "out").exists()
    assert str(next(tmp_path.glob("out.responses/pilot-*.png"))) in printed

    assert main(job("max_calls=40", "workers=3")) == 0
    assert len(api.requests) == len({json.dumps(request) for request in api.requests}) == 4 * NUM_STILLS
    assert 2 <= api.most_in_flight <= 3
    assert {request["model"] for request in api.requests} == {"gpt-image-2.6-flare"}
    assert len({request["prompt"] for request in api.requests}) == 4
    for sample in tiny.samples_of(tmp_path / "out")["train"]:
        real, twin = (decode_png(sample[name]).astype(int) for name in ("real.png", "look.coarser-geometry.png"))
        assert np.abs(255 - twin - real).mean() < 2

    again = [f"responses={tmp_path / 'out.responses'}", "val=[red]", f"--output={tmp_path / 'again'}"]
    assert main(job("max_calls=40", *again)) == 0
    assert len(api.requests) == 4 * NUM_STILLS and len(tiny.origins(tmp_path / "again")) == NUM_STILLS
    assert KEY not in printed + capsys.readouterr().err
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_the_cap_is_required_and_holds_across_restarts_and_parts(api, job, tmp_path, refused):
    assert "max_calls=20" in refused(*job())
    assert "without --part" in refused(*job("max_calls=25"), "--part=1/2")
    assert main(job("max_calls=25")) == 0
    for part in ("0/2", "1/2", "0/2"):
        assert "All 25 paid calls" in refused(*job("max_calls=25"), f"--part={part}")
    assert len(api.requests) == 25
    assert main(job("max_calls=40")) == 0
    assert len(api.requests) == 40


def test_refusals_and_odd_answers_are_recorded_and_passing_faults_tried_again(api, job, tmp_path):
    square = np.zeros((64, 64, 3), np.uint8)
    api.script = {0: (400, "moderation_blocked"), 1: (429, "rate_limit_exceeded"), 2: (500, None), 4: square}
    for _ in range(2):
        assert main(job(ONE_LOOK, "max_calls=11", "workers=1")) == 0  # a 500 may have been billed, but not a 429
    assert len(api.requests) == NUM_STILLS + 2 and len(tiny.origins(tmp_path / "out")) == NUM_STILLS - 2
    assert read_index(tmp_path / "out", "pairs")["skipped"] == {
        "edits that were refused": 1,
        "edits of another aspect": 1,
    }


@pytest.mark.parametrize(
    ("errors", "cause"),
    [
        ([(429, "insufficient_quota")], "no credit"),
        ([(400, "billing_hard_limit_reached")], "no credit"),
        ([(429, "credit_balance_exhausted", "error")], "no credit"),
        ([(429, "new_code", "insufficient_quota")], "no credit"),
        ([(403, None)], "403"),
        ([(503, None)] * 3, "503"),
    ],
)
def test_what_will_not_pass_stops_the_run_and_keeps_what_was_paid_for(api, job, tmp_path, refused, errors, cause):
    api.script = dict(enumerate(errors, 2))
    line = refused(*job(ONE_LOOK, "max_calls=99", "workers=1"))
    assert cause in line and KEY not in line
    assert len(api.requests) == 2 + len(errors) and len(list(tmp_path.glob("out.responses/*.png"))) == 2


@pytest.mark.parametrize("key", ["", "sk-wrong-key"])
def test_a_missing_or_wrong_key_is_named_but_not_shown(api, job, monkeypatch, refused, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    line = refused(*job("max_calls=99"))
    assert "OPENAI_API_KEY" in line and "wrong" not in line


def test_a_studios_renders_with_references_become_the_coarse_half(api, job, root, tmp_path):
    style = [
        "styles.engine.prompt=Make it a photograph of ${HOME}.",
        f"styles.engine.references=[{root / 'footage/red.mp4'}]",
    ]
    for _ in range(2):
        assert main(job(*style, "reverse=true", "max_calls=2", "max_samples=2")) == 0
    assert main(tiny.prepare("pairs-filters", root / "footage", tmp_path / "stills", "fps=1.6", "max_samples=2")) == 0
    renders = [sample["look.engine.png"] for sample in tiny.samples_of(tmp_path / "out")["train"]]
    assert renders == [sample["real.png"] for sample in tiny.samples_of(tmp_path / "stills")["train"]]
    assert all("photograph of ${HOME}." in r["prompt"] and len(r["images"]) == 2 for r in api.requests)


@pytest.fixture
def stills(tmp_path):
    """A command for a folder with two stills, in a format whose files all have one size."""
    (tmp_path / "in").mkdir()
    for seed, name in enumerate("ab"):
        write_still(tmp_path / f"in/{name}.bmp", seed)
    settings = [ONE_LOOK, "alignment=null", "max_calls=99"]
    return lambda output, *more: tiny.prepare(
        "pairs-openai", tmp_path / "in", tmp_path / output, *settings, f"responses={tmp_path / 'answers'}", *more
    )


def write_still(path, seed):
    Image.fromarray(tiny.panning_video(seed, 1)[0]).save(path)


def test_duplicate_stills_are_paid_for_once(api, stills, tmp_path):
    shutil.copy(tmp_path / "in/a.bmp", tmp_path / "in/copy.bmp")
    write_still(tmp_path / "in/same-pixels.png", 0)
    for _ in range(2):
        assert main(stills("all", "drop=[]")) == 0
    assert len(api.requests) == 2 and len(tiny.origins(tmp_path / "all")) == 4

    shutil.rmtree(tmp_path / "answers")
    Image.open(tmp_path / "in/b.bmp").save(tmp_path / "in/compressed.jpg", quality=95, subsampling=0)
    for _ in range(2):
        assert main(stills("out")) == 0
    assert len(api.requests) == 4 and read_index(tmp_path / "out", "pairs")["skipped"] == {"duplicates": 3}


def test_answers_stored_under_the_former_default_are_used_until_their_still_changes(api, stills, tmp_path):
    def name(parts):
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]

    prompt = hashlib.sha256(f"{PROMPTS['coarse-anime']} {KEEP_LAYOUT}".encode()).hexdigest()
    request, answers = ("gpt-image-2", "medium", tiny.SIZE, prompt), tmp_path / "answers"
    answers.mkdir()
    (answers / f"pilot-{name([request])}.png").touch()
    for still in (tmp_path / "in").iterdir():  # as c2r 0.4 named them
        key = name([*request, 0.0, still.name, still.stat().st_size, View(tiny.SIZE)])
        (answers / f"{key}.png").write_bytes(encode_png(np.zeros((*tiny.SIZE[::-1], 3), np.uint8)))
    assert main(stills("out", "model=gpt-image-2")) == main(stills("out")) == main(stills("new")) == 0
    assert not api.requests and len(tiny.origins(tmp_path / "new")) == 2

    write_still(tmp_path / "in/a.bmp", 5)
    assert main(stills("changed")) == 0
    assert [request["model"] for request in api.requests] == ["gpt-image-2.6-flare"]


def test_ctrl_c_with_one_worker_keeps_the_answer_in_flight(api, stills, tmp_path, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    assert main(stills("out", "workers=1", "max_samples=1")) == 0
    api.script = {1: signal.SIGINT}
    assert main(stills("out", "workers=1")) == 130
    assert main(stills("out", "workers=1")) == 0
    assert len(api.requests) == len(tiny.origins(tmp_path / "out")) == 2


def test_answers_kept_inside_the_input_are_not_taken_for_stills(api, job, root, tmp_path):
    shutil.copy(root / "footage/red.mp4", tmp_path)
    for _ in range(3):
        assert main(job(ONE_LOOK, "max_calls=99", f"--input={tmp_path}")) == 0
    assert len(api.requests) == len(tiny.origins(tmp_path / "out")) == 2


def test_without_the_extra_the_install_command_is_shown(job, tmp_path, monkeypatch, refused):
    monkeypatch.setitem(sys.modules, "openai", None)
    for name in ("gpt_image", "paid_calls"):
        monkeypatch.delitem(sys.modules, f"c2r.prepare.editors.{name}", raising=False)
    load_plugin.cache_clear()
    assert "pip install 'c2r[openai]'" in refused(*job("max_calls=1"))
    assert not list(tmp_path.iterdir())


def test_only_its_own_recipe_imports_openai():
    graph = grimp.build_graph("c2r", include_external_packages=True, cache_dir=None)
    assert graph.find_downstream_modules("openai") == {paid_calls.__name__, "c2r.prepare.editors.gpt_image"}
