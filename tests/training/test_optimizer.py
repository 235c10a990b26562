import pytest
import torch

from c2r.training.optimizer import Optimization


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
