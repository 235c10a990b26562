import re

import pytest
import torch

from c2r.cli.main import main
from c2r.media.reader import probe
from c2r.models.control import ControlHook
from c2r.priors.wan.source import WanSource
from c2r.training.adapter import C2RAdapterModule
from c2r.training.bridge import R2CBridge
from c2r.training.launch.check import check
from tests import processes, tiny

ANY_PSNR = "--min-psnr=0"  # the tiny decoders are random


@pytest.mark.parametrize(("name", "num_lines"), [("bridge", 9), ("adapter", 10)])
def test_passes_and_leaves_only_its_picture(paper, tmp_path, capsys, name, num_lines):
    assert main([*tiny.command("check", name, paper, tmp_path, "paper", trainer__precision="32-true"), ANY_PSNR]) == 0
    assert len(re.findall("^ok ", capsys.readouterr().err, re.MULTILINE)) == num_lines
    [picture] = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert picture.name == f"check-{name}.png" and probe(picture).size[0] == 3 * tiny.SIZE[0]


@pytest.mark.parametrize("part", ["low-noise backward", "preview", "on_save_checkpoint", "export"])
def test_reaches_what_a_run_would_reach_only_later(trained, tmp_path, monkeypatch, part):
    def fail(*_, **__):
        raise InterruptedError(part)

    def losses(self, batch, losses=C2RAdapterModule.losses):
        terms = losses(self, batch)
        if self.training and "low_noise" in terms:
            terms["loss"].register_hook(fail)
        return terms

    monkeypatch.setattr(C2RAdapterModule, *((part, fail) if hasattr(C2RAdapterModule, part) else ("losses", losses)))
    with pytest.raises(InterruptedError, match=part):
        check([*tiny.command("check", "adapter", trained, tmp_path)[1:], ANY_PSNR])
    assert [path.name for path in (tmp_path / "logs").iterdir()] == ["check-adapter.png"]


@pytest.mark.slow
def test_runs_on_shards_of_the_weights_as_the_job_will(paper, tmp_path):
    two = {"trainer__devices": 2, "trainer__accelerator": "cpu", "trainer__precision": "32-true"}
    arguments = tiny.command("check", "adapter", paper, tmp_path, "paper", ["cluster/fsdp"], **two)
    output = processes.fork([*arguments, ANY_PSNR], 2)
    assert "(devices: 2)" in output and output.count("took step 1") == 1


def test_reads_a_cache(trained, cache, tmp_path):
    assert main([*tiny.command("check", "adapter", trained, tmp_path, data__path=cache), ANY_PSNR]) == 0


def test_tells_a_decoder_that_can_draw_from_one_that_cannot(trained, tmp_path, refused):
    longer = {"trainer__max_steps": 200, "trainer__limit_val_batches": 0, "model__width": 64}
    assert main(tiny.command("fit", "decoder", trained, tmp_path / "good", **longer)) == 0
    assert main(tiny.command("check", "bridge", trained, tmp_path, model__decoder=tmp_path / "good/export")) == 0
    assert "dB PSNR" in refused(*tiny.command("check", "bridge", trained, tmp_path))


def test_stops_if_the_untrained_model_is_not_wan(paper, tmp_path, monkeypatch, refused):
    monkeypatch.setattr(ControlHook, "__call__", lambda *arguments: arguments[-1] * 1.01)
    assert "is not the prior's" in refused(*tiny.command("check", "adapter", paper, tmp_path, "paper"), ANY_PSNR)


def test_stops_if_the_step_is_not_finite(paper, tmp_path, monkeypatch, refused):
    monkeypatch.setattr(R2CBridge, "compare", lambda _, features, *__: {"loss": features.sum() * torch.nan})
    arguments = tiny.command("check", "bridge", paper, tmp_path, "paper", trainer__precision="32-true")
    assert "changed no weight" in refused(*arguments, ANY_PSNR)


@pytest.mark.parametrize(
    ("option", "cause"), [("data__global_batch_size", "cannot share"), ("model__export_dir", "already exists")]
)
def test_finds_what_would_stop_the_real_run(paper, tmp_path, refused, option, cause):
    value = {"data__global_batch_size": 7, "model__export_dir": paper / "paper-bridge"}[option]
    assert cause in refused(*tiny.command("check", "bridge", paper, tmp_path, "paper", **{option: value}))


def test_fetching_needs_neither_the_data_nor_the_devices(paper, tmp_path, refused, monkeypatch):
    fetched = []
    monkeypatch.setattr(WanSource, "download", lambda _, experts: fetched.append(experts))
    arguments = tiny.command("check", "adapter", paper, tmp_path, "paper", ["cluster/2x8"], data__path="nowhere")
    with pytest.raises(SystemExit, match="0"):
        main([*arguments, "--fetch-only", "--model.expert=low_noise"])
    assert fetched == [[1]]
    assert "Cannot load /nowhere" in refused(*arguments, "--fetch-only", "--model.prior=/nowhere")
