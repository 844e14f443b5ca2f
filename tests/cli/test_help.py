import re
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[2] / "docs" / "command-line.md"
ROWS = re.findall(r"^\| (`[a-z][^|]*) \|", MANUAL.read_text(), re.MULTILINE)
COMMANDS = sorted(name for row in ROWS for name in re.findall(r"`([a-z]+)", row))


def test_help_lists_the_manuals_commands(cli):
    run = cli("--help")
    assert run.status == 0
    assert re.findall(r"^  (\w+) ", run.out.partition("Commands:")[2], re.MULTILINE) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(cli, command):
    run = cli(command, "--help")
    assert run.status == 0
    assert run.out.startswith(f"Usage: labkit {command} ")
