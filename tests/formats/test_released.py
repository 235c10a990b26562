"""What earlier releases wrote still opens. `version_N.json` outlines a run's files, whose exports have format N."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from c2r import C2RPipeline
from c2r.cli.main import main
from c2r.data.shards import ShardReader, read_index
from c2r.exports.bridge import load_bridge
from c2r.exports.tensor_names import stable_state_dict
from tests import processes, tiny
from tests.formats import outlines
from tests.formats.outlines import published


@pytest.fixture(scope="module", params=[1, 2, 3, 4, 5])
def old(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(f"version-{request.param}")
    outlines.write_pretrained(folder)
    outline = json.loads(Path(__file__).with_name(f"version_{request.param}.json").read_bytes())
    for name, content in outlines.fill(outline, folder).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        write = {".json": lambda c, p: p.write_text(json.dumps(c)), ".safetensors": save_file, ".ckpt": torch.save}
        write[path.suffix](content, path)
    return folder


def test_exports_open_whole(old):
    coarsener, pipeline = load_bridge(old / "bridge"), C2RPipeline.from_pretrained(old / "model", device="cpu")
    networks = {"bridge": coarsener.bridge, "bridge/decoder": coarsener.decoder, "model": pipeline.model.adapters}
    for name, network in networks.items():
        torch.testing.assert_close(
            stable_state_dict(network), published(load_file(old / name / "weights.safetensors")), rtol=0, atol=0
        )
    assert not (pipeline.model.encoder.spec.add_mean or pipeline.model.encoder.spec.final_norm)
    assert not pipeline.model.adapters.num_reinjections and pipeline.model.sampling.sigmas is None
    assert coarsener.recipe == json.loads((old / "bridge/c2r.json").read_bytes()).get("recipe")
    assert pipeline(tiny.panning_video(0, 6), "a room").frames.shape == (6, 32, 48, 3)


@pytest.mark.parametrize("old", [1, 2, 3], indirect=True)  # the release with exports at 4 kept the checkpoints of 3
def test_a_checkpoint_resumes_at_its_place_in_the_data(old, root, tmp_path):
    options = {"model__prior": old / "wan", "model__bridge": old / "bridge", "trainer__max_steps": 6}
    for name, more in {"resumed": {"ckpt_path": old / "last.ckpt"}, "whole": {}}.items():
        arguments = tiny.command("fit", "adapter", root, tmp_path / name, **options | more)
        assert main([*arguments, processes.callback("Record")]) == 0
    whole = processes.seen(tmp_path / "whole/logs", 0)
    assert processes.seen(tmp_path / "resumed/logs", 0) == {4: whole[4], 5: whole[5]}


def test_shards_need_no_checksum_for_each_sample(root, tmp_path):
    folder, index = shutil.copytree(root / "clips", tmp_path / "clips"), read_index(root / "clips", "clips")
    shards = [{key: s[key] for key in ("file", "split", "count", "sha256", "offsets")} for s in index["shards"]]
    (folder / "index.json").write_text(json.dumps(index | {"format_version": 1, "shards": shards}))
    assert list(ShardReader(folder, read_index(folder, "clips"), "train")) == list(ShardReader(folder, index, "train"))
