"""An output of `generate` or `coarsen` is current, or it is made again or refused; nothing else is ever replaced."""

import json
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from c2r import C2RPipeline, files
from c2r.cli.main import main
from c2r.errors import UserError
from c2r.generation.methods.c2r import C2RMethod
from c2r.mini.codec import BlockCodec
from tests import clips, tiny

FRAMES = tiny.panning_video(0, 2)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, trained):
    for name in ("model", "bridge"):
        (tmp_path / name).symlink_to(trained / name)
    monkeypatch.chdir(tmp_path)
    clips.write(Path("in/a.mp4"), FRAMES, 16)


def generate(*more, source="in", output="out", prompt="red"):
    return ["generate", source, "--model", "model", "--prompt", prompt, "--output", output, *map(str, more)]


@pytest.fixture
def failure(capsys):
    def run(arguments):
        capsys.readouterr()
        assert main(arguments) == 1
        return capsys.readouterr().err

    return run


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def write_lora(value):
    weights = {"lora_A.weight": torch.full((1, 128), value), "lora_B.weight": torch.ones(128, 1)}
    save_file({f"transformer.blocks.0.attn1.to_q.{name}": w for name, w in weights.items()}, "l.safetensors")


def test_an_output_counts_as_done_only_if_its_record_is_this_jobs(failure, tmp_path):
    write_lora(0.1)
    Image.new("L", tiny.SIZE, 255).save("mask.png")
    job = generate("--mask", "mask.png", "--lora", "l.safetensors", "--format", "mkv", prompt="é\n\udc80")
    assert main(job) == 0
    before = contents("out")
    assert main(job) == 0 and tmp_path.name not in json.dumps(clips.record_of("out/a.mkv"))
    changes = {
        "seed": ["--seed", "7"],
        "num_inference_steps": ["--steps", "2"],
        "control_range": ["--control-range", "0", "0.5"],
        "hold_colour": ["--free-colour"],
        "preset": ["--preset", "fast"],
        "fp8": ["--fp8"],
        "--no-record": ["--no-record"],
    }
    for name, more in changes.items():
        assert name in failure([*job, *more])
    assert "differs in prompt" in failure([argument.replace("é", "e") for argument in job])
    write_lora(0.2)
    Image.new("L", tiny.SIZE, 0).save("mask.png")
    clips.write(Path("in/a.mp4"), FRAMES[::-1], 16)
    assert "out/a.mkv is out of date: its record differs in input, loras, mask;" in failure(job)
    assert contents("out") == before
    assert main([*job, "--overwrite"]) == 0 and contents("out") != before and main(job) == 0


def test_a_model_is_known_by_its_content(failure):
    assert main(generate()) == 0
    manifest = shutil.copytree("model", "renamed") / Path("c2r.json")
    assert main(generate("--model", "renamed")) == 0
    manifest.write_text(manifest.read_text().replace('"max_overlap_noise": 1.0', '"max_overlap_noise": 0.5'))
    assert "differs in weights" in failure(generate("--model", "renamed"))


def test_frame_folders_and_comparisons_are_kept_current_too(failure):
    job = generate("--format", "png", "--compare")
    assert main(job) == 0
    assert "differs in seed" in failure([*job, "--seed", "1"])
    assert main(generate("--format", "png", "--seed", 1, "--overwrite")) == 0
    assert main([*job, "--seed", "1"]) == 0 and clips.record_of("out/a.compare.mp4")["seed"] == 1
    Path("out/a/000002.png").unlink()
    assert "has 1 of its 2 frames" in failure([*job, "--seed", "1"])


@pytest.mark.parametrize("name", ["a.mp4", "a.compare.mp4"])
@pytest.mark.parametrize("more", [[], ["--overwrite"]])
def test_a_folder_run_never_replaces_a_file_of_the_users(failure, name, more):
    clips.write(Path("in/night", name), FRAMES, 16)
    before = contents("in")
    errors = failure(generate("--compare", *more, output="in/night"))
    assert "never replaced" in errors and "lie in the output folder: 1" in errors and contents("in") == before


def test_no_input_is_replaced_even_if_c2r_made_it(failure):
    assert main(generate()) == 0 and main(generate("--format", "png")) == 0
    before = contents("out")
    assert "is the input" in failure(generate("--overwrite", "--mask", "out/a.mp4"))
    Path("in/b.mp4").symlink_to("../out/a.mp4")
    assert "out/a.mp4 is the input" in failure(generate("--overwrite"))
    Path("linked").mkdir()
    for frame in Path("out/a").glob("*.png"):
        Path("linked", frame.name).symlink_to(frame.absolute())
    assert "is the input" in failure(generate("--overwrite", source="linked", output="out/a"))
    coarsen = ["coarsen", "linked", "--bridge", "bridge", "--look", "flat-coarse", "--output", "out/a", "--overwrite"]
    assert "is the input" in failure(coarsen)
    with pytest.raises(UserError, match="is the input"):
        C2RPipeline.from_pretrained("model")("in/b.mp4", "red").save("out/a.mp4")
    assert before.items() <= contents("out").items()


@pytest.mark.parametrize(("source", "output"), [("in/a.mp4", "out/a.mp4"), ("in", "out")])
def test_two_runs_on_one_output_lose_nothing(failure, monkeypatch, source, output):
    job, window = generate(source=source, output=output), C2RMethod.__call__
    with files.claimed(Path("out/a.mp4")):
        assert "Another run is writing" in failure(job)
    monkeypatch.setattr(C2RMethod, "__call__", lambda *a: Path("out/a.mp4").write_text("mine") and window(*a))
    assert "already exists" in failure(job) and contents("out") == {Path("out/a.mp4"): b"mine"}


def test_what_a_killed_run_left_goes_even_if_the_output_is_current():
    for _ in range(2):
        scratch = files._beside(Path("out/a.mp4"))
        scratch.mkdir(parents=True)
        for leftover in (scratch / "a.mp4", f"{scratch}.lock", f"{scratch}.claim"):
            Path(leftover).touch()
        assert main(generate()) == 0 and list(Path("out").iterdir()) == [Path("out/a.mp4")]


def test_a_result_that_is_not_finite_is_not_written(failure, monkeypatch):
    synthesize = BlockCodec.synthesize
    monkeypatch.setattr(BlockCodec, "synthesize", lambda *a: synthesize(*a) * np.nan)
    assert "finite" in failure(generate()) and not contents("out")


def test_no_failure_of_one_video_stops_a_folder(failure, monkeypatch):
    for name in ("b", "c", "d", "d.compare"):
        shutil.copy("in/a.mp4", f"in/{name}.mp4")
    Path("in/b.txt").write_bytes(b"\xff\xfe\xfa")
    outcomes = iter([lambda *_: 1 / 0, C2RMethod.__call__, C2RMethod.__call__])
    monkeypatch.setattr(C2RMethod, "__call__", lambda *a: next(outcomes)(*a))
    errors = failure(generate("--compare"))
    assert "in/a.mp4: ZeroDivisionError" in errors and "b.txt" in errors and "would both become" in errors
    assert "4 of 5 videos failed" in errors and {path.name for path in contents("out")} == {"c.mp4", "c.compare.mp4"}


def test_the_record_can_be_left_out(failure):
    assert main(generate("--no-record", "--compare")) == 0
    assert main(generate("--no-record", source="in/a.mp4", output="frames")) == 0
    for path in contents("out"):
        with av.open(path) as container:
            assert "comment" not in container.metadata
    assert json.loads(Path("frames/generated.json").read_text()) == {"fps": 16}
    assert "no record" in failure(generate("--no-record"))


def test_a_format_applies_to_one_video_too(failure):
    assert main(generate("--format", "mov", source="in/a.mp4")) == 0 and list(contents("out")) == [Path("out/a.mov")]
    for format in ("mov", "png"):
        assert f"--format {format}" in failure(generate("--format", format, source="in/a.mp4", output="out.mp4"))


def test_what_has_no_effect_is_reported(capsys):
    Path("p.csv").write_text("file_name,prompt\nin/a.mp4,blue\ntypo.mp4,green\n")
    Image.fromarray(FRAMES[0]).save("in/still.png")
    unused = ["--prompts", "p.csv", "--fps", 24, "--negative-prompt", "ugly", "--preset", "fast", "--steps", 1]
    assert main(generate(*unused, "--control-range", 0.5, 1, "--shift", 4)) == 0
    errors = capsys.readouterr().err
    for word in ("line 3: typo.mp4", "--fps", "--prompt is", "negative prompt", "preset fast", "range 0.5", "shift"):
        assert word in errors
    assert clips.record_of("out/a.mp4")["prompt"] == "blue" and "in/still.png" in errors
    assert (
        main(generate("--prompts", "p.csv", "--strength", 0, "--mask", "in/a.mp4", source="in/a.mp4", output="o")) == 0
    )
    errors = capsys.readouterr().err
    assert "p.csv is not used" in errors and "mask and the control range are not used" in errors


def test_another_prior_is_used_only_if_allowed(failure, trained):
    other = shutil.copytree(trained / "model/prior", "other")
    pipeline = C2RPipeline.from_pretrained("model")
    expert = pipeline.model.prior.experts[0]
    expert.proj_out.weight += 0.1
    expert.save_pretrained(Path(other, "transformer"))
    assert "--allow-other-prior" in failure(generate("--prior", other))
    assert main(generate("--prior", other, "--allow-other-prior")) == 0
    assert "differs in prior" in failure(generate())
