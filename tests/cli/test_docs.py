import re
import shlex

import pytest

from c2r.cli.main import TRAINER_COMMANDS, build_parser
from c2r.files import shipped

PAGES = [shipped("README.md"), *sorted(shipped("docs").glob("*.md"))]
COMMANDS = [c for page in PAGES for c in re.findall(r"^(?:c2r|lightning) (.*)", page.read_text("utf-8"), re.MULTILINE)]


@pytest.mark.parametrize("command", COMMANDS)
def test_documented_commands_parse_and_name_shipped_configs(command):
    arguments = shlex.split(command, comments=True)
    assert arguments[0] in TRAINER_COMMANDS or build_parser().parse_args(arguments).run
    assert all(shipped(argument).is_file() for argument in arguments if argument.endswith(".yaml"))
