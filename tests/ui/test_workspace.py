"""The page's logic, without a browser or a server."""

import base64
import io
from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from c2r import C2RPipeline
from c2r.cli.ui import write_example
from c2r.errors import UserError
from c2r.generation.load_options import LoadOptions
from c2r.media.outputs import read_record
from c2r.media.video import OpenVideo
from c2r.priors.sampling import Lora
from c2r.ui.generator import TakeGenerator
from c2r.ui.panels import Panels
from c2r.ui.settings import FORMATS, Settings
from c2r.ui.takes import TakeFolder
from c2r.ui.workspace import Workspace
from tests import tiny
from tests.ui.waiting import wait_until

FRAMES = tiny.filmed("astronaut", 9, tiny.SIZE)


@pytest.fixture
def workspace(stills_model, tmp_path):
    with TakeFolder(tmp_path / "takes") as folder:
        workspace = Workspace(TakeGenerator(folder, [str(stills_model)], LoadOptions(device="cpu")), write_example)
        yield workspace
        workspace.queue.close()


@pytest.fixture
def upload(workspace):
    def upload(name, pixels):
        (path := workspace.folder.uploads / str(len(list(workspace.folder.uploads.iterdir()))) / name).parent.mkdir()
        Image.fromarray(pixels).save(path)
        return path

    return upload


@pytest.fixture
def tab(workspace, upload):
    """With frames 1001 to 1009 and a prompt."""
    tab = workspace.tab("browser", "tab")
    workspace.edit(tab, video=[upload(f"sh010.{1001 + i}.png", one) for i, one in enumerate(FRAMES)], prompt="a room")
    return tab


def generate(workspace, tab, **values):
    workspace.edit(tab, **values)
    workspace.generate(tab)
    wait_until(lambda: not workspace.queue.active)
    assert not tab.error and not tab.jobs[-1].error
    return workspace.shown(tab)[0]


def pixels(take):
    video = OpenVideo(take.output, 16)
    return np.stack(list(video.frames(None, video.info.size)))


def strokes(alpha):
    Image.fromarray(np.dstack([np.zeros((*alpha.shape, 3), np.uint8), alpha])).save(file := io.BytesIO(), "png")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def test_each_field_reaches_the_record_and_takes_outlive_the_page(workspace, tab, upload, monkeypatch):
    loads, load = [], C2RPipeline.load
    monkeypatch.setattr(C2RPipeline, "load", lambda opened: loads.append(opened) or load(opened))
    stills = {
        "reference": [upload("look.png", FRAMES[0])],
        "keyframes": [upload("a.png", FRAMES[1]), upload("b.png", FRAMES[2])],
    }
    typed = {"seeds": "7, 8", "steps": "2", "guidance_scale": "1.5", "shift": "4", "negative_prompt": "blur"}
    take = generate(workspace, tab, **stills, **typed, keyframe_numbers="2 LAST", strength="0.5", control_end=0.9)
    record = read_record(take.output)
    assert record.items() >= {"seed": 8, "num_inference_steps": 2, "guidance_scale": 1.5, "shift": 4}.items()
    assert record.items() >= {"strength": 0.5, "control_range": [0, 0.9], "negative_prompt": "blur"}.items()
    assert record["reference"]["name"] == "look.png"
    assert {frame: still["name"] for frame, still in record["keyframes"].items()} == {"2": "a.png", "8": "b.png"}
    assert not read_record(generate(workspace, tab, seeds="1", preset="fast", record=False).output)
    assert len(loads) == 1

    takes = TakeFolder(workspace.folder.path).takes()
    assert [one.output.name for one in takes.values()] == [f"sh010-take00{number}.mp4" for number in (3, 2, 1)]
    other = workspace.tab("another browser", "tab")
    workspace.reuse(other, 2)
    again = generate(workspace, other)
    assert again.number == 4 and again.output.read_bytes() == take.output.read_bytes()


def test_a_redo_keeps_the_other_frames_and_a_painted_matte_keeps_its_pixels(workspace, tab):
    first = generate(workspace, tab, format="png", match_input=True)
    assert (first.output.parent / "sh010-take001.1009.png").exists()
    workspace.reuse(tab, 1, is_redo=True)
    redone = pixels(generate(workspace, tab, frames="1004-1006"))
    assert [np.array_equal(*pair) for pair in zip(pixels(first), redone, strict=True)] == [1, 1, 1, 0, 0, 0, 1, 1, 1]

    alpha = np.zeros(FRAMES.shape[1:3], np.uint8)
    workspace.paint(tab, "keep", strokes(alpha))
    assert "Nothing is painted" in tab.error and not tab.settings.keep
    alpha[:, :16] = 255
    for name in ("keep", "mask"):
        workspace.paint(tab, name, strokes(alpha))
    assert np.array_equal(Image.open(tab.settings.mask[0]), 255 - alpha)
    held = pixels(generate(workspace, tab, frames="", into=""))
    assert np.array_equal(held[:, :, :16], FRAMES[:, :, :16]) and not np.array_equal(held, FRAMES)


@pytest.mark.parametrize("name", ["prores", "png16", "exr"])
def test_deep_formats_are_deep_and_have_a_preview(workspace, tab, name):
    take = generate(workspace, tab, format=name, frames="1001-1002")
    assert OpenVideo(take.output, 16).bit_depth == read_record(take.output)["bit_depth"] == 16
    assert [OpenVideo(take.folder / file).info.count for file in ("preview.mp4", "input.mp4")] == [2, 2]


def test_a_mattes_layer_is_named_after_its_frames_pattern(workspace, tab):
    frames = [workspace.folder.uploads / f"sh010.{number}.exr" for number in (1001, 1002)]
    for frame in frames:
        frame.touch()
    settings = replace(tab.settings, keep=frames, mask=tab.settings.video[:1], matte_layer="Hero")
    options = workspace.generator.options(settings)
    assert (options.keep.name, options.mask.name) == ("sh010.####.exr:Hero", "sh010.1001.png")


def test_jobs_queue_once_and_only_their_browser_cancels_them(workspace, tab, gate):
    gate.clear()
    stranger = workspace.tab("another browser", "tab")
    for seeds in ("1", "1", "2"):
        workspace.edit(tab, seeds=seeds)
        workspace.generate(tab)
    running, waiting = workspace.queue.active
    wait_until(lambda: running.share_done)
    workspace.queue.cancel(stranger.browser, running.id)
    assert running.state == "running" and not workspace.jobs_of(stranger)
    workspace.queue.cancel(tab.browser, waiting.id)
    assert (running.state, waiting.state) == ("running", "cancelled")
    workspace.queue.cancel(tab.browser, running.id)
    wait_until(lambda: not workspace.queue.active)
    assert running.state == "cancelled" and not list(workspace.folder.path.rglob("*take*"))


def test_a_fault_ends_one_job_only_and_hides_the_last_take(workspace, tab, monkeypatch, capsys):
    generate(workspace, tab, frames="1001-1001")
    with monkeypatch.context() as patch:
        patch.setattr(C2RPipeline, "lazily", lambda *_, **__: 1 / 0)
        workspace.generate(tab)
        wait_until(lambda: not workspace.queue.active)
    assert "ZeroDivisionError" in tab.jobs[0].error and "Traceback" in capsys.readouterr().err
    assert not workspace.shown(tab)
    assert generate(workspace, tab).number == 2
    workspace.edit(tab, video=tab.settings.video[:3])
    assert not workspace.shown(tab) and "frames 1001-1003" in tab.input.description


def test_warnings_reach_every_job_that_they_concern(workspace, tab):
    workspace.edit(tab, video=tab.settings.video[:2] + tab.settings.video[3:5])
    assert "sh010 lacks 1 frames" in Panels(workspace).draw(tab)["viewer"]
    for _ in range(2):
        assert any(message.startswith("sh010 lacks 1 frames") for message in generate(workspace, tab).messages)


def test_faults_in_the_form_are_named_and_queue_nothing(workspace, tab, upload):
    good, still = vars(tab.settings), upload("still.png", FRAMES[0])
    for values, message in [
        ({"video": []}, "no shot yet"),
        ({"prompt": " \n"}, "prompt is empty"),
        ({"seeds": "1 two"}, "seed is 'two'"),
        ({"seeds": f"1 {2**64}"}, "64 bits"),
        ({"size": "big"}, "832x480"),
        ({"into": "5", "frames": "1001-1002"}, "no take 5"),
        ({"keyframes": [still, still], "keyframe_numbers": "first 0"}, "2 keyframes, and frames for 1"),
        ({"mask": [still, upload("still.png", FRAMES[1])]}, "Two uploads are named still.png"),
        ({"video": [tab.settings.video[0], still]}, "sh010.1001.png and still.png are not"),
    ]:
        workspace.edit(tab, **good | values)
        workspace.generate(tab)
        assert message in tab.error and not tab.jobs


@given(
    st.sampled_from([field.name for field in fields(Settings) if field.type is str]),
    st.text() | st.from_regex(r"[\d .,x/-]+"),
)
def test_any_text_is_taken_or_refused_in_words(name, text):
    settings = replace(Settings(["shot.mp4"], "a room", keyframes=["a.png"]), **{name: text})
    try:
        assert settings.options(settings.seed_list()[0], None, None).bit_depth == 8 * (
            1 + FORMATS[settings.format].is_deep
        )
        settings.take_to_go_into()
    except UserError as error:
        assert str(error).endswith(".")


def test_the_command_lines_loras_fill_the_form_and_published_models_have_a_notice(workspace, monkeypatch):
    loras = [Lora("a.safetensors", 0.25), Lora("b:c.safetensors", 1e-7, "low_noise")]
    generator = TakeGenerator(workspace.folder, ["mine"], LoadOptions(loras=loras))
    assert generator.defaults.lora_list() == loras
    monkeypatch.setattr("c2r.ui.generator.pending_downloads", lambda name: [f"47 GB of {name}."])
    assert "non-commercial" in generator.notice("editto") and "47 GB of editto" in generator.notice("editto")
    assert not generator.notice("mine")


def test_the_folder_is_private_has_one_page_and_passes_over_what_is_no_take(workspace, tab):
    folder = workspace.folder
    assert folder.path.stat().st_mode & 0o077 == 0
    with pytest.raises(UserError, match="Another page"), TakeFolder(folder.path):
        pass
    (mine := folder.path / "sh010-take004").mkdir()
    (mine / "take.json").write_text("{")
    assert generate(workspace, tab, frames="1001-1001").number == 5
    assert list(folder.takes()) == [5] and (mine / "take.json").read_text() == "{"
