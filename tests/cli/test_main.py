"""The command line as a whole."""

import subprocess
import sys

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


@pytest.mark.parametrize(
    "line, status, cause",
    [
        ("triage - <&-", 2, "-: standard input is closed"),
        ("pcap check - <&-", 2, "-: standard input is closed"),
        ("triage /dev/null >&-", 2, "standard output: it is closed"),
        ("triage /dev/null --json >/dev/full", 2, "standard output: No space left"),
        ("--help >/dev/full", 2, "standard output: No space left"),
        ("fuzz --help >/dev/full", 2, "standard output: No space left"),
        ("triage absent 2>/dev/full", 2, ""),
        ("triage absent <&- >&- 2>&-", 2, ""),
        ("triage /dev/null <&- 2>&-", 0, ""),
        ("exec --isolate -- test ! -e /dev/fd/0 -a ! -e /dev/fd/1 <&- >&-", 0, ""),
    ],
)
def test_a_closed_or_full_stream_is_no_finding(build_dir, line, status, cause):
    words = ["sh", "-c", f'"$0" {line}', build_dir / "bin" / "rocefuzz"]
    result = subprocess.run(words, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    assert cause in result.stderr and "Traceback" not in result.stderr


def test_a_fault_of_our_own_is_no_finding(pytestconfig):
    script = "from rocefuzz import cli; cli._parse = lambda *_: 1 / 0; exit(cli.main())"
    words, folder = [sys.executable, "-c", script, "encode"], pytestconfig.rootpath / "triage"
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 2 and "ZeroDivisionError" in result.stderr
