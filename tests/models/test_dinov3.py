import pytest
import torch
import torch.nn.functional as F
from transformers import AutoModel

from c2r.models.encoder import IMAGENET_MEAN, IMAGENET_STD, DinoEncoder, EncoderSpec
from c2r.models.rae import PublishedDecoder

IMAGES = torch.rand(2, 3, 48, 80, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("variant", "blocks"),
    [
        ("imagenet/dinov3l-k1", [23]),
        ("general/dinov3l-k7", [11, 13, 15, 17, 19, 21, 23]),
        ("general/dinov3l-k23", list(range(1, 24))),
    ],
)
def test_features_are_those_that_each_published_decoder_expects(root, variant, blocks):
    mean, std = (torch.tensor(x).view(3, 1, 1) for x in (IMAGENET_MEAN, IMAGENET_STD))
    stock = AutoModel.from_pretrained(root / "dinov3")((IMAGES - mean) / std, output_hidden_states=True)
    # One class token and four registers come first, and entry 0 is the embedding.
    normed = torch.stack([F.layer_norm(stock.hidden_states[block + 1][:, 5:], (32,)) for block in blocks])
    expected = normed.mean(0) + (normed[-1].mean(1, keepdim=True) if len(blocks) > 1 else 0)
    features = DinoEncoder(PublishedDecoder(variant, encoder=str(root / "dinov3")).features())(IMAGES)
    torch.testing.assert_close(features, expected.view(2, 3, 5, 32))
    assert not torch.allclose(features.flatten(1, 2), stock.last_hidden_state[:, 5:], atol=0.1)


def test_training_mode_changes_nothing_though_it_does_in_the_stock_model(root):
    stock = AutoModel.from_pretrained(root / "dinov3").train()
    assert not torch.equal(stock(IMAGES).last_hidden_state, stock(IMAGES).last_hidden_state)
    encoder = DinoEncoder(EncoderSpec(str(root / "dinov3"), [23], 16))
    assert torch.equal(encoder.train()(IMAGES), encoder.eval()(IMAGES))


def test_every_weight_that_trains_gets_a_gradient(root):
    encoder = DinoEncoder(EncoderSpec(str(root / "dinov3"), [2, 5], 16))
    encoder(IMAGES)[..., 0].sum().backward()
    assert [name for name, p in encoder.named_parameters() if p.grad is None] == ["dino.embeddings.mask_token"]
    assert not encoder.dino.embeddings.mask_token.requires_grad


def test_controls_are_never_computed_in_fp16(root):
    encoder, coarse = DinoEncoder(EncoderSpec(str(root / "dinov3"), [23], 16)), (IMAGES * 255).byte()
    with torch.autocast("cpu", torch.float16):
        under_fp16 = encoder.control_features(coarse)
    assert torch.equal(under_fp16, encoder.control_features(coarse))
    assert {tensor.dtype for tensor in (*encoder.parameters(), *encoder.buffers())} == {torch.float32}
