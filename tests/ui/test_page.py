import re
import shutil
import threading
from http.client import HTTPConnection
from pathlib import Path

import pytest
from PIL import Image

from c2r import C2RPipeline
from c2r.media.outputs import read_record
from c2r.media.reader import probe
from tests import clips, processes, tiny

ui = pytest.importorskip("c2r.ui.page", reason="needs the ui extra")
playwright = pytest.importorskip("playwright.sync_api")
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@pytest.mark.skipif(not BROWSER, reason="needs Chromium on the PATH")
def test_from_upload_to_download(trained, tmp_path, monkeypatch):
    for name, value in {"SHARE": "true", "SERVER_NAME": "127.0.0.2", "TEMP_DIR": str(tmp_path / "gradio")}.items():
        monkeypatch.setenv(f"GRADIO_{name}", value)
    monkeypatch.setattr("gradio.networking.setup_tunnel", lambda *_, **__: pytest.fail("asked for a share link"))
    pipeline, may_go_on = C2RPipeline.from_pretrained(trained / "model", device="cpu"), threading.Event()
    sample = pipeline.model.sample
    monkeypatch.setattr(pipeline.model, "sample", lambda *a: (sample(*a), may_go_on.wait(30))[0])
    source = clips.write(tmp_path / "my render.avi", tiny.filmed("astronaut", 16), 16)
    (tmp_path / "notes.mp4").write_text("hello")
    app, elsewhere = ui.serve(pipeline, processes.free_port()), []

    def stay_here(route):
        if route.request.url.startswith(app.local_url):
            route.continue_()
        else:
            elsewhere.append(route.request.url)
            route.abort()

    try:
        assert app.server.config.host == "127.0.0.1" and not app.share and not app.analytics_enabled
        with playwright.sync_playwright() as driver:
            offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
            page = driver.chromium.launch(executable_path=BROWSER, args=offline).new_page()
            page.route("**/*", stay_here)

            def start_with(path):
                page.goto(app.local_url)
                page.locator("input[type=file]").set_input_files(path)
                page.get_by_role("link").first.wait_for()
                page.get_by_label("Prompt").fill("a <b>room</b>")
                page.get_by_label("Seed").fill("7")
                page.get_by_label("number input for Strength").fill("0.5")
                page.get_by_role("button", name="Generate").click()

            status = playwright.expect(page.get_by_label("Status"))
            start_with(tmp_path / "notes.mp4")
            status.to_have_value(re.compile("^notes.mp4 is damaged"), timeout=30_000)
            start_with(source)
            page.get_by_text(re.compile(r"Generating.*%", re.DOTALL)).first.wait_for()
            with page.expect_response(lambda response: response.request.method == "POST"):
                page.get_by_role("button", name="Cancel").click()
            may_go_on.set()
            status.to_have_value("Cancelled.", timeout=30_000)
            page.get_by_role("button", name="Generate").click()
            status.to_have_value("Done.", timeout=30_000)
            page.wait_for_function("document.querySelector('video')?.videoWidth == 104")
            with page.expect_download() as download:
                page.get_by_text("Download the result").click()
            download.value.save_as(tmp_path / "got.mp4")
            assert download.value.suggested_filename == "my render-real.mp4"
            page.screenshot(path=tmp_path / "page.png")
        [private] = (tmp_path / "gradio").iterdir()
        assert (
            private.stat().st_mode & 0o077 == 0 and list(private.rglob("*.avi")) and list(private.rglob("*-real.mp4"))
        )
    finally:
        may_go_on.set()
        app.close()
    record = clips.record_of(tmp_path / "got.mp4")
    assert (record["prompt"], record["seed"], record["strength"]) == ("a <b>room</b>", 7, 0.5)
    assert probe(tmp_path / "got.mp4").duration == 1 and not elsewhere


@pytest.fixture
def pipeline(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "gradio"))
    return C2RPipeline.from_pretrained(trained / "model", device="cpu")


def test_it_answers_only_to_its_own_name_and_pages(pipeline):
    port = processes.free_port()

    def status(**headers):
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/config", headers=headers)
        with connection.getresponse() as response:
            connection.close()
            return response.status

    app = ui.serve(pipeline, port)
    try:
        assert status() == status(Host="localhost:9", Origin="http://localhost:9") == 200  # through an SSH tunnel
        assert status(Host=f"other.example:{port}") == 400
        assert {status(Origin=origin) for origin in ("https://other.example", "http://127.0.0.1:9", "null")} == {403}
    finally:
        app.close()


def test_uploads_that_are_not_one_video_are_refused_and_the_record_can_be_left_out(pipeline, tmp_path):
    page = ui.Page(pipeline)
    for name in ("a/1.png", "a/2.png", "b/1.png", "b/mask1.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", tiny.SIZE).save(tmp_path / name)
    clips.write(tmp_path / "v.mp4", tiny.panning_video(0, 2), 16)

    def generate(*names, record=True):
        return page.generate([str(tmp_path / n) for n in names], "a room", 1, 0, 16, record, progress=lambda *_: None)

    assert "Two uploads are named 1.png" in generate("a/1.png", "a/2.png", "b/1.png")[2]
    assert "v.mp4 and mask1.png are not" in generate("v.mp4", "b/mask1.png")[2]
    assert "2.png and mask1.png are not" in generate("a/1.png", "a/2.png", "b/mask1.png")[2]
    for record in (True, False):
        both, _, status = generate("a/1.png", "a/2.png", record=record)
        videos = list(Path(both).parent.glob("*.mp4"))
        assert status == "Done." and [bool(read_record(video)) for video in videos] == [record] * 2
