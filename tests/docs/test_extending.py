"""Run the examples of docs/extending.md, taken from the page, on the tiny models."""

import csv
import inspect
import re
import runpy
import shlex
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import Dinov2WithRegistersConfig, Dinov2WithRegistersModel

from c2r.cli.main import main
from c2r.data.pairs import PairDataModule
from c2r.exports.bridge import load_bridge
from c2r.files import shipped
from c2r.priors.base import Prior, PriorSource, open_prior
from tests import tiny

PAGE = shipped("docs/extending.md").read_text("utf-8")
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])


def code_blocks(section, language):
    return re.findall(rf"^```{language}\n(.*?)^```", SECTIONS[section], re.MULTILINE | re.DOTALL)


@pytest.fixture
def follow(trained, tmp_path, monkeypatch):
    """Do what a section says, in a folder that looks as it does after the mini run, but with tiny models."""
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir()
    Path("data").mkdir()
    for link, target in {"runs/mini": ".", "data/pairs": "pairs", "my-videos": "footage"}.items():
        Path(link).symlink_to(trained / target)
    sizes = [f"--data.size={list(tiny.SIZE)}", "--data.batch_size=2", "--trainer.max_steps=2"]
    logging = ["--trainer.val_check_interval=2", "--trainer.limit_val_batches=1", "--trainer.log_every_n_steps=1"]

    def shrink(arguments):
        if arguments[0] == "prepare":
            return [*arguments, f"size={list(tiny.SIZE)}", "val=[grey]", "test=[pink]"]
        vgg = [f"--model.loss.vgg={trained / 'vgg'}"] if "configs/bridge/mini.yaml" in arguments else []
        return [*arguments, *sizes, *logging, *vgg]

    def run(section):
        for block in code_blocks(section, "(?:python|yaml)"):
            Path(block.split()[1]).write_text(block, "utf-8")  # its first line is `# NAME`
        for block in code_blocks(section, "toml"):
            [(group, names)] = tomllib.loads(block)["project"]["entry-points"].items()
            (metadata := Path("example-1.dist-info")).mkdir()
            (metadata / "METADATA").write_text("Name: example\nVersion: 1\n")
            lines = [f"[{group}]", *(f"{name} = {target}" for name, target in names.items())]
            (metadata / "entry_points.txt").write_text("\n".join(lines))
        monkeypatch.syspath_prepend(tmp_path)
        for command in "".join(code_blocks(section, "sh")).splitlines():
            assert main(shrink(shlex.split(command.partition("c2r ")[2]))) == 0

    return run


def test_a_new_loss_is_logged_and_added_to_the_total(follow):
    follow("A new loss")
    with Path("runs/edges/logs/bridge/version_0/metrics.csv").open() as file:
        row = next(row for row in csv.DictReader(file) if row["val/edges"])
    weights = {"features": 1, "rgb": 1.1, "lpips": 0.05, "consistency": 6, "edges": 0.5}
    assert float(row["val/edges"]) > 0
    total = sum(weight * float(row[f"val/{name}"]) for name, weight in weights.items())
    assert float(row["val/loss"]) == pytest.approx(total, rel=1e-4)
    assert load_bridge(Path("runs/edges/bridge")).looks


def test_a_new_look_is_prepared_and_added_to_a_bridge(follow):
    follow("A new look")
    coarse = PairDataModule("data/mosaic", tiny.SIZE, 1, ["mosaic"]).examples("val").first(1).coarse[0].numpy()
    assert coarse.std() > 0
    assert np.array_equal(coarse, coarse[:, ::4, ::4].repeat(4, 1).repeat(4, 2))
    assert load_bridge(Path("runs/mosaic/bridge")).looks == [*load_bridge(Path("runs/mini/bridge")).looks, "mosaic"]


def test_a_new_encoder_passes_from_the_decoder_to_the_bridge(follow):
    config = Dinov2WithRegistersConfig(hidden_size=16, num_hidden_layers=5, num_attention_heads=2, image_size=64)
    Dinov2WithRegistersModel(config).save_pretrained("facebook/dinov2-with-registers-small")  # a folder is tried first
    follow("A new encoder")
    backbone = load_bridge(Path("runs/registers/bridge")).bridge.backbone
    assert isinstance(backbone.dino, Dinov2WithRegistersModel)
    assert backbone.spec.blocks == [1, 3]


def test_the_outline_of_a_prior_has_every_required_method_and_is_found_by_its_entry_point(follow):
    """tests/priors/test_another_model.py fills the outline in."""
    follow("A new prior")
    Path("model_index.json").write_text('{"_class_name": "MyPipeline"}')
    source = type(open_prior("."))
    assert source.__name__ == "MySource"

    def methods(cls):
        members = {name: getattr(member, "fget", member) for name, member in vars(cls).items()}
        return {name: member for name, member in members.items() if inspect.isfunction(member)}

    for outline, protocol in ((sys.modules["my_prior"].MyPrior, Prior), (source, PriorSource)):
        required = {
            name: list(inspect.signature(method).parameters)
            for name, method in methods(protocol).items()
            if inspect.getsourcefile(method) == inspect.getsourcefile(Prior)
            and inspect.getsource(method).rstrip().endswith('"""')  # it has a docstring and no body
        }
        assert {name: list(inspect.signature(m).parameters) for name, m in methods(outline).items()} == required


def test_an_untrained_adapter_returns_its_input(follow):
    follow("Use an adapter in another program")
    names = runpy.run_path("call_adapter.py")
    assert torch.equal(names["controlled"], names["x"])
