import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from c2r import C2RAdapterModule, C2RPipeline, R2CBridge
from c2r.cli.main import main
from c2r.errors import UserError
from c2r.exports.bridge import load_bridge
from c2r.files import shipped
from c2r.models.adapters import AdapterWidths
from c2r.models.stills import StillSettings
from c2r.priors.sampling import EXPERT_NAMES, Lora, Sampling
from c2r.priors.wan.prior import WanPrior
from c2r.priors.wan.source import WanSource
from c2r.runtime.placement import Placement
from c2r.training.bridge import BridgeLoss
from c2r.training.flow import RectifiedFlow
from c2r.training.launch.launcher import read_settings
from tests import tiny

LIGHTNING = Sampling(4, 1.0, shift=5.0, sigmas=[1, 0.75, 0.5, 0.25])


def adapters(root, **options):
    settings = {"prior": root / "prior", "bridge": root / "bridge", "widths": AdapterWidths(32, 32), "text_length": 16}
    return C2RAdapterModule(**settings | options)


def test_from_takes_an_exports_sizes_and_overlays_and_flags_win(trained):
    configs = [f"--config={shipped(f'configs/{name}.yaml')}" for name in ("adapter/single-gpu", "overlays/stills")]
    config = read_settings(["--from", str(trained / "model"), *configs, "--model.text_length=8"])
    model = config["model"]["init_args"]
    assert (model["widths"]["control"], model["prior"]) == (32, str(trained / "model/prior"))
    assert model["stills"]["rank"] == 16 and model["text_length"] == 8 and config["trainer"]["max_steps"] == 8000


def test_adapters_start_from_an_export_and_may_gain_stills(trained):
    module = adapters(trained, init_from=trained / "model", stills=StillSettings(), expert="low_noise")
    stored, loaded = load_file(trained / "model/weights.safetensors"), module.adapters.state_dict()
    assert all(torch.equal(loaded[name], t) for name, t in stored.items() if name.startswith("1."))
    assert loaded["1.fusion.out.weight"].any() and module.identity() != adapters(trained).identity()
    for options, cause in [({"prior": trained / "wan"}, "another prior"), ({"widths": AdapterWidths(8, 8)}, "not fit")]:
        with pytest.raises(UserError, match=cause):
            adapters(trained, init_from=trained / "model", **options)


def test_a_bridge_keeps_the_heads_of_the_looks_that_it_shares(trained):
    options = {"loss": BridgeLoss(lpips=0), "init_from": trained / "bridge"}
    new = R2CBridge(trained / "decoder", ["clay", "outlined-coarse"], 32, **options).bridge
    old, image = load_bridge(trained / "bridge").bridge, torch.rand(1, 3, 32, 48)
    assert torch.equal(new(image, ["outlined-coarse"]), old(image, ["outlined-coarse"]))
    assert torch.equal(new(image, ["clay"]), old.backbone(image))


def test_an_export_of_the_wrong_kind_is_named(trained, tmp_path, refused):
    assert "of another kind" in refused(*tiny.command("fit", "bridge", trained, tmp_path), "--from", trained / "model")


def test_few_steps_share_the_training_between_the_experts():
    prior = SimpleNamespace(experts=[0, 1], sigma_range=[(0.875, 1.0), (0.0, 0.875)].__getitem__)
    flow, generator = RectifiedFlow.for_sampling(prior, 12, LIGHTNING), torch.Generator().manual_seed(0)
    drawn = [{round(flow.draw_sigma(expert, generator), 4) for _ in range(20)} for expert in (0, 1)]
    assert drawn == [{1, 0.9375}, {0.8333, 0.625}] and [flow.expert_at(step) for step in range(4)] == [0, 1, 0, 1]
    with pytest.raises(UserError, match="falls to the low_noise expert"):
        RectifiedFlow.for_sampling(prior, 12, Sampling(2, sigmas=[1, 0.5], shift=12))


def test_experts_trained_on_a_distillation_generate_with_it(trained, tmp_path, monkeypatch):
    torch.manual_seed(0)
    loras = [Lora(tmp_path / f"{name}.safetensors", expert=name) for name in EXPERT_NAMES]
    for lora in loras:
        shapes = {"lora_A": (2, 32), "lora_B": (128, 2)}
        save_file({f"blocks.0.ffn.2.{name}.weight": torch.randn(shape) for name, shape in shapes.items()}, lora.source)
    monkeypatch.setattr(WanSource, "distilled", lambda _: (LIGHTNING, loras))
    seen, velocity = [], WanPrior.velocity

    def watch(prior, expert, x_t, sigma, text):
        assert hasattr(prior.experts[expert].blocks[0].ffn.net[2], "lora_A")
        seen.extend(round(level, 4) for level in sigma.tolist())
        return velocity(prior, expert, x_t, sigma, text)

    monkeypatch.setattr(WanPrior, "velocity", watch)
    for name in EXPERT_NAMES:
        options = {"model__expert": name, "trainer__max_steps": 1, "trainer__limit_val_batches": 0}
        assert (
            main(tiny.command("fit", "adapter", trained, tmp_path / name, "mini", ["overlays/few-steps"], **options))
            == 0
        )
    assert set(seen[:2]) <= {1, 0.9375} and set(seen[2:]) <= {0.8333, 0.625} and len(seen) == 4
    model = tmp_path / "model"
    assert main(["combine", *(str(tmp_path / name / "export") for name in EXPERT_NAMES), "--output", str(model)]) == 0

    def generate(**options):
        pipeline = C2RPipeline.from_pretrained(model, **options)
        assert pipeline.model.sampling == LIGHTNING
        return pipeline(tiny.panning_video(0, 5), "a room").frames

    by_itself, with_preset = generate(), generate(preset="lightning")
    manifest = json.loads((model / "c2r.json").read_bytes())
    (model / "loras/1.safetensors").write_bytes(loras[0].source.read_bytes())
    with pytest.raises(UserError, match="checksum differs"):
        generate()
    (model / "c2r.json").write_text(json.dumps(manifest | {"loras": []}))
    assert np.array_equal(by_itself, with_preset) and np.array_equal(by_itself, generate(loras=loras))
    assert not np.array_equal(by_itself, generate())


def test_what_cannot_train_with_few_steps_is_refused(trained):
    with pytest.raises(UserError, match="knows no few-step LoRAs"):
        adapters(trained, distilled=True)
    with pytest.raises(UserError, match="a level for each"):
        adapters(trained, sampling=Sampling(sigmas=[1, 0.5]))
    with pytest.raises(UserError, match="FSDP"):
        adapters(trained, loras=[Lora("a.safetensors")]).place(Placement(torch.device("cpu"), mesh=object()))
