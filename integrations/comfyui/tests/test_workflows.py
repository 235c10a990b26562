from contextlib import nullcontext
from copy import deepcopy

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from c2r import C2RPipeline, ControlScale, Lora
from c2r.media.reader import probe
from c2r.models.control import apply_control
from c2r.runtime.tensors import to_tensor, to_unit
from integrations.comfyui.tests import small_wan
from tests import tiny
from tests.generation import published

ONE, TWO, GENERATE = "c2r_one_expert", "c2r_two_experts", "c2r_generate"
FRAMES = tiny.panning_video(0, 9)
MASK = np.linspace(0, 255, tiny.SIZE[0]).astype(np.uint8)[None].repeat(tiny.SIZE[1], axis=0)
STEPS = 5


class Workflow(dict):
    """Nodes in the form that the HTTP API takes."""

    def all(self, kind):
        return [node["inputs"] for node in self.values() if node["class_type"] == kind]

    def set(self, kind, **inputs):
        for node in self.all(kind):
            node.update(inputs)

    def add(self, kind, **inputs):
        self[key := f"added{len(self)}"] = {"class_type": kind, "inputs": inputs}
        return [key, 0]

    def insert(self, kind, before, **inputs):
        """Put a node on the way of each MODEL that goes into a node of the kind `before`."""
        for node in self.all(before):
            node["model"] = self.add(kind, model=node["model"], **inputs)


@pytest.fixture(scope="session")
def models(server, examples):
    """ComfyUI's models folder, with small models under the names that the examples load."""
    torch.manual_seed(0)
    models = server.folder / "models"
    tiny.write_dino(models / "dino")
    for name, num_reinjections in {ONE: 2, TWO: 0}.items():
        files = [models / "diffusion_models" / node["unet_name"] for node in Workflow(examples[name]).all("UNETLoader")]
        small_wan.write_wan(models / name, files)
        tiny.write_random_model(models / "c2r" / name, models / name, models / "dino", num_reinjections)
    small_wan.write_lora(lora := models / "loras/style.safetensors")
    tiny.write_random_model(models / "c2r/distilled", models / ONE, models / "dino", loras=[Lora(lora)])
    small_wan.write_lossless(server.folder / "input/blockout.mov", FRAMES)
    Image.fromarray(MASK).convert("RGB").save(server.folder / "input/mask.png")
    return models


@pytest.fixture
def example(examples, models, tmp_path):
    """Return an example with few steps and a small text encoder. Each pass of its Wan is saved in `tmp_path`."""

    def small(name):
        workflow = Workflow(deepcopy(examples[name]))
        for node in workflow.values():
            if node["class_type"] == "CLIPLoader":
                node.update(class_type="TinyText", inputs={})
        workflow.set("LoadVideo", file="blockout.mov")
        workflow.set("C2RLoadModel", name=name)
        workflow.set("C2RGenerate", name=TWO)
        for kind in ("KSampler", "BasicScheduler"):
            workflow.set(kind, steps=STEPS)
        workflow.insert("Record", "ModelSamplingSD3", folder=str(tmp_path))
        return workflow

    return small


def velocity_errors(passes, model, scale):
    """For each recorded pass, how far c2r's own velocity is from it: with control as in `scale`, and with none."""
    features = model.encoder.control_features(to_tensor(FRAMES, torch.device("cpu")))[None]
    paths, errors = sorted(passes.iterdir()), []
    assert len(paths) == STEPS
    for step, seen in enumerate(map(load_file, paths)):
        assert len(seen["x"]) == 2 and not torch.equal(*seen["text"])  # the prompt and the negative share a batch
        sigma, scale.progress = seen["timestep"] / 1000, step / STEPS
        expert = next(number for number in model.prior.experts if sigma[0] >= model.prior.sigma_range(number)[0])
        for control in (apply_control(model.prior, model.adapters, features, scale), nullcontext()):
            with control, torch.no_grad():
                velocity = model.prior.velocity(expert, seen["x"], sigma, seen["text"])
            errors.append((velocity - seen["velocity"]).abs().max())
    errors = torch.stack(errors).view(-1, 2).T
    print("largest differences with and without control:", errors.tolist())
    return errors


def load(models, name, **options):
    return C2RPipeline.from_pretrained(models / "c2r" / name, device="cpu", **options)


@pytest.mark.parametrize("name", [ONE, TWO])
def test_an_example_saves_a_video_and_its_velocity_is_c2rs(server, models, example, tmp_path, name):
    error, [video] = server.run(example(name))
    assert not error and (probe(video).count, probe(video).size) == (len(FRAMES), tiny.SIZE)
    controlled, plain = velocity_errors(tmp_path, load(models, name).model, ControlScale())
    assert controlled.max() < 1e-4 and plain.min() > 0.01


@pytest.mark.parametrize("name", [ONE, TWO])
def test_with_a_lora_an_earlier_patch_and_a_strength_range_and_mask(server, models, example, tmp_path, name):
    workflow = example(name)
    workflow.insert("LoraLoaderModelOnly", "C2RApplyControl", lora_name="style.safetensors", strength_model=0.7)
    workflow.insert("HalveFirstBlock", "C2RApplyControl")
    mask = workflow.add("LoadImageMask", image="mask.png", channel="red")
    workflow.set("C2RApplyControl", strength=0.8, start_percent=0.2, end_percent=0.8, mask=mask)
    assert not server.run(workflow)[0]

    model = load(models, name, loras=[Lora(models / "loras/style.safetensors", 0.7)]).model
    for expert in model.prior.experts.values():
        expert.blocks[0].register_forward_hook(lambda _block, _inputs, output: output / 2)
    mask = to_unit(torch.from_numpy(MASK)).expand(1, len(FRAMES), 1, -1, -1)
    controlled, plain = velocity_errors(tmp_path, model, ControlScale(0.8, (0.2, 0.8), mask))
    assert controlled.max() < 1e-4 and (plain > 0.01).tolist() == [False, True, True, True, False]


def test_weights_in_fp8_are_controlled_too(server, models, example, tmp_path):
    workflow = example(ONE)
    workflow.set("UNETLoader", weight_dtype="fp8_e4m3fn")
    assert not server.run(workflow)[0]
    controlled, plain = velocity_errors(tmp_path, load(models, ONE).model, ControlScale())
    assert controlled.min() > 1e-4 and controlled.max() < plain.min() / 3


def test_the_all_in_one_node_gives_the_pipelines_frames(server, models, example):
    workflow = example(GENERATE)
    mask = workflow.add("LoadImageMask", image="mask.png", channel="red")
    workflow.set("C2RGenerate", prompt="a red room", seed=7, steps=2, strength=0.5, mask=mask)
    workflow.add("SaveImage", images=workflow.all("CreateVideo")[0]["images"], filename_prefix="frame")
    error, files = server.run(workflow)
    assert not error and [probe(file).count for file in files if file.suffix == ".mp4"] == [len(FRAMES)]
    frames = np.stack([Image.open(file) for file in files if file.suffix == ".png"])
    options = {"seed": 7, "num_inference_steps": 2, "strength": 0.5, "mask": server.folder / "input/mask.png"}
    assert np.abs(load(models, TWO)(FRAMES, "a red room", **options).frames - frames.astype(int)).max() <= 1


def test_it_runs_vace_too(server, models, example):
    tiny.write_wan(models / "tiny", num_experts=1)
    published.write_vace(models / "c2r/vace", models / "tiny")
    workflow = example(GENERATE)
    workflow.set("C2RGenerate", name="vace", steps=1, width=64, height=32, control="grey")
    error, [video] = server.run(workflow)
    assert not error and (probe(video).count, probe(video).size) == (len(FRAMES), tiny.SIZE)


def another_latent(workflow):
    latent = workflow.add("EmptyHunyuanLatentVideo", width=64, height=32, length=9, batch_size=1)
    workflow.set("KSampler", latent_image=latent)


def no_split(workflow):
    workflow.set("SamplerCustom", sigmas=workflow.all("C2RSplitSigmas")[0]["sigmas"])


def empty_mask(workflow):
    workflow.set("C2RApplyControl", mask=workflow.add("LoadImageMask", image="mask.png", channel="alpha"))


@pytest.mark.parametrize(
    ("name", "mistake", "message"),
    [
        (ONE, another_latent, "48×32 with 9 frames"),
        (TWO, no_split, "the experts meet at 0.875"),
        (ONE, empty_mask, "The mask is empty"),
        (ONE, lambda workflow: workflow.insert("HalveFirstBlock", "KSampler"), "A later node replaced"),
        (TWO, lambda workflow: workflow.set("C2RApplyControl", expert="only"), "high_noise or low_noise"),
        (ONE, lambda workflow: workflow.set("C2RLoadModel", name="distilled"), "0.safetensors at 1; load that"),
        (ONE, lambda workflow: workflow.set("C2RLoadModel", name="gone"), "gone has no c2r.json"),
        (ONE, lambda workflow: workflow.set("C2REncodeVideo", width=64), "64×0"),
    ],
)
def test_a_mistake_is_named(server, example, name, mistake, message):
    mistake(workflow := example(name))
    assert message in server.run(workflow)[0]


def test_a_model_for_another_wan_is_refused(server, models, example):
    tiny.write_wan(models / "narrow", num_experts=1)
    tiny.write_random_model(models / "c2r/narrow", models / "narrow", models / "dino")
    workflow = example(ONE)
    workflow.set("C2RLoadModel", name="narrow")
    assert "width is 128, but the c2r model was trained on 48" in server.run(workflow)[0]
