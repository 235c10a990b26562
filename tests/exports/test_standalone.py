import shutil

import numpy as np
import pytest
import torch

from c2r import C2RAdapters, ControlScale, UserError
from c2r.models.control import apply_control
from tests import tiny


@pytest.fixture(scope="module")
def adapters(root, tmp_path_factory):
    """Loaded beside a prior that has only its configs."""
    folder = tmp_path_factory.mktemp("standalone")
    tiny.write_random_model(folder / "model", root / "wan", root / "dino", num_reinjections=2)
    shutil.copytree(root / "wan", folder / "configs", ignore=shutil.ignore_patterns("*.safetensors"))
    return C2RAdapters.from_pretrained(folder / "model", str(folder / "configs"))


@pytest.mark.parametrize("progress", [0.0, 0.5])
def test_changing_the_blocks_inputs_gives_c2rs_own_velocity(root, adapters, progress):
    prior, features = tiny.load_prior(root / "wan"), adapters.encode(tiny.panning_video(0, 7, (96, 64)))
    assert adapters.video_shape(features) == (tiny.SIZE, 9)
    inputs = (1, torch.randn(2, 4, 3, 4, 6), torch.full([2], 0.5), prior.encode_text(["red", "blue"]))
    plain, mask = prior.velocity(*inputs), torch.rand(1, 7, 1, 32, 48)
    held = mask[:, np.arange(9).clip(max=6)]
    with apply_control(prior, adapters.adapters, features, ControlScale(0.8, (0.5, 1.0), held, progress)):
        expected = prior.velocity(*inputs)

    control = adapters.control(1, features, ControlScale(0.8, (0.5, 1.0), mask))
    for number in adapters.blocks:
        prior.experts[1].blocks[number].register_forward_pre_hook(
            lambda _, given, number=number: (control(number, given[0], (3, 2, 3), progress), *given[1:])
        )
    torch.testing.assert_close(prior.velocity(*inputs), expected)
    assert torch.allclose(expected, plain) == (progress == 0)


def test_the_experts_meet_at_the_priors_boundary(adapters):
    assert [adapters.expert_at(sigma) for sigma in (1.0, 0.875, 0.874, 0.0)] == [0, 0, 1, 1]


def test_a_model_that_takes_stills_is_refused(stills_model):
    with pytest.raises(UserError, match="takes stills"):
        C2RAdapters.from_pretrained(stills_model)
