"""What must hold of all four LightningModules."""

import pickle

import pytest
import torch
from lightning import Callback

from c2r.data.stream import Examples
from c2r.priors.wan.prior import WanPrior
from c2r.training.conditioning import Conditioner
from c2r.training.launch.launcher import launch
from tests import tiny

NAMES = ["decoder", "bridge", "prior", "adapter"]


def frozen_weights(module):
    def networks(held):
        if isinstance(held, Conditioner):
            return [held.coarsener, held.encoder, *networks(held.prior)]
        if isinstance(held, WanPrior):
            parts = [part for part in held.pipeline.components.values() if isinstance(part, torch.nn.Module)]
            return [part for part in parts if part not in set(module.modules())]
        return [] if held is None else [held]

    found = [network for held in module.frozen.values() for network in networks(held)]
    return [tensor.clone() for network in found for tensor in network.state_dict().values()]


class Watch(Callback):
    """Records the weights before training, and each step's loss."""

    def on_train_start(self, trainer, module):
        module.frozen_before, module.seen = frozen_weights(module), []
        module.feature_losses = []

    def on_train_batch_end(self, trainer, module, outputs, *_):
        module.seen.append(outputs["loss"].item())
        module.feature_losses.append(trainer.callback_metrics.get("train/features"))


class Interrupt(Callback):
    def on_before_backward(self, trainer, *_):
        if trainer.global_step == 3:
            raise InterruptedError


def fit(name, root, output, callback="Watch", **overrides):
    arguments = tiny.command("fit", name, root, output, **overrides)
    return launch([*arguments, f"--trainer.callbacks+={__name__}.{callback}"]).model


@pytest.mark.parametrize("name", NAMES)
def test_overfits_one_batch_and_leaves_frozen_weights_alone(trained, tmp_path, monkeypatch, name):
    draw = Examples.__getitem__
    monkeypatch.setattr(Examples, "__getitem__", lambda self, position: draw(self, position % 2))
    module = fit(
        name,
        trained,
        tmp_path,
        trainer__max_steps=100,
        trainer__limit_val_batches=0,
        model__optimization__warmup_steps=1,
        model__optimization__muon_rate=0.03,
        **({"model__widths": '{"control": 256, "fusion": 256}'} if name == "adapter" else {}),
        **({"model__loss__consistency": 0} if name == "bridge" else {}),
    )
    # The bridge's pixel terms cannot go below what its frozen decoder, trained for four steps, can draw. Consistency
    # is one of them, and would outweigh the features.
    losses = module.feature_losses if name == "bridge" else module.seen
    assert max(losses[-4:]) < 0.35 * min(losses[:2])
    assert max(module.seen[-4:]) < 0.9 * min(module.seen[:2])
    assert len(module.frozen_before) > 10
    assert all(torch.equal(a, b) for a, b in zip(module.frozen_before, frozen_weights(module), strict=True))


@pytest.mark.parametrize(("name", "accumulate", "workers"), [("bridge", 1, 0), ("prior", 1, 2), ("adapter", 2, 0)])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(trained, tmp_path, name, accumulate, workers):
    options = {
        "trainer__max_steps": 6,
        "trainer__accumulate_grad_batches": accumulate,
        "data__num_workers": workers,
        "checkpoint__every_seconds": 0,
    }
    unbroken = fit(name, trained, tmp_path / "a", **options)
    with pytest.raises(InterruptedError):
        fit(name, trained, tmp_path / "b", "Interrupt", **options)
    assert not (tmp_path / "b/export").exists()
    resumed = fit(name, trained, tmp_path / "b", ckpt_path=next(tmp_path.glob("b/**/last.ckpt")), **options)
    assert resumed.seen == unbroken.seen[3 * accumulate :]
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


def test_a_time_limit_ends_the_schedule_and_still_exports(trained, tmp_path):
    limits = {
        "trainer__max_steps": 10**6,
        "trainer__max_time": '{"seconds": 2}',
        "trainer__limit_val_batches": 0,
    }
    module = fit("decoder", trained, tmp_path, **limits)
    assert module.trainer.optimizers[0].param_groups[1]["lr"] < 0.5 * module.optimization.learning_rate
    assert (tmp_path / "export/c2r.json").exists()


@pytest.mark.parametrize("name", ["bridge", "adapter"])
def test_a_loaders_dataset_pickles_without_the_trainer(trained, tmp_path, name):
    """Workers that are spawned, as on macOS, get it that way."""
    dataset = launch(tiny.command("fit", name, trained, tmp_path, trainer__max_steps=1)).datamodule.examples("train")
    pickled = pickle.dumps(dataset)
    assert len(pickled) < 50_000 and pickle.loads(pickled)[3].seed == dataset[3].seed
