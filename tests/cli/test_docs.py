import re
import shlex

import pytest

from c2r.cli.main import TRAINER_COMMANDS, build_parser
from c2r.files import shipped

PAGES = [shipped("README.md"), *sorted(shipped("docs").glob("*.md"))]
COMMAND = re.compile(r"^(?:c2r|lightning|torchrun .* -m c2r|sbatch .*train.sbatch) (.*)", re.MULTILINE)
COMMANDS = [c for page in PAGES for c in re.findall(COMMAND, page.read_text("utf-8"))]


@pytest.mark.parametrize("command", COMMANDS)
def test_documented_commands_parse_and_name_shipped_configs(command):
    arguments = shlex.split(command, comments=True)
    arguments = ["fit", *arguments] if arguments[0] == "--config" else arguments  # those of the SLURM script
    assert arguments[0] in TRAINER_COMMANDS or build_parser().parse_args(arguments).run
    assert all(shipped(name).is_file() for name in arguments if name.endswith(".yaml") and "/" in name)
