import gc

import pytest
import torch
from hypothesis import settings

from c2r.cli.main import main
from c2r.files import shipped
from c2r.models.stills import StillSettings
from c2r.prepare.engine.config import load_recipe
from tests import tiny
from tests.hub import hub  # noqa: F401  (a fixture)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.collect()
    gc.freeze()  # or each full collection would scan every imported library, for half a second


def pytest_unconfigure():
    gc.unfreeze()  # triton reports frozen objects as leaks


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """A folder of tiny footage, its shards, and tiny stand-ins for every pretrained model."""
    root = tmp_path_factory.mktemp("tiny")
    torch.manual_seed(0)
    tiny.write_footage(root / "footage")
    tiny.write_dino(root / "dino")
    tiny.write_dinov3(root / "dinov3")
    tiny.write_rae(root / "rae")
    tiny.write_vgg(root / "vgg")
    tiny.write_wan(root / "wan")
    for part in tiny.text_models():
        part.save_pretrained(root / "t5")
    common = {"input": str(root / "footage"), "size": list(tiny.SIZE), **tiny.SPLITS}
    clips = {"output": str(root / "clips"), "num_frames": tiny.NUM_FRAMES}
    load_recipe([shipped("data_recipes/folder.yaml")], common | clips).run()
    load_recipe([shipped("data_recipes/pairs-filters.yaml")], common | {"output": str(root / "pairs"), "fps": 4}).run()
    return root


@pytest.fixture(scope="session")
def trained(root):
    """`root`, with an export of each kind from four steps of its shipped config, and their runs in `runs/`."""
    for name, export in {
        "decoder": "decoder",
        "bridge": "bridge",
        "prior": "prior",
        "adapter": "model",
    }.items():
        assert main(tiny.command("fit", name, root, root / "runs", model__export_dir=root / export)) == 0
    return root


@pytest.fixture(scope="session")
def paper(root):
    """`root`, with `paper-bridge`, from two steps of the paper's config on the tiny DINOv3 and RAE decoder."""
    options = {"model__export_dir": root / "paper-bridge", "trainer__max_steps": 2, "trainer__precision": "32-true"}
    assert main(tiny.command("fit", "bridge", root, root / "paper-runs", "paper", **options)) == 0
    return root


@pytest.fixture(scope="session")
def cache(trained):
    paths = {"input": "clips", "output": "cache", "bridge": "bridge", "prior": "prior"}
    overrides = {key: str(trained / name) for key, name in paths.items()}
    load_recipe([shipped("data_recipes/mini/cache.yaml")], overrides | {"size": list(tiny.SIZE)}).run()
    return trained / "cache"


@pytest.fixture(scope="session")
def stills_model(root):
    """An export that takes two stills at once."""
    return tiny.write_random_model(root / "stills-model", root / "wan", root / "dino", stills=StillSettings(rank=2))


@pytest.fixture
def refused(capsys):
    """Run a command that must fail with one line, and return that line."""

    def run(*arguments):
        capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == 1
        lines = capsys.readouterr().err.splitlines()
        assert lines[-1].startswith("c2r: ")
        assert not any("Traceback" in line for line in lines)
        return lines[-1]

    return run
