import threading
from importlib.util import find_spec

import pytest

from c2r import C2RPipeline
from tests import clips, tiny

collect_ignore_glob = [] if find_spec("gradio") else ["test_page.py"]


@pytest.fixture
def gate(monkeypatch):
    """Makes any model slow: while the gate is cleared, it reports 40% and a preview, and waits."""
    gate, lazily = threading.Event(), C2RPipeline.lazily

    def slowly(pipeline, *arguments, on_progress, on_preview, **options):
        if not gate.is_set():
            on_preview(tiny.panning_video(0, 3))
        while not gate.wait(0.02):
            on_progress(0.4)
        return lazily(pipeline, *arguments, on_progress=on_progress, on_preview=on_preview, **options)

    monkeypatch.setattr(C2RPipeline, "lazily", slowly)
    gate.set()
    yield gate
    gate.set()


@pytest.fixture
def shot(tmp_path):
    """ProRes, which no browser but Safari plays."""
    return clips.write(tmp_path / "my render.mov", tiny.filmed("astronaut", 9, tiny.SIZE), 16)
