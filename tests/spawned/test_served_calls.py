"""What real programs do works, and what cannot work is named."""

import re
import socket
import subprocess

import pytest

NO_PD = ("fail_call", 0, 0, 4)


def passes(result):
    assert result.returncode == 0 and "nothing found (" in result.stdout, result.stderr


@pytest.mark.parametrize("build", ["plain_cases", "built_cases"])
@pytest.mark.parametrize("case", ["timers", "signals", "threads", "descriptors"])
def test_it_is_as_on_a_real_system(programs, request, build, case):
    programs.make_client(request.getfixturevalue(build), case)
    passes(programs.repro(("order", 0, 0)))


def test_threads_take_turns_in_any_order_and_each_order_replays(programs, plain_cases):
    programs.make_client(plain_cases, "threads")
    runs = [
        programs.repro(("order", 50, seed), ("start", 0, 0), flags=["--trace"])
        for seed in (1, 2, 1)
    ]
    for run in runs:
        passes(run)
    assert runs[0].stdout == runs[2].stdout != runs[1].stdout


def test_each_run_has_a_scratch_folder_that_shows_the_users_files(programs, plain_cases):
    for folder in (programs.folder, programs.folder.parent):
        (folder / "data").mkdir()
        (folder / "data" / "kept").write_text("old")
    programs.make_client(plain_cases, "files ./data/kept")
    passes(programs.repro(("start", 0, 0)))  # It is the process's second run.
    assert [(path.name, path.read_text()) for path in programs.folder.glob("data/*")] == [
        ("kept", "old")
    ]
    assert not (programs.folder / "made").exists()


def test_eight_clients_reach_a_slow_server_by_tcp_under_their_own_names(programs, plain_cases):
    names = [f"client{number}" for number in range(1, 9)]
    programs.make(f"{plain_cases} serves", *(f"NAME={n} {plain_cases} dials {n}" for n in names))
    result = programs.repro(flags=["--trace"])
    passes(result)
    assert len(re.findall(r" (?:server|client[1-8]) exit\(0\)", result.stdout)) == 9


def test_a_server_that_never_ends_gets_sigterm(programs, plain_cases):
    programs.make(f"{plain_cases} aborts-on-sigterm", f"{plain_cases} does-nothing")
    assert "abort in aborts_on_sigterm" in programs.repro().stdout


@pytest.mark.parametrize("call", ["fork", "UDP", "msgget"])
def test_a_call_that_is_not_served_is_named_even_as_a_raw_system_call(programs, plain_cases, call):
    programs.make_client(plain_cases, f"calls-unserved {call}")
    result = programs.repro()
    assert "unserved-call in calls_unserved" in result.stdout
    assert re.search(f"the client calls .*{call}", result.stderr)


def test_nothing_reaches_the_real_network(programs, plain_cases):
    with socket.create_server(("127.0.0.1", 0)) as real:
        programs.make_client(plain_cases, f"dials-loopback {real.getsockname()[1]}")
        passes(programs.repro())
        real.setblocking(False)
        with pytest.raises(BlockingIOError):
            real.accept()


def test_start_up_is_paid_once(programs, plain_cases):
    programs.make_client(plain_cases, "starts-slowly 20")
    starts = [[], [("start", 1, 500)], [("pause", 0, 0, 900)]]
    for number, start in enumerate(starts):
        name = programs.write("a.txtpb", NO_PD, *start)
        assert (
            programs.run("encode", "--target", "./fuzz_app", name, "-o", str(number)).returncode
            == 0
        )
    bare = subprocess.run(
        ["./fuzz_app", "0", "1", "2"],
        cwd=programs.folder,
        env={"ROCEFUZZ_EXPLAIN": "1"},
        capture_output=True,
        text=True,
    )
    seen = re.findall("started as .*", bare.stderr)
    assert len(seen) >= len(starts) and len(set(seen)) == 1
