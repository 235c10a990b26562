import subprocess
import sys
from pathlib import Path

import pytest

from c2r.cli.main import build_parser, main
from c2r.data.shards import read_index
from c2r.media.reader import probe
from c2r.media.writer import write_video
from tests import tiny


@pytest.fixture
def here(tmp_path, monkeypatch, trained):
    """Work in a folder that has a one-second, 30 fps video and the trained exports."""
    write_video(tmp_path / "in.mp4", tiny.panning_video(0, 30, (128, 72)), 30)
    for name in ("model", "bridge"):
        (tmp_path / name).symlink_to(trained / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("command", "fps"),
    [("generate --model model --prompt room", 16), ("coarsen --bridge bridge --look flat-coarse", 30)],
)
def test_the_output_lasts_as_long_and_replaces_a_file_only_on_request(here, refused, command, fps):
    arguments = [*command.split(), "in.mp4", "--output", "new/out.mp4"]
    assert main(arguments) == 0
    info = probe(here / "new/out.mp4")
    assert (info.duration, info.fps, info.size) == (1, fps, (52, 30))
    assert "--overwrite" in refused(*arguments)
    assert main([*arguments, "--overwrite"]) == 0


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("generate gone.mp4 --model model --prompt a --output out.mp4", "gone.mp4 is not a file"),
        ("generate model/c2r.json --model model --prompt a --output out.mp4", "c2r.json"),
        (
            "generate in.mp4 --model runs/demo/model --prompt a --output out.mp4",
            "runs/demo/model has no c2r.json",
        ),
        ("generate in.mp4 --model bridge --prompt a --output out.mp4", "is of kind 'bridge'"),
        ("generate in.mp4 --model model --prompt a --output out.txt", "end its name in"),
        ("generate in.mp4 --model model --prompt a --output in.mp4 --overwrite", "is the input"),
        ("generate in.mp4 --model model --prompt a --output out.mp4 --steps 0", "1 or more"),
        ("coarsen in.mp4 --bridge bridge --look anime --output out.mp4", "choose from flat-coarse"),
        ("prepare --config gone.yaml", "gone.yaml does not exist"),
        ("prepare --config data_recipes/folder.yaml num_frame=5", "no setting `num_frame`"),
        ("generate in.mp4 --model model --prompts gone.csv --output out.mp4", "gone.csv: No such file"),
        ("fit", "as in --config"),
    ],
)
def test_mistakes_give_one_line_and_write_nothing(here, refused, command, cause):
    before = set(here.iterdir())
    assert cause in refused(*command.split())
    assert set(here.iterdir()) == before


def test_help_does_not_import_torch():
    code = (
        "import sys; from c2r.cli.main import build_parser; build_parser().format_help(); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.smoke
def test_shipped_configs_are_found_from_anywhere_and_a_copy_wins(root, tmp_path, monkeypatch, refused):
    monkeypatch.chdir(tmp_path)
    recipe = ["prepare", "--config", "data_recipes/folder.yaml", "--config=data_recipes/mini/clips.yaml"]
    assert main([*recipe, "--input", str(root / "footage"), "per_source=1"]) == 0
    assert read_index("data/clips", "clips")["size"] == [96, 64]
    assert main(["configs"]) == 0 and Path("configs/cluster/train.sbatch").is_file()
    Path("data_recipes/mini/clips.yaml").write_text("typo: 1")
    assert "already exists" in refused("configs")
    assert "typo" in refused(*recipe)


def test_a_broken_config_is_named(here, refused):
    Path("mine.yaml").write_text("model: [")
    assert "mine.yaml is not YAML" in refused("fit", "--config=configs/bridge/mini.yaml", "--config", "mine.yaml")


def test_an_error_is_the_only_line_even_once_torch_is_loaded(here):
    command = [sys.executable, "-m", "c2r", "generate", "in.mp4", "--model=bridge", "--prompt=a", "--output=out.mp4"]
    [line] = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert "is of kind 'bridge'" in line


def test_positional_arguments_may_stand_between_options():
    options = build_parser().parse_args(["prepare", "a=1", "--config", "x.yaml", "b=2", "--output", "out", "c=3"])
    assert (options.settings, options.output) == (["a=1", "b=2", "c=3"], "out")
    assert build_parser().parse_args(["combine", "a", "--output", "out", "b"]).exports == [Path("a"), Path("b")]
