import json
import shutil
from contextlib import suppress
from functools import wraps

import pytest
import torch
from safetensors.torch import load_file

from c2r.cli.main import main
from c2r.data.shards import read_index
from c2r.prepare.engine.recipe import Recipe
from c2r.training.base import Trainable
from c2r.workflow import report, training_run
from c2r.workflow import train as train_module
from c2r.workflow.workspace import OUTPUTS, SHARDS
from tests import tiny

HOSTILE = "<script>alert(1)</script> ${x}"
RATES = ("learning_rate", "muon_rate")
pytestmark = pytest.mark.usefixtures("no_estimates")


class Killed(BaseException):
    pass


def weights(output):
    return {path.relative_to(output): path.read_bytes() for path in output.rglob("*.safetensors")}


@pytest.fixture(scope="module")
def footage(root, tmp_path_factory):
    folder = shutil.copytree(root / "footage", tmp_path_factory.mktemp("footage") / "my videos")
    (folder / "metadata.csv").write_text("file_name,caption\n" + "".join(f"{s}.mp4,{HOSTILE}\n" for s in tiny.SCENES))
    return folder


@pytest.fixture(scope="module")
def finished(train, footage, tmp_path_factory):
    output = tmp_path_factory.mktemp("finished")
    assert main(train(output, "check.bridge=null", "check.adapter=null", footage=footage)) == 0
    return output


@pytest.mark.smoke
def test_a_run_that_is_killed_in_every_stage_ends_with_the_same_weights(
    train, footage, finished, tmp_path, monkeypatch
):
    kills, steps = [], []

    def kill_once(target, name, stage_of):
        """Stop in the middle of each stage that calls this function, the first time that it does."""
        original = getattr(target, name)

        @wraps(original)  # Lightning reads a step's signature
        def killing(*arguments):
            if (stage := stage_of(*arguments)) and stage not in kills:
                kills.append(stage)
                raise Killed
            return original(*arguments)

        monkeypatch.setattr(target, name, killing)

    def stage_of_step(module, *_):
        if not module.export_dir:
            return f"{module.run_name} check"
        steps.append((module.run_name, module.global_step))
        return module.global_step == 1 and module.run_name

    kill_once(Recipe, "_run_one", lambda recipe, _job, number, *_: number == 1 and recipe.output.name)
    kill_once(Trainable, "training_step", stage_of_step)
    kill_once(report, "fidelity", lambda *_: "report")
    run_stages = train_module.run_stages

    def restart_until_done(*arguments):
        """A restart from the command line, whose parsing is slow, follows only the kill in the bridge."""
        with suppress(Killed):
            return run_stages(*arguments)
        if kills[-1] == "bridge":
            raise Killed
        return restart_until_done(*arguments)

    monkeypatch.setattr(train_module, "run_stages", restart_until_done)
    with pytest.raises(Killed):
        main(train(tmp_path, footage=footage))
    assert main(train(tmp_path, footage=footage)) == 0
    checks = {"bridge check", "adapter check"}
    assert set(kills) == {*OUTPUTS, *checks, "report"}
    assert steps == [(kind, step) for kind in SHARDS for step in (0, 1, 1)]
    assert weights(tmp_path) == weights(finished) and len(weights(tmp_path)) > 4
    assert (tmp_path / "metrics.json").read_bytes() == (finished / "metrics.json").read_bytes()


def test_the_report_scores_unseen_scenes_beside_baselines(finished):
    scenes = [read_index(finished / "data" / kind, kind)["scenes"] for kind in ("pairs", "clips")]
    assert scenes[0] == scenes[1] and len(scenes[0]["test"]) == 1 and len(scenes[0]["train"]) == 4
    assert json.loads((finished / "bridge/c2r.json").read_bytes())["shape"]["looks"] == ["clay", "outlined-coarse"]
    metrics, page = json.loads((finished / "metrics.json").read_bytes()), (finished / "report.html").read_text("utf-8")
    assert metrics["split"] == "test" and len({metrics[row]["psnr"] for row in report.ROWS}) == 3
    assert f"{scenes[0]['test'][0]}.mp4" in page and page.count("<video") == 1 and page.count("<polyline") == 4
    assert "<script" not in page and "&lt;script&gt;alert(1)&lt;/script&gt; ${x}" in page


def test_renders_are_compared_later_and_changes_to_finished_work_are_refused(
    train, root, footage, finished, tmp_path, refused
):
    output = shutil.copytree(finished, tmp_path / "moved")
    assert main(train(output, "--renders", root / "footage", "adapter.data.num_workers=1", footage=footage)) == 0
    nearest = json.loads((output / "gap/gap.json").read_bytes())["nearest"]
    assert f"The nearest look is {nearest}" in (output / "report.html").read_text("utf-8")
    assert (output / "earlier-1/report.html").read_bytes() == (finished / "report.html").read_bytes()
    message = refused(*train(output, "bridge.model.head_width=8", footage=footage))
    assert "bridge had another `model.head_width` (32 then, 8 now)" in message
    assert "pairs had another `footage`" in refused(*train(output))
    assert weights(output) == weights(finished)


def test_an_earlier_run_is_fine_tuned_on_new_footage(train, finished, tmp_path, monkeypatch):
    monkeypatch.setattr(training_run, "write_report", lambda *_: None)
    frozen = [f"{kind}.model.optimization.{rate}=1e-9" for kind in ("bridge", "adapter") for rate in RATES]
    assert main(train(tmp_path, "--from", finished, "check.bridge=null", "check.adapter=null", *frozen)) == 0
    assert not (tmp_path / "prior").exists() and not (tmp_path / "decoder").exists()
    for part in ("bridge", "model"):
        before, after = (load_file(run / part / "weights.safetensors") for run in (finished, tmp_path))
        torch.testing.assert_close(after, before, rtol=0, atol=1e-6)
    assert weights(tmp_path / "model/prior") == weights(finished / "model/prior")
