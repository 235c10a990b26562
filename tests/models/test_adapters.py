import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from c2r.models.adapters import Adapters, AdapterWidths, ControlAdapter, ExpertAdapter
from c2r.models.control import apply_control
from c2r.priors.sampling import Sampling
from tests import tiny


def test_the_predecessors_widths_give_its_parameter_count():
    with torch.device("meta"):
        adapters = Adapters([0], 768, tiny.shape(5120), AdapterWidths(control=3072, fusion=2560))
    assert sum(p.numel() for p in adapters.parameters()) == 44_334_592


@given(st.integers(0, 5))
def test_time_is_two_causal_depthwise_convolutions(k):
    torch.manual_seed(k)
    adapter, features = ControlAdapter(4, AdapterWidths(8, 8), tiny.shape(8), None), torch.randn(2, 4 * k + 1, 2, 3, 4)
    expected = features.movedim(-1, 1)
    for layer in adapter.time:
        torch.nn.init.normal_(layer.taps)
        padded = F.pad(expected, (0, 0, 0, 0, 2, 0), mode="replicate")
        expected = F.conv3d(padded, layer.taps.T.reshape(4, 1, 3, 1, 1), stride=(2, 1, 1), groups=4)
    assert expected.shape[2] == k + 1
    torch.testing.assert_close(adapter.time(features), expected.movedim(1, -1))


def test_features_map_to_any_token_grid_but_not_to_another_length():
    adapter, features = ControlAdapter(4, AdapterWidths(8, 8), tiny.shape(8), None), torch.zeros(1, 5, 4, 6, 4)
    torch.nn.init.normal_(adapter.mlp.out.weight)
    features[:, :, 2:, :2, 0] = 1
    assert adapter(features, (2, 2, 3))[0, 1].any(-1).tolist() == [
        [False, False, False],
        [True, False, False],
    ]
    with pytest.raises(ValueError, match="5 control frames do not fit 3"):
        adapter(features, (3, 2, 3))


def test_control_tokens_are_made_once_for_each_expert_and_the_hooks_come_off(root):
    prior, calls = tiny.load_prior(root / "wan"), []
    adapters = Adapters(range(2), 4, prior.shape, AdapterWidths(8, 8))
    for number, adapter in enumerate(adapters.values()):
        adapter.control.register_forward_hook(lambda *_, number=number: calls.append(number))
    with apply_control(prior, adapters, torch.zeros(1, 5, 4, 6, 4)):
        prior.sample(prior.encode_text(["a"]), tiny.SIZE, 5, Sampling(8, 3.0), torch.Generator())
    assert calls == [0, 1]
    assert not any(expert.patch_embedding._forward_hooks for expert in prior.experts.values())


def test_an_adapter_is_the_papers_equation_without_any_hook():
    adapter = ExpertAdapter(4, tiny.shape(8), AdapterWidths(8, 8))
    x, features = torch.randn(1, 2, 2, 3, 8), torch.randn(1, 5, 2, 3, 4)
    assert torch.equal(adapter(x, features), x)
    for layer in (adapter.control.mlp.out, adapter.fusion.out):
        torch.nn.init.normal_(layer.weight)
    control = adapter.control(features, (2, 2, 3))
    assert torch.equal(adapter(x, features), x + control + adapter.fusion(x + control))
    assert torch.equal(adapter(x, features), adapter(x, features, control))
