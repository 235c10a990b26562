"""A real ComfyUI on the CPU. COMFYUI names its checkout, and COMFYUI_PYTHON a Python that has it and c2r set up."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import ProxyHandler, build_opener

import pytest

NODES = Path(__file__).parents[1]
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
TIMEOUT = 600


class Server:
    def __init__(self, folder, port, process):
        self.folder, self.address, self.process = folder, f"http://127.0.0.1:{port}", process

    def request(self, path, body=None):
        try:
            with build_opener(ProxyHandler({})).open(self.address + path, body and json.dumps(body).encode()) as reply:
                return json.load(reply)
        except HTTPError as error:
            pytest.fail(error.read().decode())

    def wait_for(self, path):
        deadline = time.monotonic() + TIMEOUT
        while time.monotonic() < deadline and self.process.poll() is None:
            try:
                if reply := self.request(path):
                    return reply
            except URLError:
                pass
            time.sleep(0.2)
        pytest.fail((self.folder / "log").read_text())

    def run(self, nodes):
        """Return the message of the node that failed, if any, and the files that were saved."""
        job = self.request("/prompt", {"prompt": nodes})["prompt_id"]
        history = self.wait_for(f"/history/{job}")[job]
        error = dict(history["status"]["messages"]).get("execution_error", {}).get("exception_message")
        files = [file for output in history["outputs"].values() for file in output.get("images", [])]
        return error, [self.folder / "output" / f["subfolder"] / f["filename"] for f in files if f["type"] == "output"]


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    if not os.environ.get("COMFYUI"):
        pytest.skip("needs a ComfyUI checkout, named by COMFYUI")
    from tests.processes import free_port

    folder, port = tmp_path_factory.mktemp("comfyui"), free_port()
    for name in ("custom_nodes", "input", "models/c2r", "models/diffusion_models", "models/loras", "models/vae"):
        (folder / name).mkdir(parents=True)
    (folder / "custom_nodes/c2r").symlink_to(NODES)
    (folder / "custom_nodes/probe").symlink_to(NODES / "tests/probe")
    command = [
        os.environ.get("COMFYUI_PYTHON", sys.executable),
        Path(os.environ["COMFYUI"], "main.py"),
        *("--cpu", "--offline", "--listen=127.0.0.1", f"--port={port}", f"--base-directory={folder}"),
        "--database-url=sqlite:///:memory:",
    ]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}, stdout=log, stderr=log)
    try:
        server = Server(folder, port, process)
        server.wait_for("/system_stats")
        yield server
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def examples(server):
    """Each example workflow, opened in ComfyUI's own page and turned there into what its Run button sends."""
    from playwright.sync_api import sync_playwright

    assert BROWSER, "needs Chromium on the PATH"
    script = """async name => {
        const workflow = await (await fetch(`/api/workflow_templates/c2r/${name}.json`)).json();
        await app.loadGraphData(workflow);
        return (await app.graphToPrompt()).output;
    }"""
    with sync_playwright() as driver:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        page = driver.chromium.launch(executable_path=BROWSER, args=offline).new_page()
        page.goto(server.address, timeout=TIMEOUT * 1000)
        is_ready = "() => window.app?.graph && window.LiteGraph?.registered_node_types.C2RGenerate"
        page.wait_for_function(is_ready, timeout=TIMEOUT * 1000)
        return {name: page.evaluate(script, name) for name in server.request("/workflow_templates")["c2r"]}
