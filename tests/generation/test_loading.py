import numpy as np
import pytest
import torch
from diffusers import AutoencoderKLWan
from safetensors.torch import save_file

from c2r import C2RPipeline, Lora
from c2r.errors import UserError
from c2r.generation import loading, presets
from c2r.models import loras, memory
from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.memory import Needs
from c2r.models.wan import EXPERT_NAMES, empty_expert
from c2r.planning import published
from c2r.planning.meter import measure
from tests import tiny

VIDEO = tiny.panning_video(0, 8)
A14B = published.WAN["Wan-AI/Wan2.2-T2V-A14B-Diffusers"][1]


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
    with pytest.raises(UserError, match=r"is for Wan 2\.2 T2V-A14B"):
        load(trained, preset="lightning")
    expert = empty_expert(A14B, torch.bfloat16)
    own = {**expert.config, "width": expert.proj_out.in_features, "num_experts": 2, "boundary_ratio": 0.875}
    assert presets.T2V_A14B.items() <= own.items()

    monkeypatch.setattr(presets, "T2V_A14B", {})
    monkeypatch.setattr(loras, "hf_hub_download", lambda repository, name: tmp_path / repository / name)
    for name in EXPERT_NAMES:
        write_lora(tmp_path / presets.LIGHTNING / f"{name}_model.safetensors", 0)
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


def a14b(size, fp8=False):
    class Folder:
        parts, width, config = ["transformer", "transformer_2"], 5120, A14B
        download = staticmethod(lambda: None)
        num_weights = {"transformer": 14.29e9, "text_encoder": 5.68e9, "vae": 0.127e9}.get

    return Needs.of(Folder, size, 81, torch.bfloat16, fp8, others=2e9)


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
    offload, is_tiled = needs.choose(gigabytes * 1e9)
    assert offload + " tiled" * is_tiled == expected and needs.peak(offload, is_tiled) <= gigabytes * 1e9


def test_the_estimates_cover_what_the_real_networks_allocate():
    with torch.device("meta"):
        expert, vae = empty_expert(A14B | {"num_layers": 2}, torch.bfloat16).to("meta"), AutoencoderKLWan()
        adapters, latents = Adapters([0], 1024, 5120, AdapterWidths(10240, 2560)), torch.empty(1, 16, 21, 60, 104)
        control, text, time = torch.empty(1, 81, 30, 52, 1024), torch.empty(1, 512, 4096).bfloat16(), torch.empty(1)
    with torch.no_grad(), adapters.steering({0: expert}, control):
        denoising = measure(lambda: expert(latents.bfloat16(), time, text)).peak_bytes
        decoding = measure(lambda: vae.decode(latents[:, :, :3]), in_bf16=False).peak_bytes
    assert denoising < a14b((832, 480)).denoising < 2 * denoising
    assert decoding < memory.VAE_BYTES_PER_PIXEL * 832 * 480 < 2 * decoding
