"""VACE, Editto and video-to-video, small and random, beside diffusers' own pipelines."""

import json
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from diffusers import WanVACEPipeline, WanVideoToVideoPipeline
from huggingface_hub import ModelCardData
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file, save
from transformers import AutoConfig

from c2r import C2RPipeline
from c2r.cli import evaluate
from c2r.cli.main import main
from c2r.errors import UserError
from c2r.generation.load_options import estimate_memory
from c2r.generation.methods import opening
from c2r.generation.methods.controls import DepthControl
from c2r.generation.methods.published import PUBLISHED_MODELS
from c2r.generation.windowing.joins import Overlap
from c2r.media.outputs import read_record
from c2r.media.writer import write_video
from c2r.models.depth import DepthEstimator
from c2r.priors.base import open_prior
from c2r.priors.standalone import NEGATIVE_PROMPT
from c2r.priors.wan import source
from c2r.priors.wan.empty import PUBLISHED, UMT5_XXL, WanConfigs, empty_wan
from c2r.runtime import hub as downloads
from c2r.runtime.tensors import to_frames, to_uint8
from tests import tiny
from tests.generation.published import write_depth_model, write_editto, write_vace

LENGTH, PROMPT = 9, "a red room"
VIDEO, STILL = tiny.panning_video(0, 5), tiny.photograph("coffee", tiny.SIZE)
QUICK = {"num_inference_steps": 2, "guidance_scale": 1.0}


@pytest.fixture(scope="module")
def models(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    torch.manual_seed(0)
    write_depth_model(folder / "depth", root / "dino")
    write_vace(folder / "two", root / "wan", num_experts=2)
    lora = write_editto(folder / "editto.safetensors", write_vace(folder / "vace", root / "wan"))
    tiny.write_wan(folder / "wan", num_experts=1, num_layers=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "CLIP", (tiny.SIZE, LENGTH, 16, tiny.TEXT_LENGTH))
        pipelines = {
            name: C2RPipeline.from_pretrained(folder / name, depth_model=str(folder / "depth"))
            for name in ("vace", "two", "wan")
        }
        yield SimpleNamespace(folder=folder, lora=lora, **pipelines)


def stock_pipeline(kind, folder, shift):
    pipeline = kind.from_pretrained(folder)
    pipeline.scheduler = pipeline.scheduler.from_config(pipeline.scheduler.config, flow_shift=shift)
    for part in pipeline.components.values():
        for weight in part.parameters() if "Transformer3D" in type(part).__name__ else ():
            weight.data = weight.data.clone()  # BLAS rounds otherwise for weights that lie unaligned in a mapped file
    return pipeline


def run_stock(pipeline, video, **arguments):
    frames = pipeline(
        video=[Image.fromarray(frame) for frame in video],
        prompt=PROMPT,
        negative_prompt=NEGATIVE_PROMPT,
        width=tiny.SIZE[0],
        height=tiny.SIZE[1],
        generator=torch.Generator().manual_seed(7),
        max_sequence_length=tiny.TEXT_LENGTH,
        output_type="pt",
        **arguments,
    ).frames[0]
    assert frames.std() > 0.01
    return to_frames((frames * 65535).round().to(torch.uint16)), to_frames(to_uint8(frames))


def spy_on_vace(monkeypatch):
    """Collect the video and the mask of each call, as uint8 frames."""
    calls, call = [], WanVACEPipeline.__call__

    def spy(pipeline, **arguments):
        calls.append(SimpleNamespace(**{name: to_frames(to_uint8(arguments[name][0])) for name in ("video", "mask")}))
        return call(pipeline, **arguments)

    monkeypatch.setattr(WanVACEPipeline, "__call__", spy)
    return calls


@pytest.mark.parametrize(
    ("name", "control", "reference"), [("vace", True, None), ("vace", "rgb", STILL[:, :24]), ("two", "grey", None)]
)
def test_vace_equals_the_stock_pipeline_bit_for_bit(models, name, control, reference):
    shown = VIDEO
    if control == "grey":
        shown = [cv2.cvtColor(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB) for frame in VIDEO]
    elif control is True:
        depth = np.stack(list(map(DepthEstimator(str(models.folder / "depth")), VIDEO)))
        black, white = float(depth[::4].min()), float(depth[::4].max())
        shown = np.rint(255 * ((depth - black) / (white - black)).clip(0, 1)).astype(np.uint8)[..., None].repeat(3, -1)
        assert shown.std() > 5
    options = {"num_inference_steps": 4, "shift": 16.0, "strength": 0.75, "control": control, "reference": reference}
    ours = getattr(models, name)(VIDEO, PROMPT, seed=7, bit_depth=16, **options)
    arguments = {"num_frames": 5, "num_inference_steps": 4, "conditioning_scale": 0.75}
    if reference is not None:  # as it is once it has been through the window's size
        arguments["reference_images"] = [Image.fromarray(tiny.resize(tiny.resize(reference, tiny.SIZE), (24, 32)))]
    stock = stock_pipeline(WanVACEPipeline, models.folder / name, 16.0)
    assert np.array_equal(ours.frames, run_stock(stock, shown, **arguments)[0])
    assert (ours.record["method"], ours.record["control"]) == ("vace", "depth" if control is True else control)


def test_video_to_video_equals_the_stock_pipeline_at_the_same_noise_level(models):
    ours = models.wan(VIDEO, PROMPT, seed=7, bit_depth=16, num_inference_steps=6, strength=0.75)
    assert models.wan.model.prior.pipeline.scheduler.sigmas[0] == pytest.approx(0.75, abs=0.001)
    stock = stock_pipeline(WanVideoToVideoPipeline, models.folder / "wan", 3.0)
    assert np.array_equal(ours.frames, run_stock(stock, VIDEO, num_inference_steps=6, strength=0.5)[0])
    assert ours.record["method"] == "video-to-video"


@pytest.mark.parametrize("name", ["vace", "wan"])
def test_each_of_three_windows_continues_from_the_frames_before(models, monkeypatch, name):
    pipeline, overlap = getattr(models, name), Overlap.of(LENGTH, 4)
    prior, stride, calls = pipeline.model.prior, overlap.stride(LENGTH), spy_on_vace(monkeypatch)
    latents, decode = [], prior.codec.decode
    monkeypatch.setattr(prior.codec, "decode", lambda x: latents.append(x) or decode(x))
    video = tiny.panning_video(0, 2 * stride + LENGTH)
    frames = pipeline(video, PROMPT, control="rgb" if name == "vace" else True, hold_colour=False, **QUICK).frames
    assert len(frames) == len(video) and len(latents) == 3
    for number in (1, 2):
        before = to_frames(to_uint8(decode(latents[number - 1])[0]))[stride : stride + overlap.num_pinned]
        expected = prior.encode_video(torch.from_numpy(before).movedim(-1, 1)[None])
        assert torch.equal(latents[number][:, :, : expected.shape[2]], expected)
        for call in calls[number : number + 1]:
            assert np.array_equal(call.video, [*before, *video[number * stride :][len(before) : LENGTH]])
            assert call.mask.mean((1, 2, 3)).tolist() == [0] * len(before) + [255] * (LENGTH - len(before))


def test_vace_is_shown_masks_mattes_and_keyframes_in_its_own_way(models, monkeypatch):
    calls, (mask, matte) = spy_on_vace(monkeypatch), np.zeros((2, 1, 32, 48, 3), np.uint8)
    mask[:, :, 24:], matte[:, :8] = 255, 255
    frames = models.vace(VIDEO, PROMPT, control="rgb", mask=mask, keep=matte, keyframes={-1: STILL}, **QUICK).frames
    [call] = calls
    assert (call.video[:4, 8:, :24] == 127).all() and np.array_equal(call.video[:4, :, 24:], VIDEO[:4, :, 24:])
    assert (call.mask[:4, 8:] == 255).all() and not call.mask[:, :8].any() and not call.mask[4].any()
    assert np.array_equal(call.video[:4, :8], VIDEO[:4, :8]) and np.array_equal(frames[:, :8], VIDEO[:, :8])
    assert np.array_equal(call.video[4, 8:], STILL[8:]) and np.array_equal(frames[4, 8:], STILL[8:])


def test_the_control_range_and_no_control_free_vace_from_the_input(models):
    def differs(**options):
        first, second = (models.vace(video[:1], PROMPT, **QUICK, **options).frames for video in (VIDEO, 255 - VIDEO))
        return not np.array_equal(first, second)

    assert differs(control="rgb", control_range=(0.5, 1.0))
    assert not differs(control="rgb", control_range=(0.6, 1.0)) and not differs(strength=0)


def test_video_to_video_follows_the_input_only_under_the_mask(root, models, monkeypatch):
    pipeline, mask, latents = C2RPipeline.from_pretrained(root / "wan"), np.zeros((1, 32, 48, 3), np.uint8), []
    prior, decode, mask[:, :, 24:] = pipeline.model.prior, pipeline.model.prior.codec.decode, 255
    monkeypatch.setattr(prior.codec, "decode", lambda x: latents.append(x) or decode(x))
    pipeline(VIDEO[:1], PROMPT, mask=mask, strength=0.05, shift=0.1, num_inference_steps=4, guidance_scale=1.0)
    error = (latents[0] - prior.encode_video(torch.from_numpy(VIDEO[None, :1]).movedim(-1, 2))).abs()
    assert len(prior.experts) == 2 and error[..., 3:].mean() < 0.2 * error[..., :3].mean()
    with pytest.raises(UserError, match="noise level"):
        pipeline(VIDEO, PROMPT, strength=2)
    with pytest.raises(UserError, match="use a VACE"):
        pipeline(VIDEO, PROMPT, reference=STILL)


def depth_control(z):
    control = DepthControl(estimate=None)
    control.survey((None, frame) for frame in z)
    return control(None, z)[..., 0]


@given(near=st.lists(st.floats(1.5, 4), min_size=2, max_size=30), sky=st.sampled_from([0, 1e10, np.inf, np.nan]))
def test_what_stands_still_keeps_its_grey_while_something_comes_close(near, sky):
    levels = depth_control(np.array([[[distance, 5, 10, sky]] for distance in near], np.float32))[:, 0].astype(int)
    assert (levels[:, 1:] == levels[0, 1:]).all() and (np.diff(levels) < 0).all()
    assert levels[:, 0].max() == 255 and not levels[:, 3].any()


def test_one_frame_against_a_wall_or_a_mist_pass_does_not_crush_the_range():
    z = np.array([[[0.01, 0.01]], *[[[2, 8]]] * 20], np.float32)
    assert depth_control(z)[:2, 0].tolist() == [[255, 255], [255, 0]]
    assert depth_control(np.array([[[0, 0.2, 1]]], np.float32)).tolist() == [[[255, 204, 0]]]


def test_a_z_pass_needs_no_depth_model_and_each_shot_has_its_own_scale(models, monkeypatch):
    calls, pipeline = spy_on_vace(monkeypatch), C2RPipeline.from_pretrained(models.folder / "vace", depth_model="none")
    video = np.concatenate([tiny.filmed(name, 5, tiny.SIZE) for name in ("coffee", "astronaut")])
    z = np.zeros_like(video)
    z[:5, 16:], z[5:, 16:] = 50, 250
    pipeline(video, PROMPT, depth=z, **QUICK)
    assert len(calls) == 2 and all((c.video[:, :16] == 255).all() and not c.video[:, 16:].any() for c in calls)


@pytest.mark.parametrize("offload", ["model", "blocks"])
def test_offloading_vace_changes_nothing(models, offload):
    offloaded = C2RPipeline.from_pretrained(models.folder / "two", offload=offload)
    ours, plain = (one(VIDEO[:1], PROMPT, control="rgb", shift=3.0, **QUICK).frames for one in (offloaded, models.two))
    assert np.abs(ours.astype(int) - plain).max() <= 1


def test_the_default_model_fits_24_gigabytes():
    expert = PUBLISHED["Wan-AI/Wan2.1-T2V-1.3B-Diffusers"].expert | {"vace_layers": list(range(0, 30, 2))}
    prior = empty_wan(WanConfigs(expert, 1, {}), AutoConfig.for_model(**UMT5_XXL), torch.bfloat16)
    memory = estimate_memory(prior, (832, 480), 81, fp8=False, others=1e8)
    assert memory.expert == pytest.approx(4.3e9, rel=0.02) and memory.choose_offload(23e9) == ("model", False)


@pytest.fixture
def on_hub(models, hub, monkeypatch):
    """The mock hub serves the same files under every id."""
    folder = models.folder / "vace"
    hub.files |= {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}
    hub.files["models/ditto_sim2real.safetensors"] = (models.folder / "editto.safetensors").read_bytes()
    monkeypatch.setattr(downloads, "LARGE_DOWNLOAD", 1000)
    monkeypatch.setattr(opening, "best_device", lambda _: torch.device("cpu"))
    return hub


def test_the_default_model_stops_without_a_gpu_and_is_announced_before_it_downloads(
    on_hub, tmp_path, refused, capsys, monkeypatch
):
    write_video(tmp_path / "in.mp4", VIDEO[:1], 16)
    command = ["generate", f"{tmp_path}/in.mp4", "--prompt=a", f"--output={tmp_path}/out.mp4", "--control=grey"]
    assert "vace-1.3b would take hours" in refused(*command) and not on_hub.sent
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
        assert "set HF_HOME" in refused(*command, "--device=cpu") and not on_hub.sent.total()
    notices, [pending] = [], opening.pending_downloads("vace-1.3b")
    monkeypatch.setattr(downloads, "say", lambda text: notices.append((text, on_hub.sent.total())))
    assert main([*command, "--device=cpu", "--steps=1"]) == 0
    [(notice, sent_before)] = notices
    assert "GB of Wan-AI/Wan2.1-VACE-1.3B-diffusers" in notice and not sent_before
    assert notice.startswith(f"Downloading {pending[:40]}") and notice.endswith("GB free). Licence: Apache-2.0.")
    record = read_record(tmp_path / "out.mp4")
    assert (record["model"], record["method"], record["licence"]) == ("vace-1.3b", "vace", "Apache-2.0")


def test_editto_states_its_licence_and_equals_stock_vace_with_the_renamed_lora(models, on_hub, monkeypatch):
    notices = []
    monkeypatch.setattr(downloads, "say", lambda text: notices.append((text, on_hub.sent.total())))
    pipeline = C2RPipeline.from_pretrained("editto", prior=str(models.folder / "vace"), device="cpu")
    assert [("non-commercial" in text, sent) for text, sent in notices] == [(True, 0)]
    ours = pipeline(VIDEO, PROMPT, seed=7, num_inference_steps=2, shift=5.0)
    stock = stock_pipeline(WanVACEPipeline, models.folder / "vace", 5.0)
    stock.transformer.load_lora_adapter(models.lora)
    assert np.array_equal(ours.frames, run_stock(stock, VIDEO, num_frames=5, num_inference_steps=2)[1])
    plain = models.vace(VIDEO, PROMPT, seed=7, num_inference_steps=2, shift=5.0, control="rgb")
    assert not np.array_equal(ours.frames, plain.frames)
    assert (ours.record["method"], ours.record["licence"]) == ("editto", PUBLISHED_MODELS["editto"].licence)


def test_a_key_of_editto_that_would_be_dropped_is_an_error(models, on_hub):
    extra = {"vace_blocks.2.self_attn.q.lora_A.default.weight": torch.ones(2, 48)}
    on_hub.files["models/ditto_sim2real.safetensors"] = save(load_file(models.folder / "editto.safetensors") | extra)
    with pytest.raises(UserError, match=r"no place for vace_blocks\.2"):
        C2RPipeline.from_pretrained("editto", prior=str(models.folder / "vace"), device="cpu")


def test_a_hub_id_is_opened_by_its_index_and_a_large_one_stops_before_its_weights(on_hub, monkeypatch, capsys):
    hub_card = SimpleNamespace(card_data=ModelCardData(license="mit"))
    monkeypatch.setattr(downloads, "model_info", lambda _: hub_card)
    with monkeypatch.context() as patch, pytest.raises(UserError, match="me/mini would take hours"):
        patch.setattr(opening, "MAX_CPU_PARAMETERS", 1000)
        C2RPipeline.from_pretrained("me/mini")
    assert not any(name.endswith(".safetensors") for name in on_hub.sent)
    assert C2RPipeline.from_pretrained("me/mini").record["model"] == "me/mini"
    assert "Licence: mit." in capsys.readouterr().err


def test_a_wrong_model_gives_one_line_and_an_index_runs_no_code(models, tmp_path):
    with pytest.raises(UserError, match=r"no model vace; .*vace-1\.3b"):
        C2RPipeline.from_pretrained("vace")
    with pytest.raises(UserError, match="no separate prior"):
        C2RPipeline.from_pretrained(prior=str(models.folder / "wan"))
    with pytest.raises(UserError, match="is a WanVACEPipeline"):
        open_prior(str(models.folder / "vace"))
    folder = shutil.copytree(models.folder / "vace", tmp_path / "vace")
    index = json.loads((folder / "model_index.json").read_text())
    (folder / "model_index.json").write_text(json.dumps(index | {"transformer": ["own_code", "Model"]}))
    (folder / "transformer/own_code.py").write_text("raise SystemExit")
    assert C2RPipeline.from_pretrained(folder).info.method == "vace"


def test_eval_methods_scores_each_model_beside_the_input_and_resumes(
    models, stills_model, root, tmp_path, capsys, monkeypatch
):
    write_video(tmp_path / "renders/coffee.mp4", tiny.filmed("coffee", 2, tiny.SIZE), 16)
    entrants = [f"grey={models.folder / 'vace'} --control grey", str(models.folder / "wan"), f"c2r={stills_model}"]
    command = ["eval", "methods", f"--controls={tmp_path}/renders", f"--output={tmp_path}/table", "--prompt=a room"]
    command += ["--options=--steps 1", "--size=48x32", f"--encoder={root}/dino", "--models", *entrants]
    assert main(command) == 0
    scores = json.loads((tmp_path / "table/generation.json").read_bytes())["videos"]
    assert list(scores["coffee.mp4"]) == ["input", "grey", "wan", "c2r"]
    methods = [read_record(tmp_path / f"table/videos/{name}/coffee.mp4")["method"] for name in ("grey", "wan", "c2r")]
    assert methods == ["vace", "video-to-video", "c2r"]
    monkeypatch.setattr(evaluate, "_write_table", lambda *_: None)
    assert main([*command, "--overwrite"]) == 0 and capsys.readouterr().err.count("is already there") == 3
