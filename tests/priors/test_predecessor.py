"""A synthetic checkpoint with the released files' names, against the predecessor's steps written out plainly."""

import itertools
import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from diffusers import WanTransformer3DModel
from diffusers.guiders.adaptive_projected_guidance import MomentumBuffer, normalized_guidance
from safetensors.torch import load_file, save_file
from transformers import AutoModel

from c2r import C2RPipeline
from c2r.cli.main import main
from c2r.errors import UserError
from c2r.models.control import ControlScale, apply_control
from c2r.models.controlled import ClipShape
from c2r.priors.sampling import Sampling
from c2r.priors.wan import predecessor
from c2r.runtime.tensors import to_uint8
from tests import clips, tiny

ORIGINAL_NAMES = {
    "condition_embedder.time_embedder.linear_1": "time_embedding.0",
    "condition_embedder.time_embedder.linear_2": "time_embedding.2",
    "condition_embedder.text_embedder.linear_1": "text_embedding.0",
    "condition_embedder.text_embedder.linear_2": "text_embedding.2",
    "condition_embedder.time_proj": "time_projection.1",
    **{"attn1": "self_attn", "attn2": "cross_attn", "to_out.0": "o", "to_": "", "norm2": "norm3"},
    **{"ffn.net.0.proj": "ffn.0", "ffn.net.2": "ffn.2", "proj_out": "head.head", ".scale_shift_table": ".modulation"},
    "scale_shift_table": "head.modulation",
}
SHAPES = {
    "dino_patch_adapter.temporal_downsample.convs.0.weight": (32, 1, 3, 1, 1),
    "dino_patch_adapter.temporal_downsample.convs.1.weight": (32, 1, 3, 1, 1),
}
LAYERS = {"ln": (32,), "mlp.0": (20, 32), "mlp.2": (48, 20)}, {"ln": (48,), "fc1": (12, 48), "fc2": (48, 12)}
for module, layers in zip(("dino_patch_adapter", "dino_fusion_bridge"), LAYERS, strict=True):
    for layer, shape in layers.items():
        SHAPES |= {f"{module}.{layer}.weight": shape, f"{module}.{layer}.bias": shape[:1]}


@pytest.fixture(scope="module")
def released(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("predecessor")
    torch.manual_seed(0)
    tiny.write_wan(folder / "wan", num_experts=1, num_layers=9)
    tuned = WanTransformer3DModel.from_config(WanTransformer3DModel.load_config(folder / "wan/transformer"))
    backbone = {}
    for name, tensor in tuned.state_dict().items():
        for ours, theirs in ORIGINAL_NAMES.items():
            name = name.replace(ours, theirs)
        backbone[name] = tensor
    adapter = {name: torch.randn(shape) / 3 for name, shape in SHAPES.items()}
    (folder / "download/dit").mkdir(parents=True)
    save_file(backbone, folder / "download/dit/c2r-dit-backbone-14B.safetensors")
    save_file({f"pipe.dit.{k}": v for k, v in adapter.items()}, folder / "download/c2r-dino-adapter.safetensors")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(predecessor, "CLIP", ClipShape(tiny.SIZE, 9, 16))
        assert main(importing(root, folder, folder / "download", folder / "model")) == 0
    return folder, tuned, adapter


def importing(root, folder, source, output):
    return [
        "import-c2r",
        *map(str, [source, "--output", output, "--base", folder / "wan", "--encoder", root / "dinov3"]),
    ]


@pytest.fixture
def pipeline(released):
    return C2RPipeline.from_pretrained(released[0] / "model", device="cpu")


def test_a_step_is_the_predecessors(root, released, pipeline):
    _, tuned, weights = released
    images, x, text = torch.rand(9, 3, 32, 48), torch.randn(1, 4, 3, 4, 6), torch.randn(1, 5, 16)

    def layer(function, name, x):
        return function(
            x, *[x.shape[-1:]] * (function is F.layer_norm), weights[f"{name}.weight"], weights[f"{name}.bias"]
        )

    def mlp(module, names, x):
        hidden = layer(F.linear, f"{module}.{names[0]}", layer(F.layer_norm, f"{module}.ln", x))
        return layer(F.linear, f"{module}.{names[1]}", F.silu(hidden))

    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    patches = AutoModel.from_pretrained(root / "dinov3")((images - mean) / std).last_hidden_state[:, 5:]
    control = patches.view(1, 9, 2, 3, 32).movedim(-1, 1)
    for kernel in (weights[name] for name in list(SHAPES)[:2]):
        control = F.conv3d(torch.cat([control[:, :, :1]] * 2 + [control], 2), kernel, stride=(2, 1, 1), groups=32)
    tokens = mlp("dino_patch_adapter", ("mlp.0", "mlp.2"), control.flatten(2).mT)
    hidden = tuned.patch_embedding(x).flatten(2).mT + tokens
    hidden = hidden + mlp("dino_fusion_bridge", ("fc1", "fc2"), hidden)
    _, time, context, _ = tuned.condition_embedder(torch.tensor([500.0]), text, None)
    for block, share in zip(tuned.blocks, [1, 0.65, 0.3, 0, 0, 0, 0, 0, 0], strict=True):
        hidden = block(hidden + share * tokens, context, time.unflatten(1, (6, -1)), tuned.rope(x))

    model, ours = pipeline.model, []
    model.prior.experts[0].blocks[-1].register_forward_hook(lambda _m, _i, output: ours.append(output))
    for scale in (ControlScale(), ControlScale(0)):
        with apply_control(model.prior, model.adapters, model.encoder(images)[None], scale):
            velocity = model.prior.velocity(0, x, torch.tensor([0.5]), text)
    torch.testing.assert_close(ours[0], hidden, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(velocity, tuned(x, torch.tensor([500.0]), text).sample)


def test_guidance_is_apg_on_the_clean_estimate(pipeline, monkeypatch):
    prior, sampling = pipeline.model.prior, Sampling(3, 10.0, "grey", shift=5.0, sigmas=[1.0], apg_momentum=-0.5)
    text, negative, buffer = prior.encode_text(["a room"]), prior.encode_text(["grey"]), MomentumBuffer(-0.5)
    x = torch.randn(1, 4, 2, 4, 6, generator=torch.Generator().manual_seed(0))
    sigmas = [5 * u / (1 + 4 * u) for u in (1, 2 / 3, 1 / 3, 0)]
    for sigma, following in itertools.pairwise(sigmas):
        clean = (x - sigma * prior.velocity(0, x, torch.tensor([sigma]), words) for words in (text, negative))
        guided = normalized_guidance(*clean, 9.0, buffer, eta=0.0, use_original_formulation=True)
        x = x + (following - sigma) * (x - guided) / sigma
    ours = to_uint8(prior.sample(text, tiny.SIZE, 5, sampling, torch.Generator().manual_seed(0)))
    assert ours.float().std() > 5 and (ours.int() - prior.decode_video(x)).abs().max() <= 1


def test_it_generates_and_cannot_be_pushed(released, tmp_path, refused):
    source, model = clips.write(tmp_path / "in.mp4", tiny.panning_video(0, 4), 16), released[0] / "model"
    paths = [source, "--model", model, "--output", tmp_path / "out.mp4"]
    assert main(["generate", *map(str, paths), "--prompt", "a room", "--steps", "2"]) == 0
    assert clips.record_of(tmp_path / "out.mp4")["guidance_scale"] == 10
    assert "CC BY-NC-ND 4.0" in refused("push", model, "me/copy")


def test_reinjection_is_refused_where_it_would_be_dropped(released, pipeline):
    with pytest.raises(UserError, match="context parallelism"):
        C2RPipeline.from_pretrained(released[0] / "model", context_parallel=True)
    video, expert = tiny.panning_video(0, 5), pipeline.model.prior.experts[0]
    plain = pipeline(video, "a", num_inference_steps=1).frames
    expert.blocks[1].forward = torch.compile(expert.blocks[1].forward, backend="eager")  # as `runtime.compile` does
    assert np.array_equal(pipeline(video, "a", num_inference_steps=1).frames, plain)
    expert.compile_repeated_blocks(backend="eager")
    with pytest.raises(UserError, match="compiled blocks"):
        pipeline(video, "a")


@pytest.mark.parametrize(
    ("file", "key", "cause"),
    [
        ("c2r-dino-adapter", "pipe.dit.dino_fusion_bridge.fc2.bias", "lacks dino_fusion_bridge.fc2.bias"),
        ("c2r-dino-adapter", "dino_patch_adapter.gate", "extra key dino_patch_adapter.gate"),
        ("c2r-dit-backbone-14B", "blocks.2.ffn.0.bias", "lacks blocks.2.ffn"),
        ("c2r-dit-backbone-14B", "spare.weight", "extra key spare.weight"),
    ],
)
def test_a_missing_or_extra_key_is_an_error(root, released, tmp_path, refused, file, key, cause):
    for path in (released[0] / "download").rglob("*.safetensors"):
        weights = load_file(path)
        if path.stem == file and weights.pop(key, None) is None:
            weights[key] = torch.zeros(1)
        save_file(weights, tmp_path / path.name)
    assert cause in refused(*importing(root, released[0], tmp_path, tmp_path / "out"))
    assert len(list(tmp_path.iterdir())) == 2


def test_adapters_trained_on_its_prior_inherit_its_licence(root, released, tmp_path):
    options = {"model__prior": released[0] / "model/prior", "trainer__max_steps": 1}
    assert main(tiny.command("fit", "adapter", root, tmp_path, "predecessor", **options)) == 0
    assert "CC BY-NC-ND 4.0" in json.loads((tmp_path / "export/c2r.json").read_bytes())["licences"].values()
