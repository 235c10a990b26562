"""A video model that is not Wan, added as a user's package would add it: two classes and an entry point.

It has one expert, no attention, two frames to a latent and tokens of 8 pixels.
"""

import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_model, save_model
from torch import nn

from c2r import C2RPipeline
from c2r.cli.main import main
from c2r.media.reader import read_frames
from c2r.priors.base import Prior, PriorShape, PriorSource
from c2r.runtime.pretrained import fingerprint
from c2r.runtime.tensors import to_uint8, to_unit
from tests import tiny

SHAPE = PriorShape(
    num_experts=1,
    num_blocks=2,
    width=32,
    ffn_width=32,
    text_width=8,
    latent_channels=12,
    frames_per_latent=2,
    pixels_per_latent=8,
    patch_size=1,
    size_multiple=8,
)


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Conv3d(12, 32, 1), nn.Conv3d(32, 12, 1)
        self.condition = nn.Linear(8 + 1, 32)
        self.blocks = nn.ModuleList(nn.Conv3d(32, 32, 3, padding=1) for _ in range(2))

    def forward(self, x_t, sigma, text):
        x = self.embed(x_t) + self.condition(torch.cat([text.mean(1), sigma[:, None]], 1))[..., None, None, None]
        for block in self.blocks:
            x = x + block(nn.functional.silu(x))
        return self.out(x)


class Toy(nn.Module, Prior):
    shape, shift = SHAPE, 1.0

    def __init__(self, text_length=1):
        super().__init__()
        self.text_length, self.text_encoder, self.denoiser = text_length, nn.Embedding(256, 8), Denoiser()
        self.vae = nn.ModuleList(
            [nn.Conv3d(3, 12, (2, 8, 8), (2, 8, 8)), nn.ConvTranspose3d(12, 3, (2, 8, 8), (2, 8, 8))]
        )
        self.experts = {0: self.denoiser}
        self.requires_grad_(False)

    def control_layer(self, expert):
        return self.denoiser.embed

    def encode_video(self, video):
        return self.vae[0](to_unit(torch.cat([video[:, :1], video], 1)).transpose(1, 2) - 0.5)

    def decode_video(self, latents):
        return to_uint8(self.vae[1](latents).transpose(1, 2)[:, 1:] + 0.5)

    def encode_text(self, prompts):
        tokens = [list(prompt.encode().ljust(self.text_length)[: self.text_length]) for prompt in prompts]
        return self.text_encoder(torch.tensor(tokens, device=self.device))

    def velocity(self, expert, x_t, sigma, text):
        return self.denoiser(x_t, sigma, text).float()

    def sample(self, text, size, num_frames, sampling, generator, start=None, on_step=lambda _: None, *_):
        generators, steps = generator if isinstance(generator, list) else [generator], sampling.num_inference_steps
        x = torch.stack([torch.randn(12, *SHAPE.latent_grid(size, num_frames), generator=g) for g in generators])
        x = x.to(self.device)
        for step in range(steps):
            x = x - self.velocity(0, x, x.new_full([len(x)], 1 - step / steps), text) / steps
            on_step((step + 1) / steps)
        video = self.decode_video(x)
        return to_unit(video if start is None else torch.cat([start, video[:, start.shape[1] :]], 1))


class ToySource(PriorSource):
    shape = SHAPE

    def __init__(self, name, folder, use_checksums):
        self.name, self.weights = name, folder / "model.safetensors"

    @property
    def fingerprint(self):
        return fingerprint([torch.tensor(list(self.weights.read_bytes()[-256:]))])

    def load(self, placement, text_length, experts=None):
        load_model(prior := Toy(text_length), self.weights)
        return prior.to(placement.device)

    def empty(self, dtype):
        with torch.device("meta"):
            return Toy()


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Install the entry point, and save the model."""
    (metadata := tmp_path / "site/toy-1.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[c2r.priors]\nToyPipeline = toy:ToySource\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setitem(sys.modules, "toy", sys.modules[__name__])
    (folder := tmp_path / "toy").mkdir()
    (folder / "model_index.json").write_text('{"_class_name": "ToyPipeline"}')
    torch.manual_seed(0)
    save_model(Toy(), folder / "model.safetensors")
    return folder


def test_adapters_are_planned_checked_and_trained_on_it_and_generate(trained, toy, tmp_path, capsys, refused):
    options = {"model__prior": toy, "model__bundle_prior": False, "trainer__max_steps": 12}
    options |= {"trainer__val_check_interval": 12, "model__optimization__warmup_steps": 1}
    assert main(tiny.command("plan", "adapter", trained, tmp_path, **options)) == 0
    assert f"tokens a sample       {3 * 4 * 6}\n" in capsys.readouterr().out
    assert main([*tiny.command("check", "adapter", trained, tmp_path, **options), "--min-psnr=0"]) == 0
    assert main(tiny.command("fit", "adapter", trained, tmp_path, **options)) == 0

    generate = ["generate", trained / "footage/red.mp4", "--model", tmp_path / "export", "--prompt", "a red room"]
    assert main([*map(str, generate), "--output", str(tmp_path / "out.mp4")]) == 0
    assert np.stack(list(read_frames(tmp_path / "out.mp4"))).shape == (20, 32, 48, 3)
    assert "cannot be offloaded" in refused(*generate, "--output", tmp_path / "no.mp4", "--offload", "blocks")

    pipeline = C2RPipeline.from_pretrained(tmp_path / "export")
    first, second = (tiny.panning_video(seed, 3) for seed in (0, 1))
    assert np.array_equal(*(pipeline(video, "a", strength=0).frames for video in (first, second)))
    assert not np.array_equal(*(pipeline(video, "a").frames for video in (first, second)))
