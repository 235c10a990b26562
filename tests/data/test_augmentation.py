import torch
from hypothesis import given
from hypothesis import strategies as st

from c2r.data.augmentation import ControlAugmentation
from tests import tiny

CLIP = torch.from_numpy(tiny.panning_video(0, 3)).movedim(-1, 1)
seeds = st.integers(0, 2**31)


@given(seeds)
def test_one_draw_serves_a_whole_clip_and_grey_stays_grey(seed):
    augment = ControlAugmentation()
    assert torch.equal(augment(CLIP, seed)[2:], augment(CLIP[2:], seed))
    grey = augment(CLIP[:, :1].expand(-1, 3, -1, -1), seed).int()
    assert (grey - grey[:, :1]).abs().max() <= 1


@given(seeds)
def test_nothing_moves(seed):
    square = torch.full((1, 3, 16, 16), 60, dtype=torch.uint8)
    square[:, 0, 4:9, 6:11] = 200
    changed = ControlAugmentation()(square, seed)
    assert torch.equal(changed, torch.where(square[:, :1] == 200, changed[..., 6:7, 8:9], changed[..., :1, :1]))


def test_the_colours_are_not_given_away():
    def redness(clip):
        return (clip[:, 0].float() - clip[:, 2]).mean()

    red = torch.tensor([160, 100, 100], dtype=torch.uint8).view(1, 3, 1, 1)
    assert 0.4 < sum(redness(ControlAugmentation()(red, seed)) > 0 for seed in range(300)) / 300 < 0.6
    assert torch.equal(ControlAugmentation(colour=0, tone=0, sharpen=0)(CLIP, 0), CLIP)


@given(seeds)
def test_a_desaturated_clip_is_grey(seed):
    grey = ControlAugmentation(desaturate=1)(CLIP, seed)
    assert torch.equal(grey, grey[:, :1].expand_as(grey))
