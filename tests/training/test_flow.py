import pytest
import torch

from c2r.models.adapters import Adapters, AdapterWidths
from c2r.models.control import apply_control
from c2r.priors.sampling import Sampling
from c2r.training.flow import RectifiedFlow
from tests import tiny


@pytest.fixture
def prior(root):
    return tiny.load_prior(root / "wan")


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


@pytest.mark.parametrize(("timestep", "expert"), [(874.9, 1), (875, 0), (875.1, 0)])
def test_training_and_the_stock_pipeline_give_a_timestep_to_the_same_expert(prior, monkeypatch, timestep, expert):
    set_timesteps, called = type(prior.scheduler).set_timesteps, []
    for number, network in prior.experts.items():
        network.register_forward_pre_hook(lambda *_, number=number: called.append(number))

    def only_this_timestep(scheduler, *arguments, **options):
        set_timesteps(scheduler, *arguments, **options)
        scheduler.timesteps = torch.tensor([timestep])

    monkeypatch.setattr(type(prior.scheduler), "set_timesteps", only_this_timestep)
    text = prior.encode_text(["a"])
    prior.sample(text, tiny.SIZE, 1, Sampling(1, 1.0), torch.Generator())
    assert called == [expert]
    assert [e for e in (0, 1) if prior.sigma_range(e)[0] <= timestep / 1000 < prior.sigma_range(e)[1]] == [expert]

    adapters = Adapters([0, 1], 4, prior.shape, AdapterWidths(8, 8))
    monkeypatch.setattr(RectifiedFlow, "draw_sigma", lambda *_: timestep / 1000)
    with apply_control(prior, adapters, torch.randn(1, 1, 2, 3, 4)):
        RectifiedFlow(prior, 5)._denoise(expert, torch.ones(1, 4, 1, 4, 6), text, [0])[0].backward()
    assert adapters[str(expert)].control.mlp.out.weight.grad.any()
