import base64
import json
import re
import shutil

import numpy as np
import pytest
from omegaconf import OmegaConf

from c2r import C2RAdapterModule
from c2r.demo import comparison, run
from c2r.errors import UserError
from c2r.experiments import samples
from c2r.experiments.scenes import choose_scenes
from c2r.experiments.workspace import claim
from c2r.files import shipped
from c2r.media.reading import VIDEO_SUFFIXES, probe, read_frames
from c2r.media.video import Video
from c2r.models.bridge import Coarsener
from c2r.models.perceptual import Perceptual
from c2r.prepare.looks import LOOKS
from c2r.prepare.recipes import load_recipe
from c2r.prepare.sources import find_sources
from tests import tiny

ROWS = {"generated", "coarse_input", "wrong_control", "prior_only"}
HOSTILE = "<script>alert(1)</script> {{ 7 * 7 }}"


@pytest.fixture
def settings(root, monkeypatch):
    """The demo's own settings, with tiny models and two steps a stage."""
    monkeypatch.setattr(run, "Perceptual", lambda: Perceptual(str(root / "vgg")))
    settings = OmegaConf.to_container(OmegaConf.load(shipped("configs/demo/full.yaml")))
    settings["pairs"]["count"] = settings["clips"]["count"] = 6
    settings["held_out"]["num_frames"] = 9
    for name in run.EXPORTS:
        made_here = ("model.decoder", "model.prior", "model.bridge")
        options = {key: value for key, value in tiny.model_options(name, root).items() if key not in made_here}
        settings[name] = {key: str(value) for key, value in options.items()}
        settings[name] |= {"trainer.max_steps": 2, "data.batch_size": 2, "trainer.log_every_n_steps": 1}
        settings[name] |= {"checkpoint.every_seconds": 0}
    return settings


@pytest.mark.smoke
def test_the_demo_picks_up_after_an_interruption_and_reports(root, tmp_path, settings, monkeypatch, capsys):
    footage, output = shutil.copytree(root / "footage", tmp_path / "footage"), tmp_path / "my demo"
    (footage / "metadata.csv").write_text("file_name,caption\n" + "".join(f"{s}.mp4,{HOSTILE}\n" for s in tiny.SCENES))
    steps, step = [], C2RAdapterModule.training_step

    def stop_once(self, batch):
        steps.append(self.global_step)
        if steps == [0, 1]:
            raise InterruptedError
        return step(self, batch)

    monkeypatch.setattr(C2RAdapterModule, "training_step", stop_once)
    with pytest.raises(InterruptedError):
        run.Demo(output, footage, settings).complete()
    capsys.readouterr()
    demo = run.Demo(output, footage, settings)
    demo.complete()
    assert steps == [0, 1, 1]
    assert capsys.readouterr().err.count("already there") == 8

    for shards in ("pairs", "clips", "cache"):
        scenes = json.loads((output / "data" / shards / "index.json").read_text())["scenes"]
        assert set(scenes["train"]) == set(tiny.SCENES) - set(demo.splits["test"])
    metrics = json.loads((output / "metrics.json").read_text())
    assert set(metrics) == ROWS | {"looks"} and set(metrics["looks"]) == set(LOOKS)
    for row in ROWS:
        for measure in ("psnr", "lpips"):
            assert metrics[row][measure] == pytest.approx(np.mean([s[row][measure] for s in metrics["looks"].values()]))

    page = (output / "report.html").read_text(encoding="utf-8")
    assert "not the paper's quality" in page and ", ".join(demo.splits["test"]) in page
    assert "<script" not in page and "&lt;script&gt;alert(1)&lt;/script&gt; {{ 7 * 7 }}" in page
    assert page.count("<polyline") == 4
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    videos = [probe(base64.b64decode(source.removeprefix("data:video/mp4;base64,"))) for source in sources]
    assert [(video.size, video.num_frames(16)) for video in videos] == [((8 * 98, 8 * 66), 9)] * 2


def test_generation_is_driven_by_the_true_coarse_video_and_the_wrong_one_by_another_scenes(trained, tmp_path):
    class Echo:
        fps = 16

        def __call__(self, video, prompt, control=True):
            return Video(video if control else np.zeros_like(video), 16)

    settings = {
        "input": str(trained / "footage"),
        "output": str(tmp_path),
        "size": [48, 32],
        "num_frames": 17,
    }
    load_recipe([shipped("data_recipes/folder.yaml")], settings | {"test": 1}).run()
    perceptual = Perceptual(str(trained / "vgg"))
    scenes, metrics = comparison.compare(tmp_path, Echo(), Coarsener.load(trained / "bridge"), perceptual)
    assert metrics["generated"] == metrics["coarse_input"]
    assert metrics["wrong_control"]["psnr"] < metrics["generated"]["psnr"] - 5
    errors = [np.mean((s.panels["flat-coarse"][0] / 255 - s.panels["flat-coarse"][1] / 255) ** 2) for s in scenes]
    assert metrics["looks"]["flat-coarse"]["coarse_input"]["psnr"] == pytest.approx(np.mean(-10 * np.log10(errors)))


def test_another_run_is_moved_aside_and_a_foreign_folder_is_refused(tmp_path):
    claim(tmp_path / "demo", "demo", {"footage": "a"})
    (tmp_path / "demo/report.html").write_text("first")
    claim(tmp_path / "demo", "demo", {"footage": "a"})
    assert (tmp_path / "demo/report.html").exists()
    claim(tmp_path / "demo", "demo", {"footage": "b"})
    assert not (tmp_path / "demo/report.html").exists()
    assert (tmp_path / "demo/earlier-1/report.html").read_text() == "first"
    with pytest.raises(UserError, match="not a demo's folder"):
        claim(tmp_path, "demo", {})


def test_footage_too_short_to_hold_out_is_refused(root):
    with pytest.raises(UserError, match=r"0 of them 2\.00 s or longer"):
        choose_scenes(root / "footage", 2, 12)


def test_the_built_in_footage_moves_without_cuts_and_its_held_out_scenes_are_long_enough(tmp_path):
    samples.write_samples(tmp_path / "footage")
    sources = {source.scene: source for source in find_sources(tmp_path / "footage", VIDEO_SUFFIXES)}
    assert all(probe(sources[scene].path).num_frames(16) >= 33 for scene in samples.HELD_OUT)
    for source in sources.values():
        change = np.abs(np.diff(np.array(list(read_frames(source.path, size=(96, 64))), int), axis=0)).mean((1, 2, 3))
        assert source.caption and change.mean() > 0.3 and change.max() < 35
