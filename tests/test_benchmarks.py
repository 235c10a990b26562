"""The GPU rows at tiny sizes, so that they run when a GPU is at hand. Nothing is timed against a limit."""

import json

import pytest

from benchmarks.speed import accelerated, whole_clips
from benchmarks.speed.__main__ import GPU_ROWS, main
from benchmarks.speed.race import Race, require
from c2r.models.adapters import AdapterWidths
from c2r.models.controlled import ClipShape
from c2r.models.rae import PublishedDecoder
from c2r.planning import published
from c2r.priors.wan.empty import PUBLISHED, UMT5_XXL, WanConfigs


@pytest.fixture
def shrunk(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    wan = {"attention_head_dim": 24, "num_attention_heads": 2, "num_layers": 2, "ffn_dim": 32, "patch_size": (1, 2, 2)}
    dino = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    wan |= {"text_dim": 16}
    vae = {"base_dim": 4, "dim_mult": [1, 1, 1, 1], "num_res_blocks": 1}
    monkeypatch.setitem(PUBLISHED, accelerated.A14B, WanConfigs(wan | {"num_layers": 3}, 2, vae))
    monkeypatch.setitem(PUBLISHED, whole_clips.TI2V_5B, WanConfigs(wan, 1, vae, expand_timesteps=True))
    monkeypatch.setattr(whole_clips, "WIDTHS_5B", AdapterWidths(8, 8))
    for key, value in dino.items():
        monkeypatch.setitem(published.TRANSFORMERS[PublishedDecoder.encoder], key, value)
    monkeypatch.setattr(published, "RAE_DECODER", {"dim": 32, "width": 32, "depth": 1, "mlp_width": 32, "window": 16})
    for key, value in {"num_layers": 1, "vocab_size": 64, "d_model": 16, "d_ff": 16, "num_heads": 1}.items():
        monkeypatch.setitem(UMT5_XXL, key, value)
    monkeypatch.setattr(accelerated, "WIDTHS", AdapterWidths(8, 8))
    monkeypatch.setattr(accelerated, "CLIPS", dict.fromkeys(accelerated.CLIPS, ClipShape((64, 32), 5, 16)))


def test_the_gpu_rows_run_and_agree_with_their_baselines(shrunk, tmp_path):
    assert main(["gpu"]) == 0
    results = json.loads((tmp_path / "runs/bench.json").read_bytes())
    assert list(results) == list(GPU_ROWS) and all(row["ours"] > 0 < row["baseline"] for row in results.values())


def test_a_row_whose_sides_disagree_fails_and_is_not_recorded(shrunk, tmp_path, monkeypatch, capsys):
    race = Race(lambda: 1, lambda: 2, lambda ours, theirs: require(ours == theirs, "they differ"))
    monkeypatch.setattr(accelerated, "gpu_bridge", lambda *_: race)
    assert main(["gpu_bridge"]) == 1
    assert "FAILED: they differ" in capsys.readouterr().out
    assert json.loads((tmp_path / "runs/bench.json").read_bytes()) == {}
