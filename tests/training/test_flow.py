import pytest
import torch

from c2r.models.prior import VideoPrior
from c2r.training.flow import RectifiedFlow
from tests import tiny


@pytest.fixture
def prior(root):
    return VideoPrior.load(str(root / "wan"), tiny.TEXT_LENGTH)


@pytest.mark.parametrize(("shift", "share"), [(3, 0.3), (5, 0.417), (12, 0.632)])
def test_experts_split_the_shifted_schedule_at_the_boundary(prior, shift, share):
    flow, generator = RectifiedFlow(prior, shift), torch.Generator().manual_seed(0)
    assert [flow.expert_at(step) for step in range(1000)].count(0) / 1000 == pytest.approx(share, abs=2e-3)
    high, low = ([flow.draw_sigma(expert, generator) for _ in range(500)] for expert in (0, 1))
    assert 0 <= min(low) < 0.3 and 0.87 < max(low) < 0.875 <= min(high) < 0.88 and 0.99 < max(high) <= 1


def test_the_velocity_that_leads_back_to_the_clip_has_no_loss(prior, monkeypatch):
    x_0 = torch.randn(3, 4, 2, 4, 6, generator=torch.Generator().manual_seed(0))
    # Wan's schedulers estimate the clean latents as x_t − σ v.
    monkeypatch.setattr(prior, "velocity", lambda _, x_t, sigma, text: (x_t - x_0) / sigma.view(-1, 1, 1, 1, 1))
    assert RectifiedFlow(prior, 3).losses(x_0, None, [1, 2, 3], step=None)["loss"] < 1e-9


def test_noise_belongs_to_the_sample_not_to_its_batch(prior):
    x_0, text, flow = torch.ones(2, 4, 2, 4, 6), prior.encode_text(["a", "room"]), RectifiedFlow(prior, 3)
    alone = [flow.losses(x_0[:1], text[i : i + 1], [seed], 0)["loss"].item() for i, seed in enumerate([5, 6])]
    assert flow.losses(x_0, text, [5, 6], 0)["loss"].item() == pytest.approx(sum(alone) / 2, rel=1e-5)
