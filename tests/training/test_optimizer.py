import math

import pytest
import torch

from c2r.evaluation.reports.curves import read_curves
from c2r.training.decoder import DecoderRecipe
from c2r.training.guard import GradientGuard
from c2r.training.launch.launcher import launch
from c2r.training.optimizer import Optimization
from tests import tiny


@pytest.mark.parametrize("shape", [(16, 32), (32, 16)])
@pytest.mark.parametrize("muon_rate", [None, 0.02])
def test_steps_agree_with_torchs_own_optimisers(shape, muon_rate):
    torch.manual_seed(0)
    ours, theirs = (torch.nn.Parameter(torch.ones(shape)) for _ in range(2))
    optimizers = [
        Optimization(0.02, muon_rate, weight_decay=0.1).build([ours]),
        torch.optim.Muon([theirs], 0.02, weight_decay=0.1, momentum=0.9)
        if muon_rate
        else torch.optim.AdamW([theirs], 0.02, betas=(0.9, 0.99), weight_decay=0.1),
    ]
    for _ in range(3):
        ours.grad = torch.randn(shape)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.05 * (theirs - 1).norm()


def test_the_rate_warms_up_holds_and_decays():
    schedule = Optimization(warmup_steps=10, decay_share=0.5)
    assert [schedule.factor(step, step / 100) for step in (0, 9, 50, 75, 100)] == [0.1, 1, 1, 0.5, 0]


def spoil(monkeypatch, steps, change):
    """Spoil the loss at these steps, and return the weights that each step starts with."""
    losses, history = DecoderRecipe.losses, []

    def spoilt(self, batch):
        history.append(torch.nn.utils.parameters_to_vector(self.parameters()).detach())
        loss = losses(self, batch)["loss"]
        return {"loss": change(loss) if self.global_step in steps else loss}

    monkeypatch.setattr(DecoderRecipe, "losses", spoilt)
    return history


@pytest.mark.parametrize(
    "change",
    [lambda loss: loss * math.nan, lambda loss: loss + math.inf, lambda loss: (loss - loss.detach()).sqrt()],
    ids=["nan", "infinite with a finite gradient", "finite with an infinite gradient"],
)
def test_a_step_that_is_not_finite_changes_nothing_and_is_counted(root, tmp_path, monkeypatch, change):
    history = spoil(monkeypatch, {1}, change)
    trainer = launch(tiny.command("fit", "decoder", root, tmp_path, trainer__limit_val_batches=0)).trainer
    assert [torch.equal(*pair) for pair in zip(history, history[1:], strict=False)] == [False, True, False]  # noqa: RUF007
    assert all(tensor.isfinite().all() for state in trainer.optimizers[0].state.values() for tensor in state.values())
    assert read_curves(tmp_path / "logs/decoder")["skipped/steps"] == {1: 0, 2: 1, 3: 1, 4: 1}


def test_many_stop_the_run_even_if_only_every_other_step_fails(root, tmp_path, monkeypatch, refused):
    spoil(monkeypatch, range(0, 99, 2), lambda loss: loss * math.nan)
    assert "10 of the last 19 steps" in refused(*tiny.command("fit", "decoder", root, tmp_path, trainer__max_steps=50))
    assert not (tmp_path / "export").exists()


@pytest.mark.parametrize(("limit", "expected"), [(None, 5), (10, 5), (1, 1)])
def test_only_a_gradient_over_the_limit_is_scaled(limit, expected):
    layer = torch.nn.Linear(2, 1, bias=False)
    layer.weight.grad = torch.tensor([[3.0, 4.0]])
    GradientGuard()(layer, 0, limit)
    assert layer.weight.grad.norm() == pytest.approx(expected, rel=1e-5)
