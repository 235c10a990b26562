import pkgutil
import re
import shlex
from importlib.metadata import entry_points

import pytest

from c2r.cli import data
from c2r.cli.arguments import with_shipped_configs
from c2r.cli.main import TRAINER_COMMANDS, build_parser, main
from c2r.files import shipped
from c2r.prepare.engine.config import load_recipe, parse_settings
from c2r.training.launch.launcher import read_settings

PAGES = [shipped("README.md"), *sorted(shipped("docs").rglob("*.md"))]
COMMAND = re.compile(r"^(?:c2r|lightning|torchrun .* -m c2r|sbatch .*train.sbatch) (.*)", re.MULTILINE)
# tests/docs runs the commands of extending.md, which need that page's own files.
TEXT = "\n".join(page.read_text("utf-8") for page in PAGES if page.stem != "extending").replace("\\\n", "")
COMMANDS = sorted(set(COMMAND.findall("".join(re.findall(r"^```sh\n(.*?)^```", TEXT, re.MULTILINE | re.DOTALL)))))


@pytest.mark.parametrize("command", COMMANDS)
def test_documented_commands_parse_with_their_configs_and_settings(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = re.sub(
        r" --(ckpt_path|from) \S+| --fetch-only", "", command
    )  # two need their files, and one is `check`'s
    arguments = with_shipped_configs(shlex.split(command, comments=True))
    if "--model.help" in arguments:
        with pytest.raises(SystemExit, match="0"):
            main(arguments)
    elif arguments[0] in (*TRAINER_COMMANDS, "--config"):  # the SLURM script's start with their first option
        assert read_settings(arguments[arguments.index("--config") :])["model"]["class_path"]
    elif (options := build_parser().parse_args(arguments)).run is data.prepare:
        assert load_recipe(options.config, parse_settings(options.settings)).output


def test_python_names_in_the_docs_exist():
    for name in set(re.findall(r"`(c2r(?:\.\w+)+)`", "".join(page.read_text("utf-8") for page in PAGES))):
        if name != "c2r.json" and not entry_points(group=name):
            assert pkgutil.resolve_name(name)


def test_links_lead_to_a_file_and_a_heading():
    for page in [*PAGES, shipped("CHANGELOG.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in slugs, f"{page.name}: {name}#{anchor}"
