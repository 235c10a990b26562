"""`${…}` is resolved in users' config files, and is text everywhere else."""

import json

import pytest

from c2r.cli.main import main
from c2r.files import shipped
from c2r.training.launch.config_text import storable
from c2r.training.launch.launcher import read_settings
from tests import tiny

TEXT = r"${oc.env:HOME} for ${5}, \${trainer.max_steps} and ${x"
ADAPTER = f"--config={shipped('configs/adapter/mini.yaml')}"


def test_a_value_stays_text_in_the_export_and_the_saved_config(trained, tmp_path):
    output = tmp_path / "${x}"
    options = {"model__sampling__negative_prompt": TEXT, "trainer__max_steps": 1}
    assert main(tiny.command("fit", "adapter", trained, output, **options)) == 0
    assert json.loads((output / "export/c2r.json").read_bytes())["sampling"]["negative_prompt"] == TEXT
    again = read_settings(["--config", str(output / "logs/adapter/version_0/config.yaml")])["model"]["init_args"]
    assert (again["sampling"]["negative_prompt"], again["export_dir"]) == (TEXT, str(output / "export"))


def test_so_does_one_inside_json_and_in_a_printed_config(tmp_path, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", ADAPTER, "--model.sampling", json.dumps({"negative_prompt": TEXT}), "--print_config"])
    (tmp_path / "printed.yaml").write_text(capsys.readouterr().out)
    again = read_settings(["--config", str(tmp_path / "printed.yaml")])
    assert again["model"]["init_args"]["sampling"]["negative_prompt"] == TEXT


@pytest.mark.parametrize("text", ["style: ${cartoon}", "[blurry]", "null"])
def test_a_prompt_is_not_read_as_yaml(text):
    sampling = read_settings([ADAPTER, "--model.sampling.negative_prompt", text])["model"]["init_args"]["sampling"]
    assert (sampling["negative_prompt"], sampling["num_inference_steps"]) == (text, 1)


def test_a_loggers_key_is_not_stored():
    assert storable("init_args:\n  api_key: secret\n  name: a\n") == "init_args:\n  api_key: null\n  name: a\n"


def test_a_config_file_interpolates_the_environment_and_other_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDS", "there")
    (tmp_path / "own.yaml").write_text('data: {init_args: {path: "${oc.env:SHARDS}/${trainer.max_steps}"}}')
    settings = read_settings([ADAPTER, f"--config={tmp_path / 'own.yaml'}", "--trainer.max_steps=7"])
    assert settings["data"]["init_args"]["path"] == "there/7"


def test_a_stored_config_with_the_priors_old_class_path_is_migrated(tmp_path):
    config = shipped("configs/prior/mini.yaml")
    (tmp_path / "config.yaml").write_text(config.read_text().replace("c2r.mini.prior.", "c2r.training.prior."))
    assert "c2r.training.prior.PriorRecipe" in (tmp_path / "config.yaml").read_text()
    assert read_settings([f"--config={tmp_path / 'config.yaml'}"]) == read_settings([f"--config={config}"])


def test_null_unsets_a_nested_setting_and_leaves_its_neighbours():
    configs = [f"--config={shipped(f'configs/{name}.yaml')}" for name in ("prior/mini", "world/prior")]
    expected = read_settings(configs)["model"]["init_args"]
    assert expected["optimization"]["muon_rate"] and expected["hint"]["bridge"]
    expected["optimization"]["muon_rate"] = expected["hint"]["bridge"] = None
    nulls = ["--model.optimization.muon_rate", "null", "--model.init_args.hint.bridge=null"]
    assert read_settings([*configs, *nulls])["model"]["init_args"] == expected
