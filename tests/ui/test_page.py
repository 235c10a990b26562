"""The page in a browser. The tests share one server and one browser, and the first two share a tab."""

import io
import re
import shutil
import zipfile
from urllib.parse import urlsplit

import av
import httpx
import numpy as np
import pytest
from PIL import Image

from c2r.cli.ui import write_example
from c2r.generation.load_options import LoadOptions
from c2r.ui.generator import TakeGenerator
from c2r.ui.server import serving
from c2r.ui.takes import TakeFolder
from c2r.ui.workspace import Workspace
from tests import clips, processes
from tests.ui.waiting import wait_until

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
PROMPT = "a <b>room</b> {{ 1 + 1 }} ${1 + 1} `"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 500}


@pytest.fixture(scope="module")
def server(stills_model, tmp_path_factory):
    """The workspace, and the page's address. Gradio's variables ask for all that the page must not do."""
    root = tmp_path_factory.mktemp("page")
    with pytest.MonkeyPatch.context() as patch, TakeFolder(root / "takes") as folder:
        wishes = {"SHARE": "true", "SERVER_NAME": "127.0.0.2", "TEMP_DIR": root / "open", "ALLOWED_PATHS": root}
        for name, value in wishes.items():
            patch.setenv(f"GRADIO_{name}", str(value))
        patch.setattr("gradio.networking.setup_tunnel", lambda *_, **__: pytest.fail("asked for a share link"))
        patch.setattr("c2r.cli.ui.EXAMPLE_SIZE", (48, 32))
        workspace = Workspace(TakeGenerator(folder, [str(stills_model)], LoadOptions(device="cpu")), write_example)
        with serving(workspace, processes.free_port()) as (app, address):
            assert app.server.config.host == "127.0.0.1" and not app.share and not app.analytics_enabled
            yield workspace, address
        assert not (root / "open").exists()
    assert not folder.uploads.exists()


@pytest.fixture(scope="module")
def open_tab(server):
    """Opens a tab in the browser of that name. No tab may ask another host for anything, or have a script fail."""
    if not BROWSER:
        pytest.skip("needs Chromium on the PATH")
    address, browsers, faults = server[1], {}, []
    expect.set_options(timeout=60_000)

    def open_tab(name, size):
        if name not in browsers:
            browsers[name] = chromium.new_context()
            browsers[name].set_default_timeout(60_000)
        tab = browsers[name].new_page()
        tab.set_viewport_size(size)
        tab.on("request", lambda one: urlsplit(one.url).hostname in ("127.0.0.1", None) or faults.append(one.url))
        tab.on("pageerror", faults.append)
        tab.goto(address)
        expect(tab.get_by_text("Upload a shot, or try the example.")).to_be_visible()
        return tab

    with playwright.sync_playwright() as driver:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        chromium = driver.chromium.launch(executable_path=BROWSER, args=offline)
        yield open_tab
    assert not faults


@pytest.fixture(scope="module")
def tab(open_tab):
    return open_tab("mine", DESKTOP)


def press(tab, name):
    tab.get_by_role("button", name=name).first.click()


def upload(tab, path):
    field = tab.locator("#field-video")
    if field.get_by_label("Clear").count():
        field.get_by_label("Clear").click()
    field.locator("input[type=file]").set_input_files(path)


def test_from_upload_to_takes_and_back(tab, server, shot, tmp_path):
    viewer = tab.locator("#viewer")
    upload(tab, shot)
    expect(viewer).to_contain_text("my render.mov, frames 0-8, 48×32, 16 fps")
    expect(viewer.locator("video")).to_have_js_property("videoWidth", 48)
    tab.get_by_label("Prompt", exact=True).fill(PROMPT)
    tab.get_by_label("Seeds").fill("7 8")
    press(tab, "Masks and mattes")
    tab.locator("#painter canvas").click(position={"x": 30, "y": 30})
    press(tab, "Keep what is painted")
    expect(tab.locator("#field-keep")).to_contain_text("painted-matte")
    expect(tab.locator("#mattes img")).to_have_js_property("naturalWidth", 48)
    press(tab, "Generate")
    expect(viewer).to_contain_text("seed 8")
    expect(viewer.locator(".prompt")).to_have_text(PROMPT)
    expect(viewer.locator("video.leader")).to_have_js_property("videoWidth", 48)
    expect(viewer.locator("video.follower")).to_have_js_property("paused", False)
    with tab.expect_download() as download:
        viewer.get_by_role("link", name="Download").click()
    number = max(server[0].folder.takes())
    assert download.value.suggested_filename == f"my render-take{number:03d}.mp4"
    record = clips.record_of(download.value.path())
    assert (record["prompt"], record["seed"]) == (PROMPT, 8)
    matte = np.array(Image.open(server[0].folder.take(number).folder / "inputs/keep/painted-matte.png"))
    assert matte[:8, :8].max() == 255 and not matte[8:].any()

    press(tab, f"Compare with take {number - 1}")
    expect(viewer.get_by_role("row")).to_have_text(["Seeds78"])
    (tmp_path / "notes.mp4").write_text("hello")
    upload(tab, tmp_path / "notes.mp4")
    expect(tab.get_by_role("alert")).to_have_text(re.compile(r"^\s*notes.mp4 is damaged"))
    expect(viewer.locator("video, a")).to_have_count(0)
    press(tab, f"Show take {number - 1}")
    press(tab, "Redo part of it")
    expect(tab.get_by_label("Into take")).to_have_value(str(number - 1))
    expect(tab.locator("#field-video")).to_contain_text("my render")
    expect(tab.get_by_role("alert")).to_have_count(0)


def test_a_job_survives_a_reload_and_another_tabs_cancel(tab, open_tab, server, gate):
    gate.clear()
    queue, status = server[0].queue, tab.locator("#status")
    press(tab, "Try the example")
    expect(status).to_contain_text("Generating, 40%")
    expect(status.get_by_alt_text("Rough preview")).to_have_js_property("naturalWidth", 48)
    press(tab, "Cancel")
    expect(status).to_contain_text("Cancelled.")
    with tab.expect_response(lambda response: "my own" in (response.request.post_data or "")):
        tab.get_by_label("Prompt", exact=True).fill("my own")
    tab.get_by_role("button", name="Generate").dblclick()
    expect(status).to_contain_text("Generating, 40%")
    tab.reload()
    expect(status).to_contain_text("Generating, 40%")
    expect(tab.get_by_label("Prompt", exact=True)).to_have_value("my own")
    expect(tab.locator("#field-video")).to_contain_text("example")
    [job] = queue.active

    second = open_tab("mine", DESKTOP)
    press(second, "Try the example")
    waiting = second.locator(".job", has_text="Waiting for 1 job")
    waiting.get_by_role("button", name="Cancel").click()
    expect(second.locator("#status")).to_contain_text("Cancelled.")
    second.close()
    assert queue.active == [job] and job.state == "running"
    gate.set()
    expect(tab.locator("#viewer .prompt")).to_have_text("my own")
    expect(status.locator(".card")).to_have_count(0)
    tab.close()


def test_a_phone_sees_its_errors_and_not_another_browsers_job(open_tab, server, shot, gate):
    gate.clear()
    workspace = server[0]
    workspace.try_example(workspace.tab("another browser", "tab"), workspace.defaults.model)
    phone = open_tab("phone", PHONE)
    upload(phone, shot)
    expect(phone.locator("#viewer video")).to_be_attached()
    press(phone, "Generate")
    expect(phone.get_by_role("alert")).to_contain_text("The prompt is empty")
    expect(phone.get_by_role("alert")).to_be_in_viewport(ratio=1)
    assert not phone.get_by_role("button", name="Cancel").count() and len(workspace.queue.active) == 1
    assert phone.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    phone.close()


@pytest.fixture
def client(server):
    with httpx.Client(base_url=server[1].partition("?")[0], trust_env=False) as client:
        assert client.get(server[1]).status_code == 303
        yield client


def test_it_answers_only_to_its_key_its_own_name_and_its_own_pages(client, server):
    def status(path="/config", **headers):
        return client.get(path, headers=headers).status_code

    assert status() == status(Host="localhost:9", Origin="http://localhost:9") == 200  # through an SSH tunnel
    assert status(Host="other.example") == 400
    assert {status(Origin=origin) for origin in ("https://other.example", "http://127.0.0.1:9", "null")} == {403}
    folder = server[0].folder.path
    for path in (f"/gradio_api/file={folder}/.c2r-key", f"/gradio_api/file={client.base_url}config"):
        assert status(path) == 403
    assert status("/uploads/%2E%2E/poster.jpg") == status("/takes/999/poster.jpg") == 404
    client.cookies.clear()
    assert {status(path) for path in ("/", "/config", "/takes/1/poster.jpg", "/?key=", "/?key=é")} == {401}


def test_previews_are_of_a_kind_that_safari_plays_and_frames_download_as_a_zip(client, server, shot):
    workspace = server[0]
    tab = workspace.tab("script", "tab")
    workspace.edit(tab, video=[shot], prompt="a room", format="exr", frames="2-3")
    workspace.generate(tab)
    wait_until(lambda: not workspace.queue.active)
    [take] = workspace.shown(tab)
    videos = [f"/takes/{take.number}/preview.mp4", f"/takes/{take.number}/input.mp4"]
    for url in [*videos, f"/uploads/{tab.input.folder.name}/input.mp4"]:
        start, content = client.get(url, headers={"Range": "bytes=0-1"}), client.get(url).content
        assert (start.status_code, start.headers["content-type"], len(start.content)) == (206, "video/mp4", 2)
        assert content.index(b"moov") < content.index(b"mdat") and b"avc1" in content
        with av.open(io.BytesIO(content)) as container:
            codec = container.streams.video[0].codec_context
            assert (codec.name, codec.profile, codec.pix_fmt) == ("h264", "High", "yuv420p")
    names = zipfile.ZipFile(io.BytesIO(client.get(f"/takes/{take.number}/download").content)).namelist()
    assert len([name for name in names if name.endswith(".exr")]) == 2
    assert client.get(f"/takes/{take.number}/take.json").status_code == 404
