"""The command line, and the exit statuses."""

import signal

import pytest


@pytest.mark.parametrize(
    "script, status", [("exit 0", 0), ("exit 42", 42), ("kill -TERM $$", -signal.SIGTERM)]
)
def test_the_programs_end_is_passed_on(command, port, script, status):
    assert command("exec", "--port", port, "--", "sh", "-c", script).returncode == status


def test_a_signal_reaches_the_program(start):
    shell = start("sh", "-c", "trap 'exit 7' TERM; echo ready; while :; do sleep 0.05; done")
    assert shell.line() == "ready"
    shell.process.terminate()
    assert shell.process.wait(60) == 7


def test_a_missing_program_gives_127(command, port):
    done = command("exec", "--port", port, "--", "no-such-program")
    assert done.returncode == 127 and "no-such-program" in done.stderr


@pytest.mark.parametrize(
    "options, complaint",
    [
        ("--addr 0.0.0.0", "not the address of one host"),
        ("--addr rxe0", "not an IP address"),
        ("--port 65536", "not a port"),
        ("--faults loss=5", "0% to 100%"),
        ("--faults delay=5", "us, ms or s"),
        ("--faults lose=5%", "none of loss"),
        ("--faults fail=ibv_reg_mr:0", "counting from 1"),
        ("--faults fail=malloc:1", "ibv_create_qp"),
        ("--allow cq-overrun", "misuse-cq-overrun"),
        ("--allow-file no-such-file", "No such file"),
        ("--pcap /", "is a folder"),
    ],
)
def test_a_bad_option_gives_125_before_the_program_runs(command, port, options, complaint):
    done = command("exec", "--port", port, *options.split(), "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "") and complaint in done.stderr
