import json
import re

import pytest
import torch
from lightning import Callback
from torch.utils import flop_counter

from c2r.cli.main import main
from c2r.files import shipped, write_json
from c2r.planning.loader import loader_seconds
from c2r.planning.meter import measure
from c2r.prepare.engine.config import load_recipe
from c2r.training.launch.launcher import launch
from tests import tiny

aten = torch.ops.aten


@pytest.fixture
def plan(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where no export and no shard exists

    def run(*arguments):
        capsys.readouterr()
        named = [a if a.startswith("--") else f"--config={shipped(f'configs/{a}.yaml')}" for a in arguments]
        assert main(["plan", *named, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_the_predecessors_recipe_and_a_new_look(plan):
    assert plan("adapter/predecessor")["trainable_parameters"] == 44_334_592
    one_head = plan("bridge/mini", "--model.extends=runs/mini/bridge", "--model.looks=[clay]")
    assert one_head["trainable_parameters"] == 2 * 384 + 2 * 384 * 768 + 768 + 384


def test_the_papers_bridge(plan):
    result = plan("bridge/paper", "cluster/ddp", "cluster/3x8")
    assert round(result["trainable_parameters"] / 1e6, 2) == 319.92
    # The encoder less its last norm, RAEv2's decoder, VGG's trunk with LPIPS's weights, and the unused mask token.
    assert result["frozen_parameters"] == (303_129_600 - 2048) + 415_351_552 + (14_714_688 + 1472) + 1024
    assert [result[key] for key in ("tokens_per_sample", "steps", "global_batch_size")] == [45 * 80, 20_000, 192]
    estimates = result["estimates"]
    pairs_a_second = 20_000 * 192 / (3600 * estimates["hours"]) / 3  # on each of three machines
    assert estimates["cpu_cores"] == pytest.approx(
        8 + pairs_a_second * loader_seconds({"size": (1280, 720)}, None, None), abs=1
    )


def test_the_papers_adapters(plan):
    result = plan("adapter/paper", "cluster/fsdp", "cluster/2x8")
    assert result["denoiser_parameters"] == 28_576_983_168
    assert result["trainable_parameters"] == pytest.approx(180_540_416, rel=0.02)
    keys = ("tokens_per_sample", "steps", "global_batch_size", "accumulation")
    assert [result[key] for key in keys] == [75_600, 12_183, 32, 2]
    assert "configs/bridge/paper.yaml" in result["assumptions"][0]

    smaller = plan("adapter/paper", "cluster/ddp", "cluster/3x8-adapter", "overlays/480p")
    assert 0 <= smaller["steps"] * smaller["global_batch_size"] - 389_854 < 24
    assert 0.2 < smaller["estimates"]["gpu_hours"] / result["estimates"]["gpu_hours"] < 0.3
    sharded, whole = (one["estimates"]["memory_gb_by_part"]["frozen weights"] for one in (result, smaller))
    assert whole > 2 * 28.5 and sharded < whole / 4


@pytest.mark.slow
def test_the_image_to_video_priors_and_stills_at_true_size(plan):
    small = plan("adapter/ti2v-5b", "overlays/stills")
    assert (small["denoiser_parameters"], small["tokens_per_sample"]) == (4_999_787_712, 8_190 + 2 * 15 * 26)
    adapters, lora, kinds = 38_829_568, 30 * 8 * 2 * 16 * 3072, 3 * 3072
    assert small["trainable_parameters"] == adapters + lora + kinds
    assert 0 < small["estimates"]["flops_by_part"]["stills"] < small["estimates"]["flops_by_part"]["vae"] / 10
    large = plan("adapter/i2v-a14b", "cluster/fsdp", "cluster/2x8")
    twenty_more_channels = 2 * 20 * 4 * 5120
    assert (large["denoiser_parameters"], large["tokens_per_sample"]) == (28_576_983_168 + twenty_more_channels, 75_600)


def test_the_papers_batch_is_refused_on_24_gpus(refused):
    configs = [f"--config={shipped(f'configs/{name}.yaml')}" for name in ("adapter/paper", "cluster/3x8")]
    assert "make it 24 or 48" in refused("plan", *configs)


@pytest.mark.parametrize("config", ["bridge/single-gpu", "adapter/single-gpu", "decoder/dinov3"])
def test_single_gpu_configs_fit_a_24_gb_card(plan, config):
    assert 5 < plan(config)["estimates"]["memory_gb"] < 22


def test_the_mini_adapter_is_planned_before_anything_is_trained(tmp_path, monkeypatch, capsys, refused):
    monkeypatch.chdir(tmp_path)
    arguments = ["plan", f"--config={shipped('configs/adapter/mini.yaml')}"]
    assert main(arguments) == 0
    assert re.search(r"Counted.*4,400.*Estimated.*GPU-hours.*prior/mini\.yaml", capsys.readouterr().out, re.DOTALL)
    assert "elsewhere does not exist" in refused(*arguments, "--model.bridge=elsewhere")
    assert "not known offline" in refused(*arguments, "--model.prior=nobody/nothing")


class CountFlops(Callback):
    """torch's counter on a real step. It has no entry for the CPU's fused attention, so it gets the GPU's."""

    def on_train_batch_start(self, trainer, module, batch, *_):
        if hasattr(batch, "caption"):
            batch.caption[:] = [f"room {i}" for i in range(len(batch))]  # none can be remembered
        mapping = {
            aten._scaled_dot_product_flash_attention_for_cpu: lambda q, k, v, *_, **__: flop_counter.sdpa_flop_count(
                q, k, v
            ),
            aten._scaled_dot_product_flash_attention_for_cpu_backward: lambda g, q, k, v, *_, **__: (
                flop_counter.sdpa_backward_flop_count(g, q, k, v)
            ),
        }
        self.counter = flop_counter.FlopCounterMode(display=False, custom_mapping=mapping).__enter__()

    def on_after_backward(self, trainer, module):
        module.flops = self.counter.get_total_flops()
        self.counter.__exit__(None, None, None)


def compare_with_a_real_step(plan, arguments):
    module = launch([*arguments, "--trainer.max_steps=1", f"--trainer.callbacks+={__name__}.CountFlops"]).model
    result = plan(*arguments[1:])
    assert result["trainable_parameters"] == sum(p.numel() for p in module.parameters() if p.requires_grad)
    print(type(module).__name__, result["estimates"]["flops_per_step"] / module.flops)
    assert result["estimates"]["flops_per_step"] == pytest.approx(module.flops, rel=0.05)


@pytest.mark.hub
@pytest.mark.slow
def test_flops_agree_with_torchs_counter_for_the_mini_configs(root, plan):
    """With the real DINOv2, VGG and T5, and no setting changed. Each run exports what the next one reads."""
    for recipe, overlay in {"folder": "clips", "pairs-filters": "pairs"}.items():
        configs = [shipped(f"data_recipes/{name}.yaml") for name in (recipe, f"mini/{overlay}")]
        load_recipe(configs, {"input": str(root / "footage"), "per_source": 4, **tiny.SPLITS}).run()
    for name in ("decoder", "bridge", "prior", "adapter"):
        compare_with_a_real_step(plan, ["fit", f"--config={shipped(f'configs/{name}/mini.yaml')}"])


@pytest.mark.parametrize("name", ["bridge", "adapter"])
def test_flops_agree_with_torchs_counter_for_the_papers_networks(paper, tmp_path, plan, name):
    larger = {"data__size": [288, 32], "data__global_batch_size": 2}  # two of the decoder's windows
    larger["trainer__precision"] = "32-true"  # the count is the same, and many CPUs only emulate bf16
    compare_with_a_real_step(plan, tiny.command("fit", name, paper, tmp_path, "paper", **larger))


def test_the_meter_counts_what_is_held_at_once():
    x = torch.empty(100, 50, device="meta")

    def run():
        for _ in range(3):
            torch.relu(x @ x.T).mul_(2).T.sum()

    cost = measure(run)
    assert (cost.flops, cost.peak_bytes) == (3 * 2 * 100 * 50 * 100, 2 * 100 * 100 * 4)


def test_hours_follow_the_measured_rate_if_there_is_one(plan, tmp_path):
    guessed = plan("decoder/mini")["estimates"]["gpu_hours"]
    for device, factor in {"cpu": 1, "NVIDIA H100": 4}.items():
        write_json(tmp_path / "runs/bench.json", {"gpu_step_480p": {"tflops": 100, "device": device}})
        assert plan("decoder/mini")["estimates"]["gpu_hours"] == pytest.approx(factor * guessed)
    assert plan("decoder/mini", "--tflops=800")["estimates"]["gpu_hours"] == pytest.approx(guessed / 2)
