import re

import pytest

from c2r.cli.main import main
from c2r.media.writer import write_video
from tests import tiny

SMALL = "HuggingFaceTB/SmolVLM-256M-Instruct"


@pytest.mark.hub
def test_only_clips_without_a_caption_get_the_models(tmp_path, monkeypatch):
    monkeypatch.setattr("c2r.prepare.footage.captioner.MAX_TOKENS", 40)
    monkeypatch.setattr("c2r.prepare.footage.captioner.NUM_FRAMES", 1)  # each frame takes the model seconds
    for name in ("chelsea", "coffee"):
        write_video(tmp_path / f"in/{name}.mp4", tiny.filmed(name, 2, (320, 214)), 16)
    (tmp_path / "in/coffee.txt").write_text("Mine.")
    settings = ["size=[320,214]", "num_frames=2", f"captioner={SMALL}"]
    assert main(tiny.prepare("folder", tmp_path / "in", tmp_path / "out", *settings)) == 0
    samples = zip(tiny.origins(tmp_path / "out"), tiny.samples_of(tmp_path / "out")["train"], strict=True)
    captions = {origin.get("captioned_by"): sample["txt"].decode() for origin, sample in samples}
    assert captions[None] == "Mine." and re.search(r"\bcat", captions[SMALL], re.IGNORECASE)


def test_a_captioner_that_cannot_load_stops_the_run_before_any_work(tmp_path, refused):
    write_video(tmp_path / "in/a.mp4", tiny.panning_video(0, 5), 16)
    arguments = tiny.prepare("folder", tmp_path / "in", tmp_path / "out", "num_frames=5", "captioner=/nowhere/at/all")
    assert "Cannot load /nowhere" in refused(*arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
