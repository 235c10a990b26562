import torch

from c2r.mini.hint import Hint, HintSettings
from tests import tiny


def test_only_its_share_of_clips_get_a_hint_and_only_inside_the_block(root):
    prior = tiny.load_prior(root / "wan")
    latents, embed = torch.ones(400, 4, 1, 2, 2), prior.experts[1].patch_embedding
    plain = embed(latents)
    with Hint(4, 48, (1, 2, 2), HintSettings(share=0.7)).applied(prior, latents, list(range(400))):
        hinted = (embed(latents) != plain).flatten(1).any(1)
    assert 0.62 < hinted.float().mean() < 0.78
    assert torch.equal(embed(latents), plain)
