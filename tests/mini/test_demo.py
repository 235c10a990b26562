import base64
import json
import re
import shutil
from argparse import Namespace

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf

from c2r import C2RAdapterModule, C2RPipeline
from c2r.cli.main import main
from c2r.errors import UserError
from c2r.files import claimed, shipped
from c2r.media.reader import probe
from c2r.media.video import Video
from c2r.media.writer import write_video
from c2r.metrics.perceptual import Perceptual
from c2r.mini.demo import report, run
from c2r.mini.demo.scores import compare, try_seeds
from c2r.mini.demo.stills import try_keyframes, try_references
from c2r.mini.demo.verdict import ROWS, findings
from c2r.mini.experiments.datasets import World, choose_scenes
from c2r.mini.experiments.workspace import take_over
from c2r.mini.world.appearance import WORDINGS
from c2r.mini.world.scene import Shot
from c2r.prepare.editors.filters import LOOKS
from c2r.workflow.workspace import SHARDS
from tests import tiny

HOSTILE = "<script>alert(1)</script> {{ 7 * 7 }}"


class HalfSizePerceptual(Perceptual):
    def forward(self, first, second):
        return super().forward(first[..., ::2, ::2], second[..., ::2, ::2])


@pytest.fixture
def settings(root, monkeypatch):
    """The demo's own settings, with tiny models and two steps a stage."""
    monkeypatch.setattr(report, "Perceptual", lambda: HalfSizePerceptual(str(root / "vgg")))
    monkeypatch.setattr("c2r.mini.demo.showcase.NUM_FRAMES", 5)
    monkeypatch.setattr("c2r.mini.palette.NUM_FITTED_PIXELS", 2000)
    settings = OmegaConf.to_container(OmegaConf.load(shipped("configs/demo/full.yaml")))
    settings["pairs"]["count"] = settings["clips"]["count"] = 6
    settings["held_out"]["num_frames"], settings["world"]["num_scenes"] = 2, 3
    settings["no_colour"] = {"num_scenes": 1, "num_seeds": 2, "num_frames": 5}
    settings |= {"references": {"num_scenes": 2, "num_windows": 2}, "keyframes": {"num_scenes": 1, "num_frames": 4}}
    short = {"trainer.max_steps": 2, "trainer.log_every_n_steps": 1, "checkpoint.every_seconds": 0}
    return settings | tiny.mini_settings(SHARDS, root, **short)


def videos_in(page):
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    return [probe(base64.b64decode(source.removeprefix("data:video/mp4;base64,"))) for source in sources]


@pytest.mark.smoke
def test_the_worlds_demo_is_pair_free_uses_both_experts_and_opens_with_four_prompts(
    root, tmp_path, tmp_path_factory, settings
):
    run.Demo(tmp_path, None, settings).complete()
    assert not any("coarse" in key for sample in tiny.samples_of(tmp_path / "data/clips")["train"] for key in sample)
    pipeline, calls = C2RPipeline.from_pretrained(tmp_path / "model"), []
    for number, expert in pipeline.model.prior.experts.items():
        expert.register_forward_hook(lambda *_, number=number: calls.append(number))
    pipeline(tiny.panning_video(0, 1), "red shapes")
    assert len(calls) > 2 and set(calls) == {0, 1}

    metrics, page = json.loads((tmp_path / "metrics.json").read_text()), (tmp_path / "report.html").read_text("utf-8")
    assert metrics["num_scenes"] == 3 and metrics["unseen_combinations"]["num_scenes"] == 1
    assert len(videos_in(page.partition("<h2>")[0])) == 1 + 4
    assert "The model barely follows the coarse video." in page
    assert len(videos_in(page.partition("Stills decide the look")[2].partition("<h2>")[0])) == 4
    assert "A reference is sometimes missed." in page

    short = {"trainer.max_steps": 1, "data.batch_size": 2}
    tiny_run = {"held_out": {"num_frames": 1}, "world": {"num_scenes": 1}, "vgg": str(root / "vgg")}
    tiny_run |= {
        "distillation": short | {"model.num_teacher_steps": 1},
        "adapter": short | {"model.widths.control": 32},
    }
    tiny_run["adapter"]["model.widths.fusion"] = 32
    (tmp_path / "few.yaml").write_text(json.dumps(tiny_run))
    output = tmp_path_factory.mktemp("few-steps")
    options = ["--demo", tmp_path, "--config", tmp_path / "few.yaml", "--output", output]
    assert main(["experiment", "few-steps", *map(str, options)]) == 0
    scores, leads = json.loads((output / "few-steps.json").read_bytes()).values()
    assert len({row["psnr"]["mean"] for row in scores.values()}) == len(scores) == 6 and len(leads) == 3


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
    assert capsys.readouterr().err.count("already there") == 6

    for shards in ("pairs", "clips", "cache"):
        scenes = json.loads((output / "data" / shards / "index.json").read_text())["scenes"]
        assert set(scenes["train"]) == set(tiny.SCENES) - set(demo.dataset.splits["test"])
    metrics = json.loads((output / "metrics.json").read_text())
    assert set(metrics) == {*ROWS, "looks", "num_scenes"} and set(metrics["looks"]) == set(LOOKS)
    for row in ROWS:
        for measure in ("psnr", "lpips"):
            assert metrics[row][measure] == pytest.approx(np.mean([s[row][measure] for s in metrics["looks"].values()]))

    page = (output / "report.html").read_text(encoding="utf-8")
    assert "not the paper's quality" in page and ", ".join(demo.dataset.splits["test"]) in page
    assert "<script" not in page and "&lt;script&gt;alert(1)&lt;/script&gt; {{ 7 * 7 }}" in page
    assert page.count("<polyline") == 4
    assert "does not beat a blur that learns nothing" in page
    assert [video.num_frames(16) for video in videos_in(page)] == [2] * (1 + 1 + 2)


class StandIn:
    """A pipeline that answers with a function of the video, the prompt, the seed and the stills."""

    fps = 16
    model = Namespace(
        clip=Namespace(num_frames=2),
        prior=Namespace(
            shape=Namespace(frames_per_latent=1), device="cpu", encode_video=torch.clone, decode_video=torch.clone
        ),
    )

    def __init__(self, answer):
        self.answer = answer

    def __call__(self, video, prompt, seed=0, control=True, **stills):
        return Video(self.answer(video if control else np.zeros_like(video), prompt, seed, stills), 16)


def test_the_verdict_tells_a_perfect_model_from_one_that_copies_its_input(root, settings):
    world, perceptual = World(settings), HalfSizePerceptual(str(root / "vgg"))
    clips, colours = list(world.held_out()), ["red", "blue"]
    scenes = {coarse[0].tobytes(): clip.judge.scene for clip in clips for coarse in clip.coarse.values()}

    def render(video, prompt, seed, stills):
        if not (scene := scenes.get(video[0].tobytes())):
            return video
        words = {"colour": colours[seed % 2]} | {
            name: word for word in prompt.split() for name, values in WORDINGS.items() if word in values
        }
        return Shot(scene, (96, 64), len(video)).finished(None if stills else scene.appearance._replace(**words))

    for answer, is_good in ((render, True), (lambda video, *_: video, False)):
        pipeline = StandIn(answer)
        metrics = compare(clips, pipeline, perceptual)[1]
        metrics["no_colour"] = try_seeds(pipeline, world.scenes()[:1], 2, 3)
        metrics["references"] = try_references(pipeline, world.scenes()[:2], 2)
        metrics["keyframes"] = try_keyframes(pipeline, world.scenes()[:1], 4)
        verdict = [finding.holds for finding in findings(metrics)]
        assert all(verdict) if is_good else not any(verdict[:4] + verdict[5:])
    assert metrics["generated"] == metrics["coarse_input"] == metrics["wrong_prompt"] != metrics["wrong_control"]
    assert metrics["keyframes"]["pasted"]["jump"] > 5 and metrics["references"]["reference_alone"]["iou"] < 0.5


def test_another_run_is_moved_aside_and_a_foreign_folder_is_refused(tmp_path):
    take_over(tmp_path / "demo", "demo", {"settings": "a"})
    (tmp_path / "demo/report.html").write_text("first")
    take_over(tmp_path / "demo", "demo", {"settings": "a"})
    assert (tmp_path / "demo/report.html").exists()
    take_over(tmp_path / "demo", "demo", {"settings": "b"})
    assert not (tmp_path / "demo/report.html").exists()
    assert (tmp_path / "demo/earlier-1/report.html").read_text() == "first"
    with pytest.raises(UserError, match="not a demo's folder"):
        take_over(tmp_path, "demo", {})
    (tmp_path / "demo.json").write_text('{"mine": 1}')
    with pytest.raises(UserError, match="not a demo's folder"):
        take_over(tmp_path, "demo", {})
    assert (tmp_path / "demo.json").read_text() == '{"mine": 1}'


def test_footage_is_never_moved_aside(root, tmp_path, refused):
    take_over(tmp_path, "demo", {"settings": "earlier"})
    for seed in range(3):
        write_video(tmp_path / f"data/mine/{seed}.mp4", tiny.panning_video(seed, 40), 16)
    assert "which this demo writes" in refused("demo", "--footage", tmp_path / "data/mine", "--output", tmp_path)
    assert len(list(tmp_path.glob("data/mine/*.mp4"))) == 3


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("demo", "report.html"),
        ("experiment study", "study.json"),
        ("eval gap --bridge b --renders r --videos v", "gap.json"),
    ],
)
def test_a_second_run_on_one_output_is_refused(tmp_path, refused, command, result):
    with claimed(tmp_path / result):
        assert "Another run is writing" in refused(*command.split(), "--output", tmp_path)


def test_footage_too_short_to_hold_out_is_refused(root):
    with pytest.raises(UserError, match=r"0 of them 2\.00 s or longer"):
        choose_scenes(root / "footage", 2, 12)
