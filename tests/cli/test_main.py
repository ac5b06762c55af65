"""The command line as a whole."""

import pytest

from rocefuzz.commands import COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_a_place_in_the_manual(rocefuzz, command, pytestconfig):
    result = rocefuzz(command, "--help")
    assert result.returncode == 0 and f"rocefuzz {command}" in result.stdout
    assert f"`rocefuzz {command}" in (pytestconfig.rootpath / "docs/commands.md").read_text()


def test_a_mistyped_command_gets_a_suggestion(rocefuzz):
    result = rocefuzz("minimise")
    assert result.returncode == 2 and "did you mean `minimize`" in result.stderr


def test_no_command_is_a_bad_call(rocefuzz):
    result = rocefuzz()
    assert result.returncode == 2 and "usage:" in result.stderr
