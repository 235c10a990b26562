import copy
import functools

import numpy as np
import pytest
import torch
from diffusers import WanPipeline, WanTransformer3DModel
from peft import LoraConfig, get_peft_model_state_dict
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForTextEncoding

from c2r import C2RPipeline, Lora
from c2r.errors import UserError
from c2r.generation import load_options as loading
from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.control import apply_control
from c2r.planning.meter import measure
from c2r.priors import sampling
from c2r.priors.wan import loras, source
from c2r.priors.wan.distillations import DISTILLATIONS
from c2r.priors.wan.empty import PUBLISHED, UMT5_XXL, WanConfigs, empty_expert
from c2r.runtime import memory, offloading
from tests import tiny

VIDEO = tiny.panning_video(0, 8)
A14B = "Wan-AI/Wan2.2-T2V-A14B-Diffusers"


def load(trained, **options):
    return C2RPipeline.from_pretrained(trained / "model", device="cpu", **options)


def made(pipeline):
    return pipeline(VIDEO, "a room", num_inference_steps=4).frames.astype(int)


def write_lora(path, seed, prefix="diffusion_model.", width=128):
    """In Wan's own names and with an alpha, as the four-step LoRA is published. Return the change it should make."""
    down, up = torch.randn(2, 2, width, generator=torch.Generator().manual_seed(seed)) / 2
    parts = {"lora_down.weight": down, "lora_up.weight": up.T.contiguous(), "alpha": torch.tensor(1.0)}
    layers = [*(f"{kind}_attn.{part}" for kind in ("self", "cross") for part in "qkvo")]
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file({f"{prefix}blocks.0.{layer}.{k}": v.clone() for layer in layers for k, v in parts.items()}, path)
    return up.T @ down / 2


def test_loras_stack_on_their_own_experts_at_their_own_strengths(trained, tmp_path):
    first, second = (write_lora(tmp_path / f"{seed}.safetensors", seed) for seed in (0, 1))
    stack = [Lora(tmp_path / "0.safetensors", 0.5), Lora(tmp_path / "1.safetensors", expert="low_noise")]
    merged = load(trained)
    plain = made(merged)
    for expert, change in zip(merged.model.prior.experts.values(), (first / 2, first / 2 + second), strict=True):
        for attention in (expert.blocks[0].attn1, expert.blocks[0].attn2):
            for layer in (attention.to_q, attention.to_k, attention.to_v, attention.to_out[0]):
                layer.weight += change
    stacked = made(load(trained, loras=stack))
    assert np.abs(stacked - made(merged)).max() <= 2 < np.abs(stacked - plain).mean()
    assert (
        np.abs(made(load(trained, loras=stack, fp8=True, offload="blocks")) - stacked).mean()
        < np.abs(stacked - plain).mean() / 2
    )


@pytest.mark.parametrize("fault", [{"prefix": "model."}, {"width": 64}, {"prefix": "diffusion_model.extra."}])
def test_a_lora_that_would_do_nothing_is_refused(trained, tmp_path, fault):
    write_lora(tmp_path / "bad.safetensors", 0, **fault)
    with pytest.raises(UserError, match=r"bad\.safetensors"):
        load(trained, loras=[Lora(tmp_path / "bad.safetensors")])


WAN_DIFFERENCES = {
    "blocks.0.self_attn.q.diff_b": "blocks.0.attn1.to_q.bias",
    "blocks.0.cross_attn.norm_k.diff": "blocks.0.attn2.norm_k.weight",
    "blocks.0.ffn.2.diff": "blocks.0.ffn.net.2.weight",
    "blocks.0.norm3.diff": "blocks.0.norm2.weight",
    "blocks.0.norm3.diff_b": "blocks.0.norm2.bias",
    "blocks.0.diff_m": "blocks.0.scale_shift_table",
    "head.diff_m": "scale_shift_table",
    "head.head.diff": "proj_out.weight",
    "patch_embedding.diff": "patch_embedding.weight",
    "text_embedding.2.diff_b": "condition_embedder.text_embedder.linear_2.bias",
    "time_embedding.0.diff_b": "condition_embedder.time_embedder.linear_1.bias",
    "time_projection.1.diff_b": "condition_embedder.time_proj.bias",
}


@pytest.fixture
def expert(root):
    return WanTransformer3DModel.from_pretrained(root / "wan/transformer").requires_grad_(False)


def velocity(expert):
    generator = torch.Generator().manual_seed(0)
    latents, text = torch.randn(1, 4, 1, 4, 4, generator=generator), torch.randn(1, 3, 16, generator=generator)
    return expert(latents, torch.tensor([500.0]), text).sample


def with_lora(expert, path, tensors, scales=(1.0,)):
    save_file(tensors, path)
    loras.add_loras({0: (expert := copy.deepcopy(expert))}, [Lora(path, scale) for scale in scales])
    return expert


@pytest.mark.parametrize(("theirs", "ours"), WAN_DIFFERENCES.items())
def test_lightx2v_differences_are_scaled_and_stack(expert, tmp_path, theirs, ours):
    difference, plain = torch.randn_like(expert.get_parameter(ours)), velocity(expert)
    changed = with_lora(expert, tmp_path / "a.safetensors", {f"diffusion_model.{theirs}": difference}, (0.5, 0.25))
    expert.get_parameter(ours).add_(difference, alpha=0.75)
    torch.testing.assert_close(velocity(changed), velocity(expert), atol=1e-4, rtol=0)
    assert (velocity(changed) - plain).abs().max() > 1e-3


def test_a_small_difference_survives_fp8_beside_a_low_rank_pair(expert, tmp_path):
    tensors = {
        "diff_b": torch.full([48], 1e-4),
        "lora_down.weight": torch.ones(2, 48),
        "lora_up.weight": torch.zeros(48, 2),
    }
    changed = with_lora(
        expert, tmp_path / "a.safetensors", {f"blocks.0.self_attn.q.{k}": t for k, t in tensors.items()}
    )
    for network in (expert, changed):
        network.enable_layerwise_casting(torch.float8_e4m3fn)
    after, before = (network.blocks[0].attn1.to_q(torch.zeros(48)) for network in (changed, expert))
    torch.testing.assert_close(after - before, tensors["diff_b"], atol=1e-7, rtol=0)


@pytest.mark.parametrize(
    ("layers", "down", "up"),
    [
        (("blocks.0.self_attn.o", "blocks.1.ffn.0"), "lora_down", "lora_up"),
        (("blocks.0.self_attn.o", "blocks.1.ffn.0"), "lora_A.default", "lora_B.default"),
        (("lora_unet_blocks_0_self_attn_o", "lora_unet_blocks_1_ffn_0"), "lora_down", "lora_up"),
        (("transformer.blocks.0.attn1.to_out.0", "transformer.blocks.1.ffn.net.0.proj"), "lora_A", "lora_B"),
        (("blocks.0.attn1.to_out.0", "blocks.1.ffn.net.0.proj"), "lora_A", "lora_B"),
    ],
)
def test_every_naming_of_a_lora_gives_the_same_result(expert, tmp_path, layers, down, up):
    merged, tensors = copy.deepcopy(expert), {}
    targets = (merged.blocks[0].attn1.to_out[0], merged.blocks[1].ffn.net[0].proj)
    for name, layer, rank in zip(layers, targets, (2, 3), strict=True):
        first, second = torch.randn(rank, layer.in_features) / 4, torch.randn(layer.out_features, rank) / 4
        tensors |= {f"{name}.{down}.weight": first, f"{name}.{up}.weight": second}
        layer.weight += second @ first
    torch.testing.assert_close(velocity(with_lora(expert, tmp_path / "a.safetensors", tensors)), velocity(merged))


def test_a_lora_that_diffusers_saved_keeps_its_alpha(expert, tmp_path):
    stock = copy.deepcopy(expert)
    stock.add_adapter(LoraConfig(r=2, lora_alpha=6, target_modules=["to_v"], init_lora_weights=False))
    config = stock.peft_config["default"].to_dict()
    WanPipeline.save_lora_weights(tmp_path, get_peft_model_state_dict(stock), transformer_lora_adapter_metadata=config)
    loras.add_loras({0: expert}, [Lora(tmp_path / "pytorch_lora_weights.safetensors")])
    torch.testing.assert_close(velocity(expert), velocity(stock))


@pytest.mark.parametrize(
    "extra",
    [
        "self_attn.q.dora_scale",
        "cross_attn.k_img.diff_b",
        "self_attn.k.lora_down.weight",
        "ffn.0.diff_b",
        "ffn.2.alpha",
    ],
)
def test_a_tensor_that_would_be_dropped_is_refused(expert, tmp_path, extra):
    tensors = {"self_attn.q.lora_A.weight": torch.ones(2, 48), "self_attn.q.lora_B.weight": torch.ones(48, 2)}
    tensors = {f"diffusion_model.blocks.0.{k}": t for k, t in (tensors | {extra: torch.ones(48)}).items()}
    with pytest.raises(UserError, match=r"a\.safetensors does not fit"):
        with_lora(expert, tmp_path / "a.safetensors", tensors)


def test_a_pickled_lora_is_not_opened(trained, tmp_path):
    torch.save({}, tmp_path / "lora.pt")
    with pytest.raises(UserError, match=r"give a \.safetensors"):
        load(trained, loras=[Lora(tmp_path / "lora.pt")])


def steps_taken(pipeline):
    steps = []
    for number, expert in pipeline.model.prior.experts.items():
        expert.register_forward_pre_hook(
            lambda _m, _a, given, n=number: steps.append((n, given["timestep"].item())), with_kwargs=True
        )
    pipeline(VIDEO[:5], "a room")
    return steps


def test_the_presets(trained, tmp_path, monkeypatch):
    assert len(steps_taken(load(trained, preset="paper"))) == 50
    assert len(steps_taken(load(trained, preset="fast"))) == 12
    with pytest.raises(UserError, match="no few-step LoRA"):
        load(trained, preset="lightning")
    for name, distillation in DISTILLATIONS.items():
        shape = source.WanSource.published(f"Wan-AI/Wan2.2-{name}-Diffusers", torch.bfloat16).shape
        assert distillation.model.items() - vars(shape).items() <= {("boundary_ratio", 0.875), ("boundary_ratio", 0.9)}

    monkeypatch.setitem(DISTILLATIONS, "T2V-A14B", DISTILLATIONS["T2V-A14B"]._replace(model={}))
    monkeypatch.setattr(sampling, "announce_download", lambda *_: None)
    monkeypatch.setattr(sampling, "hf_hub_download", lambda repository, name: tmp_path / repository / name)
    for lora in DISTILLATIONS["T2V-A14B"].loras:
        write_lora(tmp_path / lora.source, 0)
    pipeline = load(trained, preset="lightning")
    assert [list(expert.peft_config) for expert in pipeline.model.prior.experts.values()] == [["lora_0"], ["lora_1"]]
    experts, times = zip(*steps_taken(pipeline), strict=True)
    assert experts == (0, 0, 1, 1) and times == pytest.approx([1000, 937.5, 833.33, 625], abs=0.01)


def test_offloading_changes_nothing_and_fp8_little(trained, monkeypatch):
    plain = made(load(trained))
    assert all(np.abs(made(load(trained, offload=mode)) - plain).max() <= 1 for mode in memory.OFFLOADS[1:])
    small = load(trained, fp8=True)
    assert small.model.prior.experts[1].blocks[0].attn1.to_q.weight.dtype == torch.float8_e4m3fn
    assert 0 < np.abs(made(small) - plain).mean() < 4
    monkeypatch.setattr(loading, "free_memory", lambda _: 0)
    assert load(trained).model.prior.experts[0].blocks[0]._diffusers_hook.get_hook("group_offloading")


@functools.cache
def a14b(size, fp8=False):
    return loading.estimate_memory(source.WanSource.published(A14B, torch.bfloat16), size, 81, fp8, others=2e9)


@pytest.mark.parametrize(
    ("gigabytes", "fp8", "expected"),
    [
        (140, False, "none"),
        (84, False, "model"),
        (84, True, "none"),
        (25, False, "blocks"),
        (20, False, "blocks tiled"),
    ],
)
def test_the_quickest_offload_that_fits_is_chosen(gigabytes, fp8, expected):
    needs = a14b((832, 480), fp8)
    offload, is_tiled = needs.choose_offload(gigabytes * 1e9)
    assert offload + " tiled" * is_tiled == expected and needs.peak(offload, is_tiled) <= gigabytes * 1e9


def test_packing_keeps_every_value(expert, monkeypatch):
    monkeypatch.setattr(offloading, "BUFFER_BYTES", 2**15)
    expert.blocks[0].to(torch.bfloat16)
    before = copy.deepcopy(expert.state_dict())
    offloading.pack(expert.parameters(), pin_memory=False)
    torch.testing.assert_close(expert.state_dict(), before, rtol=0, atol=0)


def test_the_estimate_covers_what_offloading_pins():
    with torch.device("meta"):
        expert = empty_expert(PUBLISHED[A14B][0], torch.bfloat16).to("meta")
        text_encoder = AutoModelForTextEncoding.from_config(AutoConfig.for_model(**UMT5_XXL)).bfloat16()

    def pinned(network):
        """torch rounds each pinned allocation up to a power of two."""
        sizes = {p.untyped_storage()._cdata: p.untyped_storage().nbytes() for p in network.parameters()}
        return sum(2 ** (size - 1).bit_length() for size in sizes.values())

    assert 2 * pinned(expert) + pinned(text_encoder) > 100e9
    for network in (expert, text_encoder):
        offloading.pack(network.parameters(), pin_memory=False)
    assert 68e9 < 2 * pinned(expert) + pinned(text_encoder) < a14b((832, 480)).main_memory < 73e9


def test_the_estimates_cover_what_the_real_networks_allocate(monkeypatch):
    monkeypatch.setitem(PUBLISHED, "shallow", WanConfigs(PUBLISHED[A14B].expert | {"num_layers": 2}, 2, {}))
    prior = source.WanSource.published("shallow", torch.bfloat16)
    with torch.device("meta"):
        adapters, latents = (
            Adapters([0], 1024, prior.shape, AdapterWidths(10240, 2560)),
            torch.empty(1, 16, 21, 60, 104),
        )
        control, text, time = torch.empty(1, 81, 30, 52, 1024), torch.empty(1, 512, 4096).bfloat16(), torch.empty(1)
    with torch.no_grad(), apply_control(prior, adapters, control):
        denoising = measure(lambda: prior.experts[0](latents.bfloat16(), time, text)).peak_bytes
        decoding = measure(lambda: prior.vae.decode(latents[:, :, :3]), in_bf16=False).peak_bytes
    assert denoising < a14b((832, 480)).denoising < 2 * denoising
    assert decoding < memory.VAE_BYTES_PER_PIXEL * 832 * 480 < 2 * decoding


def test_the_vae_stays_on_the_device_when_models_are_offloaded(trained):
    prior = load(trained, offload="model").model.prior
    assert hasattr(prior.experts[0], "_hf_hook") and not hasattr(prior.vae, "_hf_hook")
