import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from kornia.geometry.linalg import transform_points

from c2r.data.homography import Homography

WIDTH, HEIGHT = 48, 32
seeds = st.integers(0, 2**62)
strengths = st.sampled_from([0.5, 1, 2])


def coordinates():
    """An image whose red and green say where each pixel is."""
    y, x = torch.meshgrid(torch.linspace(0, 1, HEIGHT), torch.linspace(0, 1, WIDTH), indexing="ij")
    return torch.stack([x, y, torch.zeros_like(x)])[None]


@given(seeds, strengths)
def test_a_pair_stays_aligned(seed, strength):
    image = coordinates()
    with torch.autocast("cpu", torch.bfloat16):
        real, coarse, _ = Homography(strength)(image, 1 - image, [seed])
    assert torch.allclose(real, 1 - coarse, atol=1e-5)
    assert (real - image).abs().max() > 1e-3


@given(seeds, strengths)
def test_the_mask_marks_exactly_the_pixels_that_lie_in_the_source(seed, strength):
    homography, image = Homography(strength), coordinates()
    real, _, inside = homography(image, image, [seed])
    extent = torch.tensor([WIDTH - 1, HEIGHT - 1])
    pixels = image[0, :2].flatten(1).T[None] * extent
    origins = transform_points(homography.matrices([seed], WIDTH, HEIGHT).inverse(), pixels)[0]
    margin, inside = torch.minimum(origins, extent - origins).amin(1), inside.flatten().bool()
    assert inside[margin > 0.01].all()
    assert not inside[margin < -0.01].any()
    assert (real[0, :2].flatten(1).T * extent - origins)[inside].abs().max() < 0.2


def test_strength_zero_changes_nothing():
    image = coordinates()
    real, coarse, inside = Homography(0)(image, 1 - image, [1])
    assert torch.equal(real, image) and torch.equal(coarse, 1 - image) and inside.all()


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
