"""The mini scale's real pretrained models."""

from functools import partial

import lpips
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from skimage import data
from transformers import AutoImageProcessor, AutoModel

from c2r.media.frames import crop
from c2r.metrics.perceptual import Perceptual
from c2r.models.encoder import DinoEncoder, EncoderSpec
from c2r.runtime.tensors import to_tensor, to_unit

pytestmark = pytest.mark.hub
DINO = "facebook/dinov2-small"


def test_features_are_those_of_the_whole_stock_model():
    photo = crop(data.chelsea(), (84, 56))
    inputs = AutoImageProcessor.from_pretrained(DINO)(photo, do_resize=False, do_center_crop=False, return_tensors="pt")
    states = AutoModel.from_pretrained(DINO)(**inputs, output_hidden_states=True).hidden_states
    expected = sum(F.layer_norm(states[i][:, 1:], (384,)) for i in (1, 3)).view(1, 4, 6, 384) / 2
    features = DinoEncoder(EncoderSpec(DINO, [0, 2], cell=14))(to_unit(to_tensor(photo[None], "cpu")))
    torch.testing.assert_close(features, expected, atol=1e-3, rtol=1e-3)


def test_lpips_is_the_stock_packages_on_the_hubs_vgg(monkeypatch):
    vgg = torch.nn.ModuleDict({"features": torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])})
    vgg.load_state_dict(load_file(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors")), strict=False)
    monkeypatch.setattr(torchvision.models, "vgg16", lambda **_: vgg)
    monkeypatch.setattr(torch, "load", partial(torch.load, weights_only=False))  # stock lpips cannot read its own file
    cat, cup = crop(data.chelsea(), (64, 64)), crop(data.coffee(), (64, 64))
    first, second = (to_unit(to_tensor(np.stack(x), "cpu")) for x in ([cat] * 3, [cat, cat // 32 * 32, cup]))
    same, banded, other = distances = Perceptual()(first, second)
    torch.testing.assert_close(distances, lpips.LPIPS(net="vgg")(first, second, normalize=True).flatten())
    assert same == 0 and 0.05 < banded < 0.4 < other
