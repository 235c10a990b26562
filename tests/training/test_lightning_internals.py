"""Each test fails if a library changes a private API that c2r relies on."""

from typing import Union

import pytest
import torch
from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.demos.boring_classes import BoringModel
from lightning.pytorch.strategies import DDPStrategy

from c2r.training import lightning_internals as internals


@pytest.mark.filterwarnings("ignore:LightningCLI's args")
def test_the_cli_neither_reads_the_checkpoint_nor_runs(tmp_path, monkeypatch):
    (tmp_path / "a.ckpt").write_text("no checkpoint")
    monkeypatch.setattr(internals.BaseCLI, "parse_only", True)
    cli = internals.BaseCLI(BoringModel, args=["fit", f"--ckpt_path={tmp_path / 'a.ckpt'}", "--trainer.logger=false"])
    assert cli.trainer.state.fn is None and hasattr(LightningCLI, "_parse_ckpt_path")


def test_a_limit_of_1_stays_an_integer():
    parser = LightningArgumentParser()
    parser.add_argument("--limit", type=Union[float, int, None])  # noqa: UP007
    internals.prefer_integers(parser)
    assert [type(parser.parse_args([f"--limit={text}"]).limit) for text in ("1", "1.0")] == [int, float]


def test_ddp_options():
    strategy = DDPStrategy()
    internals.find_unused_parameters(strategy)
    assert strategy._ddp_kwargs == DDPStrategy(find_unused_parameters=True)._ddp_kwargs
    assert internals.starts_subprocesses(strategy)
    assert not internals.starts_subprocesses(DDPStrategy(start_method="spawn"))


def test_a_rewound_checkpoint_resumes_with_another_accumulation(tmp_path):
    def fit(steps, accumulation, ckpt_path=None):
        options = {"logger": False, "enable_checkpointing": False, "limit_val_batches": 0, "accelerator": "cpu"}
        trainer = Trainer(max_epochs=-1, accumulate_grad_batches=accumulation, **options)
        internals.set_max_steps(trainer, steps)
        model = BoringModel()
        model.on_train_batch_end = lambda *_: trainer.save_checkpoint(tmp_path / "a.ckpt")
        trainer.fit(model, ckpt_path=ckpt_path)
        return torch.load(tmp_path / "a.ckpt")

    checkpoint = fit(2, 1)
    before = {name: set(state) for name, state in checkpoint["loops"]["fit_loop"].items()}
    internals.rewind_to_step(checkpoint, 3)
    assert {name: set(state) for name, state in checkpoint["loops"]["fit_loop"].items()} == before
    torch.save(checkpoint, tmp_path / "rewound.ckpt")
    resumed = fit(3, 3, tmp_path / "rewound.ckpt")
    assert resumed["global_step"] == 3
    assert resumed["loops"]["fit_loop"]["epoch_loop.batch_progress"]["total"]["processed"] == 9
