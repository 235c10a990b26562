import json

import numpy as np
import pytest
import torch

from c2r import C2RAdapterModule, C2RPipeline
from c2r.cli.main import main
from c2r.data.clips import ClipDataModule
from c2r.data.shards import ShardReader
from c2r.models.adapters import AdapterWidths
from c2r.models.placement import Placement
from c2r.models.tensors import to_frames
from c2r.training.optimizer import Optimization
from tests import tiny


def build(trained, prior="wan", **options):
    widths = AdapterWidths(16, 16)
    module = C2RAdapterModule(str(trained / prior), trained / "bridge", widths, tiny.TEXT_LENGTH, **options)
    module.place(Placement(torch.device("cpu")))
    return module


def first_batch(shards, batch_size=2):
    return next(iter(ClipDataModule(shards, tiny.SIZE, tiny.NUM_FRAMES, batch_size).train_dataloader()))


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
    pixels, inferred, sample = [], [], pipeline.model.sample
    module.conditioner.coarsener.register_forward_hook(lambda _m, _i, output: pixels.append(output))
    monkeypatch.setattr(
        pipeline.model, "sample", lambda control, *rest: inferred.append(control) or sample(control, *rest)
    )
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        in_training = module.condition(first_batch(trained / "clips"))["control"]
    pipeline(to_frames(pixels[1]), "a room")
    assert torch.equal(inferred[0][0], in_training[1])


def test_each_clip_draws_its_own_look(trained):
    module, looks = build(trained), []
    module.conditioner.coarsener.register_forward_pre_hook(lambda _, inputs: looks.append(inputs[1]))
    module.condition(first_batch(trained / "clips", 24))
    assert set(looks) == set(module.conditioner.coarsener.looks)


def test_the_cache_holds_what_would_be_made_on_the_fly(trained, cache):
    module = build(trained, "prior")
    clips, cached = (ClipDataModule(path, tiny.SIZE, tiny.NUM_FRAMES, 1) for path in (trained / "clips", cache))
    looks = set()
    for clip, stored in zip(*(ShardReader(m.path, m.index, "train") for m in (clips, cached)), strict=True):
        look, clip = json.loads(stored["json"])["look"], clips.decode(clip, 0)
        fresh = module.conditioner(clip["video"], clip["caption"], look)
        torch.testing.assert_close(cached.decode(stored, 0), fresh, rtol=1e-3, atol=1e-3, check_dtype=False)
        looks.add(look)
    assert len(looks) > 1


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
