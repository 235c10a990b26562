"""The settings that configs/world/ uses: context, a bridge's hint, the refiner, tied experts and augmentation."""

import pytest
import torch
from safetensors.torch import load_file

from c2r import C2RPipeline
from c2r.cli.main import main
from c2r.data.batches import CachedClips
from c2r.exports.bridge import load_bridge
from c2r.models.encoder import DinoEncoder
from c2r.models.layers import ContextShape, grid_context
from c2r.training.launch.launcher import launch
from tests import tiny

CONTEXT = '{"width": 8, "depth": 2}'


def test_context_starts_as_the_identity_and_sees_as_far_as_it_is_deep():
    context, grids = grid_context(4, ContextShape(8, 2)), torch.randn(2, 1, 9, 9, 4, requires_grad=True)
    assert torch.equal(context(grids), grids)
    torch.nn.init.normal_(context.out.weight)
    context(grids)[0, 0, 4, 4].sum().backward()
    seen = grids.grad.any(-1)
    assert seen[0, 0, 2:7, 2:7].all() and seen.sum() == 25


def test_a_bridges_context_is_exported_and_kept_when_a_look_is_added(trained, tmp_path):
    first = {"model__context": CONTEXT, "model__looks": "[flat-coarse]", "model__loss__lpips": 0}
    assert main(tiny.command("fit", "bridge", trained, tmp_path / "one", **first)) == 0
    more = {"model__extends": tmp_path / "one/export", "model__looks": "[flat-coarser]", "model__loss__lpips": 0}
    assert main(tiny.command("fit", "bridge", trained, tmp_path / "two", **more)) == 0
    one, two = (load_bridge(tmp_path / name / "export") for name in ("one", "two"))
    video = torch.from_numpy(tiny.panning_video(0, 2)).movedim(-1, 1)
    assert one.bridge.context.out.weight.any() and torch.equal(one(video, "flat-coarse"), two(video, "flat-coarse"))


@pytest.mark.parametrize("is_trained", [True, False])
def test_a_bridges_backbone_can_stay_the_encoder(trained, tmp_path, is_trained):
    options = {"model__train_backbone": is_trained, "model__loss__lpips": 0}
    assert main(tiny.command("fit", "bridge", trained, tmp_path, **options)) == 0
    coarsener = load_bridge(tmp_path / "export")
    encoder = DinoEncoder(coarsener.bridge.backbone.spec)
    same = map(torch.equal, coarsener.bridge.backbone.parameters(), encoder.parameters())
    assert all(same) != is_trained


@pytest.mark.parametrize("share", [0.5, 1])
def test_tied_experts_part_only_after_their_share(trained, tmp_path, share):
    options = {"model__tied_share": share, "model__context": CONTEXT}
    assert main(tiny.command("fit", "adapter", trained, tmp_path, **options)) == 0
    adapters = C2RPipeline.from_pretrained(tmp_path / "export").model.adapters
    first, second = (torch.nn.utils.parameters_to_vector(adapter.parameters()) for adapter in adapters.values())
    assert torch.equal(first, second) == (share == 1) and adapters["1"].control.context.out.weight.any()


def test_a_prior_with_a_bridges_hint_exports_its_refiner_and_no_hint(trained, tmp_path):
    options = {"model__hint__bridge": trained / "bridge", "model__codec__refiner": CONTEXT}
    assert main(tiny.command("fit", "prior", trained, tmp_path, **options)) == 0
    assert tiny.load_prior(tmp_path / "export").pipeline.vae.refining.out.weight.any()
    assert not any("hint" in name for path in tmp_path.glob("export/*/*.safetensors") for name in load_file(path))


def test_controls_are_augmented_in_training_alone(trained, tmp_path):
    arguments = tiny.command("fit", "adapter", trained, tmp_path, trainer__max_steps=1, model__augmentation__tone=0.2)
    launcher = launch(arguments)
    module, video = launcher.model, torch.from_numpy(tiny.panning_video(0, 5)).movedim(-1, 1).to(launcher.model.device)
    module.conditioner.encoder.to(video.device)
    batch = CachedClips(latents=None, text=None, coarse=video[None], seed=torch.tensor([1]))
    assert torch.equal(module.eval().condition(batch).control[0], module.conditioner.control(video))
    assert torch.equal(module.train().condition(batch).coarse[0], module.augmentation(video, 1))


def test_cached_features_must_have_the_models_augmentation(trained, cache, tmp_path, refused):
    arguments = tiny.command("fit", "adapter", trained, tmp_path, data__path=cache, model__augmentation__tone=0.2)
    assert "another `augmentation`" in refused(*arguments)
