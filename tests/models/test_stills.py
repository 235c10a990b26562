"""Training with configs/overlays/stills.yaml. In tests/training, test_distributed.py and test_experts.py do too."""

import pytest
import torch

from c2r.cli.main import main
from c2r.data.clips import ClipDataModule
from c2r.evaluation.reports.curves import read_curves
from c2r.files import shipped
from c2r.models.stills import StillSettings
from c2r.prepare.engine.config import load_recipe
from c2r.priors.stills import ABSENT, REFERENCE
from c2r.runtime.settings import Runtime
from c2r.training.stills import choose_stills, with_bare_prompts
from tests import tiny
from tests.training.test_adapter import build


def command(verb, trained, output, **options):
    short = {"trainer__max_steps": 2, "trainer__precision": "32-true", "model__optimization__warmup_steps": 1}
    return tiny.command(verb, "adapter", trained, output, overlays=["overlays/stills"], **short | options)


def first_batch(shards, batch_size):
    data = ClipDataModule(shards, tiny.SIZE, tiny.NUM_FRAMES, batch_size)
    data.add_stills()
    return data.on_after_batch_transfer(next(iter(data.train_dataloader())), 0)


def test_a_cache_has_the_stills_and_the_losses_of_the_first_epoch_on_the_fly(trained, tmp_path):
    paths = {name: str(trained / name) for name in ("bridge", "prior")}
    paths |= {"input": str(trained / "clips"), "output": str(tmp_path / "cache")}
    load_recipe([shipped("data_recipes/mini/cache.yaml")], paths | {"size": list(tiny.SIZE), "stills": True}).run()
    sources = {"fly": trained / "clips", "cached": tmp_path / "cache"}
    torch.testing.assert_close(*(vars(first_batch(path, 12).stills) for path in sources.values()), rtol=0, atol=0)
    for name, path in sources.items():
        assert main(command("fit", trained, tmp_path / name, data__path=path)) == 0
    fly, cached = (read_curves(tmp_path / name / "logs/adapter")["train/loss"] for name in sources)
    assert cached == pytest.approx(fly, rel=1e-3)


def test_data_without_stills_is_refused(trained, cache, tmp_path, refused):
    assert "stills=true" in refused(*command("fit", trained, tmp_path, data__path=cache))
    shape = {"kind": "clips", "size": tiny.SIZE, "fps": 16, "num_frames": tiny.NUM_FRAMES}
    one_of_each_scene = tiny.samples_of(trained / "clips")["train"][::4]
    shards = tiny.write_shards(tmp_path / "clips", {"train": one_of_each_scene, "val": one_of_each_scene}, **shape)
    arguments = command("fit", trained, tmp_path, data__path=shards, trainer__limit_val_batches=0)
    assert "nothing outside its clips" in refused(*arguments)
    assert main([*arguments, "--model.stills.reference_share=0"]) == 0


def test_check_passes(trained, tmp_path):
    assert main([*command("check", trained, tmp_path), "--min-psnr=0"]) == 0


def test_every_part_learns_and_checkpointing_changes_no_gradient(trained):
    batch, gradients = first_batch(trained / "clips", 4), []
    for runtime in (Runtime(), Runtime(activation_checkpointing=True)):
        torch.manual_seed(0)
        module = build(trained, stills=StillSettings(width=8), num_reinjections=2, runtime=runtime)
        optimizer = torch.optim.SGD(module.parameters(), 0.1)
        for _ in range(2):  # a LoRA's first matrix gets no gradient while its second is zero
            optimizer.zero_grad()
            module.losses(batch)["loss"].backward()
            optimizer.step()
        gradients.append({name: p.grad for name, p in module.adapters["0"].named_parameters()})
    torch.testing.assert_close(*gradients)
    assert sum(".lora." in name for name in gradients[0]) == 3 * 8 * 2
    assert all(gradient.any() for gradient in gradients[0].values())


def test_clips_get_none_one_or_several_stills_and_only_those_with_one_lose_their_caption(root):
    offered = first_batch(root / "clips", 96).stills
    stills = choose_stills(offered, StillSettings())
    kinds = {tuple(row) for row in stills.frames.clamp(max=0).tolist()}
    assert kinds == {(ABSENT, ABSENT), (REFERENCE, ABSENT), (0, ABSENT), (0, REFERENCE), (0, 0)}
    for clip, place in (stills.frames >= 0).nonzero().tolist():
        which = offered.keyframe_numbers[clip].tolist().index(stills.frames[clip, place])
        assert torch.equal(stills.images[clip, place], offered.keyframes[clip, which])
    is_bare = with_bare_prompts(torch.zeros(96), torch.ones(1), stills, offered.seed.tolist(), 0.5).bool()
    has_still = stills.frames[:, 0] != ABSENT
    assert not is_bare[~has_still].any() and 0.3 < is_bare[has_still].float().mean() < 0.7
