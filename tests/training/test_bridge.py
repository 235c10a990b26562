from dataclasses import replace

import pytest
import torch

from c2r import R2CBridge
from c2r.cli.main import main
from c2r.data.batches import Pairs, collate
from c2r.data.homography import Homography
from c2r.data.pairs import PairDataModule
from c2r.runtime.tensors import to_uint8, to_unit
from c2r.training.bridge import BridgeLoss
from tests import tiny


@pytest.fixture
def module(trained):
    torch.manual_seed(0)
    return R2CBridge(trained / "decoder", ["a", "b"], 16, loss=BridgeLoss(vgg=str(trained / "vgg")))


def test_starts_as_the_encoder_and_each_look_trains_only_its_head(module):
    real = torch.rand(2, 3, 32, 48)
    assert torch.equal(module.bridge(real, ["a", "b"]), module.encoder(real))
    batch = Pairs(real=to_uint8(real), coarse=to_uint8(1 - real), look=["b", "b"], seed=torch.tensor([1, 2]))
    module.losses(batch)["loss"].backward()
    assert module.bridge.heads[1].out.weight.grad.any()
    assert module.bridge.heads[0].out.weight.grad is None
    assert all(p.grad is not None for p in module.bridge.backbone.parameters() if p.requires_grad)


def test_the_loss_is_the_papers_three_terms(module):
    coarse = to_unit(to_uint8(torch.rand(2, 3, 32, 48)))
    features, pixels = module.encoder.control_features(to_uint8(coarse)) + 0.5, coarse - 0.1
    lpips = module.perceptual(pixels, coarse).mean().item()
    loss = module.compare(features, pixels, coarse, torch.ones(2, 1, 32, 48))["loss"]
    assert lpips > 1e-3
    assert loss.item() == pytest.approx(1.0 * 0.5**2 + 1.1 * 0.1 + 0.82 * lpips, rel=1e-4)


def test_lpips_keeps_its_weight_when_it_is_taken_on_part_of_the_batch(module):
    coarse = torch.rand(1, 3, 32, 48).expand(4, -1, -1, -1)
    given = (torch.zeros(4, 4, 6, 32), coarse - 0.1, coarse, torch.ones(4, 1, 32, 48))
    whole = module.compare(*given)["loss"].item()
    module.weights.num_lpips_images = 1
    assert module.compare(*given)["loss"].item() == pytest.approx(whole, rel=1e-4)


def test_no_loss_comes_from_outside_the_source_image(module):
    inside = torch.ones(1, 1, 32, 48)
    inside[..., 36:] = 0  # cuts through the fifth column of cells
    features, pixels = (
        torch.randn(1, 4, 6, 32, requires_grad=True),
        torch.rand(1, 3, 32, 48, requires_grad=True),
    )
    module.compare(features, pixels, torch.rand(1, 3, 32, 48), inside)["loss"].backward()
    assert pixels.grad[..., :36].all() and not pixels.grad[..., 36:].any()
    assert features.grad[:, :, :4].all() and not features.grad[:, :, 4:].any()


def test_errors_that_move_with_the_picture_are_consistent_and_errors_that_stay_are_not(module):
    module.weights = BridgeLoss(lpips=0, consistency=3)
    smooth = torch.nn.functional.interpolate(torch.rand(2, 3, 3, 4), (32, 48), mode="bicubic").clamp(0.1, 0.9)
    pairs = Pairs(real=to_uint8(smooth), coarse=to_uint8(smooth * 0 + 0.5), look=["a", "a"], seed=torch.tensor([1, 2]))
    views = collate([Homography(1).views(pairs[n : n + 1], twice=True) for n in range(2)])
    drawn, coarse, inside = (
        torch.cat([getattr(view, name) for view in (views, views.next_view)]) for name in ("real", "coarse", "inside")
    )
    drawn, coarse, inside, moves = to_unit(drawn), to_unit(coarse), inside.float(), views.move
    features = module.encoder.control_features(to_uint8(coarse))
    moving = module.compare(features, drawn.requires_grad_(), coarse, inside, moves)
    assert all(view.any() for view in torch.autograd.grad(moving["consistency"], drawn)[0])
    staying = module.compare(features, drawn[:2].repeat(2, 1, 1, 1), coarse, inside, moves)
    assert moving["consistency"] < staying["consistency"] / 4
    assert staying["loss"].item() == pytest.approx((1.1 * staying["rgb"] + 3 * staying["consistency"]).item(), rel=1e-4)


@pytest.mark.parametrize("split", ["train", "val"])
def test_the_workers_augment_as_the_module_would_and_only_in_training(module, trained, split):
    module.weights.consistency, data = 1, PairDataModule(trained / "pairs", tiny.SIZE, 2, num_workers=1)
    plain = next(iter(getattr(data, f"{split}_dataloader")()))
    data.augment = {split: module.augmentation(split)}
    augmented = next(iter(getattr(data, f"{split}_dataloader")()))
    assert torch.equal(plain.real, augmented.real) == (split == "val")
    losses = [module.train(split == "train").losses(replace(batch, look=["a", "b"])) for batch in (plain, augmented)]
    torch.testing.assert_close(*losses)


def test_fit_trains_on_warped_pairs_and_validates_on_plain_ones(trained, tmp_path, monkeypatch):
    losses, is_whole = R2CBridge.losses, {True: [], False: []}

    def watched(module, batch):
        is_whole[module.training].append(bool(batch.inside.all()))
        return losses(module, batch)

    monkeypatch.setattr(R2CBridge, "losses", watched)
    assert main(tiny.command("fit", "bridge", trained, tmp_path, model__homography__strength=2)) == 0
    assert not all(is_whole[True]) and is_whole[False] == [True, True]
