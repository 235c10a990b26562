from fractions import Fraction

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from c2r.errors import UserError
from c2r.exports.bridge import load_decoder, save_decoder
from c2r.models.rae import PublishedDecoder
from tests import tiny

FILE = "stage1/general/dinov3l-k7/decoder.pt"


def load(root, source, **options):
    return load_decoder(PublishedDecoder(source=str(source), encoder=str(root / "dinov3"), **options))


@pytest.fixture(scope="module")
def pointwise(root, tmp_path_factory):
    """A decoder with no attention and no positions, so that each patch depends on its own feature alone."""
    folder = tmp_path_factory.mktemp("pointwise")
    tiny.write_rae(folder)
    weights = torch.load(folder / FILE)
    torch.save(
        {k: v * ("attention.output" not in k and "pos_embed" not in k) for k, v in weights.items()}, folder / FILE
    )
    return load(root, folder)


def test_a_16_by_16_grid_decodes_as_in_the_stock_layers(root, tmp_path):
    stock, features = tiny.write_rae(tmp_path), torch.randn(2, 16, 16, 32)
    expected = stock.unpatchify(stock(features.flatten(1, 2)).logits)  # RGB itself, with no ImageNet statistics
    torch.testing.assert_close(load(root, tmp_path)(features), expected)


@given(st.sampled_from([(45, 80), (30, 52)]) | st.tuples(st.integers(1, 40), st.integers(1, 40)))
def test_every_patch_of_any_grid_comes_from_its_own_feature(pointwise, grid):
    features = torch.randn(1, *grid, 32, generator=torch.Generator().manual_seed(0))
    patches = pointwise(features.view(-1, 1, 1, 32)).view(*grid, 3, 16, 16)
    expected = patches.permute(2, 0, 3, 1, 4).reshape(1, 3, 16 * grid[0], 16 * grid[1])
    torch.testing.assert_close(pointwise(features), expected)


def test_each_window_is_decoded_as_in_training_and_fades_into_the_next(root):
    decoder, features = load(root, root / "rae", overlap=4), torch.randn(1, 16, 28, 32)
    whole, left, right = decoder(features), decoder(features[:, :, :16]), decoder(features[:, :, 12:])
    torch.testing.assert_close(whole[..., : 12 * 16], left[..., : 12 * 16])
    torch.testing.assert_close(whole[..., 16 * 16 :], right[..., 4 * 16 :])
    share = (torch.arange(64) + 0.5) / 64
    torch.testing.assert_close(whole[..., 192:256], torch.lerp(left[..., 192:], right[..., :64], share))


def test_its_export_decodes_alike_and_carries_its_licence(root, tmp_path):
    decoder, features = load(root, root / "rae"), torch.randn(1, 17, 3, 32)
    save_decoder(decoder, tmp_path / "export")
    again = load_decoder(tmp_path / "export")
    assert torch.equal(again(features), decoder(features))
    assert again.licences["RAEv2"] == "CC BY-NC 4.0"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda weights: weights | {"extra": Fraction(1, 3)}, "plain weights"),  # would have to build an object
        (lambda weights: {k: v for k, v in weights.items() if k != "decoder_pred.bias"}, "decoder_pred.bias"),
        (lambda weights: weights | {"decoder_embed.weight": torch.zeros(32, 48)}, "32 wide, not 48"),
    ],
)
def test_other_files_are_refused(root, tmp_path, change, cause):
    tiny.write_rae(tmp_path)
    torch.save(change(torch.load(tmp_path / FILE)), tmp_path / FILE)
    with pytest.raises(UserError, match=cause):
        load(root, tmp_path)
