import numpy as np
import pytest
import torch

from c2r.mini.codec import BlockCodec
from c2r.priors.sampling import Sampling
from c2r.priors.wan.conditioning import KnownLatents
from c2r.priors.wan.prior import to_vae_input
from c2r.runtime.tensors import to_tensor
from tests import tiny


def clips(seeds, num_frames=9):
    return to_tensor(np.stack([tiny.panning_video(seed, num_frames) for seed in seeds]), "cpu")


@pytest.fixture(scope="module")
def codec():
    codec = BlockCodec(24, [0.0] * 24, [1.0] * 24)
    codec.fit(to_vae_input(clips(range(20))), whitening=0.5, deviation=2, noise=0.01)
    return codec


@pytest.mark.parametrize("num_frames", [1, 5, 13])
def test_the_codec_restores_unseen_clips(codec, num_frames):
    video = to_vae_input(clips([99], num_frames))
    latents = codec.encode(video).latent_dist.mode()
    assert latents.shape == (1, 24, (num_frames + 3) // 4, 8, 12)
    assert latents.square().mean().sqrt() == pytest.approx(2, rel=0.3)
    assert (codec.decode(latents).sample - video).abs().mean() < 0.03


def test_the_codec_groups_frames_as_wan_does(codec):
    video = to_vae_input(clips([0]))
    for frame, latent in enumerate([0, 1, 1, 1, 1, 2, 2, 2, 2]):
        changed = video.clone()
        changed[:, :, frame] += 1
        difference = codec.encode(changed).latent_dist.mode() - codec.encode(video).latent_dist.mode()
        assert difference.abs().amax((0, 1, 3, 4)).nonzero().flatten().tolist() == [latent]


def test_kept_pixels_pin_their_latents_and_no_others(root):
    prior, video, previews = tiny.load_prior(root / "wan"), clips([0]), []
    matte = torch.zeros_like(video[:, :, :1])
    matte[:, 5:, :, :, :16] = 255
    text, kept = prior.encode_text(["a"]), torch.cat([video, matte], dim=2)
    known = KnownLatents(prior, noise := torch.randn_like(clean := prior.encode_video(video)), None, kept, 1.0)
    expected, columns = noise.clone(), 16 // prior.shape.pixels_per_latent
    expected[:, :, 2:, :, :columns] = clean[:, :, 2:, :, :columns]
    assert torch.equal(known(noise, 0.0), expected)
    free, fitted = (
        prior.sample(text, tiny.SIZE, 9, Sampling(2, 1.0), torch.Generator(), kept=one, on_preview=previews.append)
        for one in (None, kept)
    )
    assert fitted.is_floating_point() and not torch.equal(free, fitted)
    assert len(previews) == 4 and previews[0].dtype == torch.uint8


def test_a_pinned_start_reaches_the_vae_as_the_vae_encoded_it(root, monkeypatch):
    """This also shows that our normalisation of latents is the inverse of the stock pipeline's."""
    prior, start, decoded = tiny.load_prior(root / "wan"), clips([0], 5), []
    vae, decode = prior.pipeline.vae, prior.pipeline.vae.decode
    monkeypatch.setattr(vae, "decode", lambda z, **options: decoded.append(z) or decode(z, **options))
    prior.sample(prior.encode_text(["a"]), tiny.SIZE, 9, Sampling(3, 1.0), torch.Generator(), start)
    torch.testing.assert_close(decoded[0][:, :, :2], vae.encode(to_vae_input(start)).latent_dist.mode())
