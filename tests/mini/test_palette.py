import torch

from c2r.exports.bridge import load_bridge
from c2r.mini.palette import fit_palette, snap
from c2r.runtime.tensors import to_tensor
from tests import tiny


def colours_of(images):
    return set(map(tuple, images.movedim(1, -1).reshape(-1, 3).tolist()))


def test_a_flat_image_gives_its_own_colours_and_noise_snaps_back():
    generator = torch.Generator().manual_seed(0)
    colours = torch.tensor([[20, 20, 20], [200, 30, 30], [30, 30, 200], [230, 230, 230]], dtype=torch.uint8)
    images = colours[torch.randint(4, (3, 64, 64), generator=generator)].movedim(-1, 1)
    noisy = images + torch.randint(20, images.shape, generator=generator, dtype=torch.uint8)
    assert torch.equal(snap(noisy, fit_palette(images, 4)), images)


def test_an_exported_bridge_paints_each_look_in_its_own_palette(trained):
    coarsener, real = load_bridge(trained / "bridge"), to_tensor(tiny.panning_video(0, 2), "cpu")
    palettes = [set(map(tuple, palette.tolist())) for palette in coarsener.bridge.palettes]
    assert palettes[0] != palettes[1]
    for look, palette in zip(coarsener.looks, palettes, strict=True):
        assert colours_of(coarsener(real, look)) <= palette
