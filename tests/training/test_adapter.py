import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lightning.pytorch.utilities import move_data_to_device
from torch.utils._python_dispatch import TorchDispatchMode

from c2r import C2RAdapterModule, C2RPipeline
from c2r.cli.main import main
from c2r.data.clips import ClipDataModule
from c2r.data.shards import read_index
from c2r.evaluation.reports.curves import read_curves
from c2r.files import shipped, write_json
from c2r.models.adapters import AdapterWidths
from c2r.prepare.engine.config import load_recipe
from c2r.runtime import attention
from c2r.runtime.placement import Placement
from c2r.runtime.settings import Runtime
from c2r.runtime.tensors import to_frames
from c2r.training.launch.launcher import launch
from c2r.training.optimizer import Optimization
from tests import tiny


def build(trained, prior="wan", **options):
    widths = AdapterWidths(16, 16)
    module = C2RAdapterModule(str(trained / prior), trained / "bridge", widths, tiny.TEXT_LENGTH, **options)
    module.place(Placement(torch.device("cpu")))
    return module


def first_batch(shards, batch_size=2):
    data = ClipDataModule(shards, tiny.SIZE, tiny.NUM_FRAMES, batch_size)
    return data.on_after_batch_transfer(next(iter(data.train_dataloader())), 0)


@pytest.mark.parametrize("expert", [0, 1])
@pytest.mark.parametrize("muon_rate", [None, 0.01])
def test_both_adapters_get_gradient_within_two_steps_and_the_idle_expert_rests(trained, monkeypatch, expert, muon_rate):
    module = build(trained, optimization=Optimization(1e-2, muon_rate, weight_decay=0.1))
    monkeypatch.setattr(type(module.flow), "expert_at", lambda *_: expert)
    optimizer, batch = module.configure_optimizers(), first_batch(trained / "clips")
    idle = {name: tensor.clone() for name, tensor in module.adapters[str(1 - expert)].state_dict().items()}
    with_gradient = []
    for _ in range(2):
        module.losses(batch)["loss"].backward()
        with_gradient.append({name for name, p in module.adapters[str(expert)].named_parameters() if p.grad.any()})
        optimizer.step()
        optimizer.zero_grad()
    assert {"control.mlp.out.weight", "fusion.out.weight"} <= with_gradient[0]
    assert with_gradient[1] == set(idle)
    torch.testing.assert_close(module.adapters[str(1 - expert)].state_dict(), idle, rtol=0, atol=0)


@pytest.mark.parametrize("autocast", [False, True])
def test_training_and_inference_make_identical_features_from_identical_pixels(trained, monkeypatch, autocast):
    module, pipeline = build(trained, "prior"), C2RPipeline.from_pretrained(trained / "model", device="cpu")
    pixels, inferred, sample = [], [], pipeline.model.sample_floats
    module.conditioner.coarsener.register_forward_hook(lambda _m, _i, output: pixels.append(output))
    monkeypatch.setattr(
        pipeline.model, "sample_floats", lambda control, *rest: inferred.append(control) or sample(control, *rest)
    )
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        in_training = module.condition(first_batch(trained / "clips")).control
    pipeline(to_frames(pixels[1]), "a room")
    assert torch.equal(inferred[0][0], in_training[1])


def test_each_clip_draws_its_own_look(trained):
    module, looks = build(trained), []
    module.conditioner.coarsener.register_forward_pre_hook(lambda _, inputs: looks.append(inputs[1]))
    module.condition(first_batch(trained / "clips", 24))
    assert set(looks) == set(module.conditioner.coarsener.looks)


@pytest.mark.parametrize(("control", "tolerance"), [("features", 1e-3), ("video", 5e-3)])
def test_the_first_epoch_from_a_cache_has_the_losses_of_one_on_the_fly(
    trained, tmp_path, monkeypatch, control, tolerance
):
    paths = {
        "input": trained / "clips",
        "output": tmp_path / "cache",
        "bridge": trained / "bridge",
        "prior": trained / "wan",
    }
    settings = {key: str(path) for key, path in paths.items()} | {"size": list(tiny.SIZE), "control": control}
    load_recipe([shipped("data_recipes/mini/cache.yaml")], settings).run()
    options = {
        "model__prior": trained / "wan",
        "trainer__max_steps": 6,
        "trainer__limit_val_batches": 0,
        "trainer__precision": "32-true",
        "model__optimization__warmup_steps": 1,
    }
    fly = launch(tiny.command("fit", "adapter", trained, tmp_path / "fly", **options)).model
    for unneeded in (
        "c2r.priors.wan.prior.WanPrior.encode_video",
        "c2r.priors.wan.prior.WanPrior.encode_text",
        "c2r.models.bridge.Coarsener.forward",
    ):
        monkeypatch.setattr(unneeded, None)
    launch(tiny.command("fit", "adapter", trained, tmp_path / "cached", data__path=tmp_path / "cache", **options))
    losses = [read_curves(tmp_path / name / "logs/adapter")["train/loss"] for name in ("fly", "cached")]
    assert losses[0] == pytest.approx(losses[1], rel=tolerance)

    # Six steps barely heed the control, so it is compared too.
    monkeypatch.undo()
    made, stored = (
        fly.condition(move_data_to_device(first_batch(path), fly.prior.device)).control.float()
        for path in (trained / "clips", tmp_path / "cache")
    )
    assert (made - stored).norm() < 0.2 * (made - made.flip(0)).norm()


def test_a_cache_says_its_cost_first_and_refuses_a_disk_that_is_too_small(
    trained, tmp_path, monkeypatch, capsys, refused
):
    arguments = [
        "prepare",
        "--config",
        shipped("data_recipes/mini/cache.yaml"),
        "--input",
        trained / "clips",
        "--output",
        tmp_path / "cache",
    ]
    arguments += [f"bridge={trained / 'bridge'}", f"prior={trained / 'prior'}", "size=[48,32]"]
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
        assert "has room for 1.0 kB" in refused(*arguments)
    assert not list(tmp_path.iterdir())
    assert main(list(map(str, arguments))) == 0
    said = float(re.search(r"The cache will take about ([\d.]+) kB", capsys.readouterr().err)[1]) * 1000
    stored = [
        len(content)
        for samples in tiny.samples_of(tmp_path / "cache").values()
        for s in samples
        for content in s.values()
    ]
    assert said == pytest.approx(sum(stored), rel=0.05)


@pytest.mark.smoke
def test_trains_from_a_cache_but_not_from_one_made_with_another_prior(trained, cache, tmp_path, refused):
    wrong = tiny.command("fit", "adapter", trained, tmp_path, data__path=cache, model__prior=trained / "wan")
    assert "cached with another `prior`" in refused(*wrong)
    assert main(tiny.command("fit", "adapter", trained, tmp_path, data__path=cache)) == 0
    assert C2RPipeline.from_pretrained(tmp_path / "export").model.adapters["1"].fusion.out.weight.any()


@pytest.mark.smoke
@pytest.mark.parametrize("num_experts", [1, 2])
def test_trains_and_generates_with_wans_own_vae_and_text_encoder(trained, tmp_path, num_experts):
    tiny.write_wan(tmp_path / "wan", num_experts)
    options = {"model__prior": tmp_path / "wan", "model__bundle_prior": False}
    assert main(tiny.command("fit", "adapter", trained, tmp_path, **options)) == 0
    assert not (tmp_path / "export/prior").exists()
    pipeline = C2RPipeline.from_pretrained(tmp_path / "export")
    first, second = (pipeline(tiny.panning_video(seed, 7), "a room").frames for seed in (0, 1))
    assert first.shape == (7, 32, 48, 3)
    assert not np.array_equal(first, second)


class Attentions(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.count += operation in attention._ATTENTIONS
        return operation(*args, **kwargs or {})


def test_kept_attention_is_not_run_again_and_changes_no_gradient(trained, monkeypatch):
    batch, results = first_batch(trained / "clips"), []
    for kept, num_passes in [(0, 1), (2, 1), ("auto", 1), ("auto", 2)]:
        torch.manual_seed(0)
        module = build(trained, runtime=Runtime(activation_checkpointing=True, kept_attention=kept))
        monkeypatch.setattr(attention, "spare_memory", lambda _: 1.5 * 2 * 12 * 48 * 4)  # of a block's input
        for _ in range(num_passes):
            module.zero_grad()
            loss = module.losses(batch)["loss"]
            with Attentions() as backward:
                loss.backward()
        results.append((backward.count, module.adapters["0"].fusion.out.weight.grad))
    assert [count for count, _ in results] == [6, 4, 6, 5]
    assert all(torch.equal(gradient, results[0][1]) and gradient.any() for _, gradient in results)


def test_a_cache_of_another_prior_needs_the_override(trained, cache, tmp_path, refused):
    folder, index = shutil.copytree(cache, tmp_path / "cache"), read_index(cache, "cache")
    write_json(folder / "index.json", index | {"made_with": index["made_with"] | {"prior": "0" * 16}})
    arguments = tiny.command("fit", "adapter", trained, tmp_path, data__path=folder, trainer__max_steps=1)
    assert "--model.allow_other_prior true" in refused(*arguments)
    assert main([*arguments, "--model.allow_other_prior=true"]) == 0
