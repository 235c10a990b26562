import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from kornia.geometry.linalg import transform_points

from c2r.data.batches import Pairs
from c2r.data.homography import Homography

WIDTH, HEIGHT = 48, 32
seeds = st.integers(0, 2**62)
strengths = st.sampled_from([0.5, 1, 2])


def coordinates():
    """An image whose red and green are five times each pixel's column and row."""
    y, x = torch.meshgrid(torch.arange(HEIGHT), torch.arange(WIDTH), indexing="ij")
    return (5 * torch.stack([x, y, torch.zeros_like(x)])).to(torch.uint8)


def pair(seed):
    return Pairs(real=coordinates()[None], coarse=255 - coordinates()[None], look=["a"], seed=torch.tensor([seed]))


@given(seeds, strengths, st.booleans())
def test_a_pair_stays_aligned(seed, strength, is_next):
    views = Homography(strength).views(pair(seed), twice=True)
    view = views.next_view if is_next else views
    assert (view.real[0].int() + view.coarse[0] - 255).abs().max() <= 1
    assert not torch.equal(view.real[0], coordinates())


@given(seeds, strengths, st.booleans())
def test_the_mask_marks_exactly_the_pixels_that_lie_in_the_source(seed, strength, is_next):
    homography = Homography(strength)
    views, matrix = homography.views(pair(seed), twice=True), homography.matrices([seed], WIDTH, HEIGHT)
    matrix = views.move @ matrix if is_next else matrix
    view = views.next_view if is_next else views
    origins = transform_points(matrix.inverse(), coordinates()[:2].flatten(1).T[None] / 5)[0]
    margin = torch.minimum(origins, torch.tensor([WIDTH - 1, HEIGHT - 1]) - origins).amin(1)
    inside = view.inside[0].flatten()
    assert inside[margin > 0.01].all()
    assert not inside[margin < -0.01].any()
    assert (view.real[0][:2].flatten(1).T / 5 - origins)[inside].abs().max() < 0.2


def test_strength_zero_changes_nothing():
    views = Homography(0).views(pair(1))
    assert torch.equal(views.real, pair(1).real) and torch.equal(views.coarse, pair(1).coarse) and views.inside.all()


@pytest.mark.parametrize("strength", [0.5, 1, 2])
def test_strength_scales_the_papers_bounds(strength):
    none = {"translation": 0, "shear": 0, "perspective": 0}
    matrices = Homography(strength, **none).matrices(list(range(400)), WIDTH, HEIGHT)
    degrees = torch.atan2(matrices[:, 1, 0], matrices[:, 0, 0]).rad2deg()
    areas = 1 / matrices[:, :2, :2].det()
    assert [degrees.min().item(), degrees.max().item()] == pytest.approx([-3.55 * strength, 3.55 * strength], rel=0.03)
    assert [areas.min().item(), areas.max().item()] == pytest.approx([1 - 0.25 * strength, 1], abs=0.01)


def test_the_warp_belongs_to_the_sample_not_to_its_batch():
    together, alone = (Homography().matrices(batch, WIDTH, HEIGHT) for batch in ([7, 8], [8]))
    assert torch.equal(together[1], alone[0])
    assert not torch.equal(together[0], together[1])
