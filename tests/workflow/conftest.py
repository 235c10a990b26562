import json

import pytest

from c2r.workflow.estimates import Estimate
from c2r.workflow.workspace import SHARDS
from tests import tiny


@pytest.fixture
def no_estimates(monkeypatch):
    """Skip the passes on the meta device, which take longer than a tiny run."""
    monkeypatch.setattr(Estimate, "of_training", lambda *_: Estimate("some steps"))


@pytest.fixture(scope="session")
def train(root):
    """Return a function that makes the command line of a tiny run at mini scale."""
    short = {"trainer.limit_val_batches": 0, "trainer.log_every_n_steps": 1, "checkpoint.every_seconds": 0}
    settings = tiny.mini_settings(SHARDS, root, **short, **{"data.size": list(tiny.SIZE)})
    settings["prior"]["model.codec.lpips"] = settings["bridge"]["model.loss.lpips"] = 0
    settings |= {kind: {"size": list(tiny.SIZE), "per_source": 2, "workers": 1} for kind in ("pairs", "clips")}
    settings["pairs"]["looks"] = ["clay", "outlined-coarse"]
    settings["length"] = {kind: {"epochs": 0.5, "min_steps": 1} for kind in SHARDS}
    settings["report"] = {"num_clips": 1, "max_gap_videos": 2, "vgg": str(root / "vgg")}
    (root / "tiny-scale.yaml").write_text(json.dumps(settings))

    def command(output, *more, footage=root / "footage"):
        options = ["--scale", "mini", "--config", root / "tiny-scale.yaml", "--output", output]
        return list(map(str, ["train", footage, *options, *more]))

    return command
