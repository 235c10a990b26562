"""Stored tensors have the names of DINO's published checkpoint, whichever transformers wrote or reads them."""

import copy

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel, Dinov2Config, Dinov2WithRegistersConfig, DINOv3ViTConfig

from c2r.exports.tensor_names import (
    checkpoint_from_stable,
    checkpoint_to_stable,
    loadable_state_dict,
    stable_parameters,
    stable_state_dict,
)
from c2r.models.bridge import Bridge
from c2r.models.encoder import DinoEncoder, EncoderSpec
from c2r.training.optimizer import Optimization, ScheduledAdamW

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4, "image_size": 8}
ATTENTION_5_17 = " ".join(
    f"attention.{n}.*" for n in ("attention.query", "attention.key", "attention.value", "output.dense")
)
ATTENTION_5_27 = " ".join(f"attention.{n}_proj.*" for n in "qkvo")
V3_ATTENTION = "attention.k_proj.weight attention.v_proj.* attention.q_proj.* attention.o_proj.*"


def names(embeddings, stack, attention, mlp):
    """Spell out a DINO's state dict, in order. A star stands for a weight and a bias."""
    block = f"norm1.* {attention} layer_scale1.lambda1 norm2.* {' '.join(f'mlp.{n}.*' for n in mlp.split())}"
    found = [f"embeddings.{name}" for name in f"cls_token mask_token {embeddings}".split()]
    found += [f"{stack}.{n}.{name}" for n in range(2) for name in [*block.split(), "layer_scale2.lambda1"]]
    return list(dict.fromkeys(f"backbone.dino.{n}".replace("*", end) for n in found for end in ("weight", "bias")))


PATCHES = "patch_embeddings.projection.*"
DINOS = {  # the config; then the names that are published, which 5.17 keeps for DINOv2, and those of transformers 5.27
    "v2": (
        Dinov2Config(**SIZES),
        names(f"position_embeddings {PATCHES}", "encoder.layer", ATTENTION_5_17, "fc1 fc2"),
        names(f"position_embeddings {PATCHES}", "encoder.layer", ATTENTION_5_27, "fc1 fc2"),
    ),
    "v2-giant-with-registers": (
        Dinov2WithRegistersConfig(**SIZES, use_swiglu_ffn=True),
        names(
            f"register_tokens position_embeddings {PATCHES}", "encoder.layer", ATTENTION_5_17, "weights_in weights_out"
        ),
        names(
            f"position_embeddings register_tokens {PATCHES}",
            "encoder.layer",
            ATTENTION_5_27,
            "gate_proj up_proj down_proj",
        ),
    ),
    "v3": (
        DINOv3ViTConfig(**SIZES, intermediate_size=16, num_register_tokens=4),
        names("register_tokens patch_embeddings.*", "layer", V3_ATTENTION, "up_proj down_proj"),
        names("register_tokens patch_embeddings.*", "model.layer", V3_ATTENTION, "up_proj down_proj"),
    ),
}


@pytest.fixture(scope="module", params=DINOS)
def case(request, tmp_path_factory):
    """A bridge, the file of its DINO, and that DINO's published and internal names."""
    folder, (config, *name_lists) = tmp_path_factory.mktemp("dino"), DINOS[request.param]
    dino = AutoModel.from_config(config)
    for parameter in dino.parameters():
        torch.nn.init.normal_(parameter)
    dino.save_pretrained(folder)
    file = {f"backbone.dino.{name}": t for name, t in load_file(folder / "model.safetensors").items()}
    return Bridge(DinoEncoder(EncoderSpec(str(folder), [1], 4)), ["a"], 8, 0), file, *name_lists


def as_internal(tensors, internal):
    """Rename by hand what has published names, and split each gated MLP's input."""
    renamed = {"q_proj": "attention.query", "k_proj": "attention.key", "v_proj": "attention.value"}
    renamed |= {
        "o_proj": "output.dense",
        "gate_proj": "weights_in",
        "up_proj": "weights_in",
        "down_proj": "weights_out",
    }
    result = {}
    for name in internal:
        if ".encoder." not in name:
            result[name] = tensors[name.replace(".model.", ".")]
        else:
            tensor = tensors[".".join(renamed.get(part, part) for part in name.split("."))]
            result[name] = tensor.chunk(2)["up_" in name] if "gate_" in name or "up_" in name else tensor
    return result


def test_what_is_stored_is_the_published_checkpoint_in_a_fixed_order(case):
    bridge, file, published, _ = case
    stored = {name: t for name, t in stable_state_dict(bridge).items() if name.startswith("backbone.")}
    assert list(stored) == published
    torch.testing.assert_close(stored, {name: file[name] for name in published}, rtol=0, atol=0)
    torch.testing.assert_close(stable_parameters(bridge.backbone), list(stored.values()), rtol=0, atol=0)


@pytest.mark.parametrize("has_internal_names", [False, True])
def test_weights_and_moments_reach_their_parameters(case, has_internal_names):
    """Each parameter's first moment is twice its value, so one that goes astray shows."""
    bridge, file, published, internal = case
    backbone = as_internal(file, internal) if has_internal_names else {name: file[name] for name in published}
    own = {name: t for name, t in bridge.state_dict().items() if not name.startswith("backbone.")}
    weights = {"palettes": own["palettes"]} | backbone | own
    trained = [torch.nn.Parameter(t) for name, t in weights.items() if "mask_token" not in name and t.numel()]
    old = ScheduledAdamW(trained, Optimization())
    old.state.update({p: {"step": torch.tensor(3.0), "exp_avg": 2 * p.data} for p in trained})
    checkpoint = {"state_dict": weights, "optimizer_states": [old.state_dict()]}
    torch.testing.assert_close(loadable_state_dict(bridge, weights), dict(bridge.state_dict()), rtol=0, atol=0)

    for _ in range(2):  # as it was stored, and then as it is stored now
        optimizer = ScheduledAdamW((p for p in bridge.parameters() if p.requires_grad), Optimization())
        checkpoint_from_stable(checkpoint, bridge, optimizer)
        torch.testing.assert_close(checkpoint["state_dict"], dict(bridge.state_dict()), rtol=0, atol=0)
        optimizer.load_state_dict(copy.deepcopy(checkpoint["optimizer_states"][0]))
        for parameter in (p for p in bridge.parameters() if p.requires_grad):
            assert torch.equal(optimizer.state[parameter]["exp_avg"], 2 * parameter)
            assert optimizer.state[parameter]["step"] == 3
        checkpoint = {"state_dict": bridge.state_dict(), "optimizer_states": [optimizer.state_dict()]}
        checkpoint_to_stable(checkpoint, bridge, optimizer)
        assert [name for name in checkpoint["state_dict"] if name.startswith("backbone.")] == published


def test_a_run_stores_published_names(trained):
    export = load_file(trained / "bridge/weights.safetensors")
    checkpoint = torch.load(next(trained.glob("runs/logs/bridge/*/last.ckpt")), weights_only=True)
    assert "backbone.dino.encoder.layer.0.attention.attention.query.weight" in export
    assert checkpoint["state_dict"].keys() == {f"bridge.{name}" for name in export}
