"""Sides that end with a status other than 0, and runs that are long or do not end."""

import json
import os
import subprocess
from pathlib import Path

import pytest

REPLAY = Path(__file__).resolve().parents[2] / "cmake" / "Replay.cmake"
CLIENT, SERVER = 0, 1
SECOND = 1_000_000


def step(operation, *arguments):
    fields = f'plugin: "workload" operation: "{operation}" arguments: {list(arguments)}'
    return f"steps {{ plugin {{ {fields} }} }}\n"


def pause(side, microseconds):
    return step("pause", side, 0, microseconds)


@pytest.fixture
def command(rocefuzz, build_dir, tmp_path):
    def run(case, *words, target="fuzz_cases", **variables):
        flags = ["--target", build_dir / "tests" / "bin" / target]
        env = dict(os.environ, VERBS_CASE=case, **variables)
        return rocefuzz(words[0], *flags, *words[1:], cwd=tmp_path, env=env)

    return run


@pytest.fixture
def repro(command, tmp_path):
    def run(case, *steps, **options):
        (tmp_path / "a.txtpb").write_text("version: 1\n" + "".join(steps))
        return command(case, "repro", "a.txtpb", **options)

    return run


@pytest.fixture
def sweep(command, tmp_path):
    """Pauses the server at each of its first calls in turn. Gives the result of them all."""

    def run(case, microseconds):
        (tmp_path / "sweep").mkdir()
        for after in range(40):
            steps = step("pause", SERVER, after, microseconds)
            (tmp_path / "sweep" / f"{after}.txtpb").write_text(steps)
        return command(case, "repro", "sweep")

    return run


@pytest.mark.parametrize(
    "case, delay, failure, call",
    [
        ("receives-late", 200, "RNR_RETRY_EXC_ERR", "ibv_poll_cq gives a completion"),
        ("sleeps-and-hopes", 2 * SECOND, "RNR_RETRY_EXC_ERR", "ibv_poll_cq gives a completion"),
        ("logs-the-time", 2 * SECOND, "RNR_RETRY_EXC_ERR", "ibv_poll_cq gives a completion"),
        ("listens-late", 200, "RDMA_CM_EVENT_REJECTED", "gives RDMA_CM_EVENT_REJECTED"),
        ("announces-early", 200, "ECONNREFUSED", "connect fails with"),
        ("looks-once", 200, "exit", "no call has failed"),
    ],
)
def test_a_side_that_fails_by_timing_alone_is_named_by_its_first_failure(
    sweep, case, delay, failure, call
):
    result = sweep(case, delay)
    found = {line.split(": ", 1)[1] for line in result.stdout.splitlines() if "bucket" in line}
    assert result.returncode == 1 and len(found) == 1, found
    assert f"fails-by-timing-{failure} in " in found.pop()
    assert "the client ends with status 1" in result.stderr and call in result.stderr


@pytest.mark.parametrize("case", ["connects", "dials"])
@pytest.mark.parametrize("delay", [200, 10 * SECOND])
def test_a_client_that_is_started_before_its_server_is_up_is_no_finding(sweep, case, delay):
    result = sweep(case, delay)
    assert result.returncode == 0 and "the client ends with status 1" in result.stdout


@pytest.mark.parametrize("case", ["times-out", "watches-clock", "sets-a-timer"])
def test_a_timeout_that_a_long_pause_has_earned_is_no_finding(repro, case):
    result = repro(case, pause(SERVER, 5 * SECOND))
    assert result.returncode == 0 and "the client ends with status 1" in result.stdout


def test_a_client_that_came_early_is_judged_again_once_it_has_connected(repro):
    result = repro("redials-and-looks-once", step("pause", SERVER, 2, 200), step("start", 1, 10))
    assert result.returncode == 1 and "fails-by-timing-exit" in result.stdout


def test_a_side_that_only_returns_a_status_is_named_by_its_own_function(repro):
    result = repro("looks-once-and-returns", pause(SERVER, 200))
    assert "fails-by-timing-exit in rf_verbs_client," in result.stdout
    assert "fuzzers/" not in result.stderr


def test_a_server_that_only_sleeps_goes_on_after_its_client(repro):
    assert repro("fails-long-after-the-client").returncode == 1


def test_a_fault_explains_a_failure_only_once_it_has_struck(repro):
    drop = "steps { link_fault { kind: DROP skip: 100 } }\n"
    assert repro("looks-once", drop, pause(SERVER, 200)).returncode == 1
    wait = "steps { wait { time { ms: 100000 } } }\n"
    result = repro("connects", drop.replace("skip", "count"), step("start"), wait)
    assert result.returncode == 0 and "status 1 after a fault" in result.stdout


def test_a_failure_that_the_data_causes_is_counted_but_no_finding(repro):
    result = repro("rejects-data", pause(SERVER, 200), step("input", CLIENT))
    assert result.returncode == 0 and "the client ends with status 1" in result.stdout


@pytest.mark.parametrize("case", ["connects", "times-out", "watches-clock"])
def test_correct_code_that_exits_on_errors_stays_quiet_and_its_runs_are_counted(command, case):
    flags = ["-runs=400", "-close_fd_mask=3"]
    result = command(case, "fuzz", "-j1", "--seed=1", "--json", "--", *flags)
    assert result.returncode == 0, result.stdout + result.stderr
    (row,) = json.loads(result.stdout)["targets"]
    assert row["normal"] and row["failed"]
    assert row["runs"] == row["normal"] + row["failed"] + row["refused"] + row["cut_short"]


def test_the_search_finds_a_race_that_only_shows_as_an_exit_status(command):
    result = command("looks-once", "fuzz", "-j1", "--seed=1", "--", "-runs=200")
    assert result.returncode == 1 and "fails-by-timing-exit" in result.stdout


@pytest.mark.parametrize(
    "words", [("fuzz", "--", "-runs=10"), ("repro", "a.txtpb"), ("triage", "a.txtpb")]
)
def test_a_workload_that_fails_by_itself_is_stopped_with_its_output(command, tmp_path, words):
    (tmp_path / "a.txtpb").write_text(pause(CLIENT, 1))
    result = command("fails-at-once", *words)
    assert result.returncode == 2 and "Nothing found" not in result.stdout
    for part in ("server ends with status 1", "no device mlx5_0", "set-up failed", "Remedy: "):
        assert part in result.stderr


@pytest.mark.parametrize(
    "writes, size, limit", [(2000, 1, "rf_verbs_max_calls"), (200, 1000, "rf_verbs_max_bytes")]
)
def test_a_workload_sets_its_limits_and_is_told_which_one_it_meets(command, writes, size, limit):
    sizes = {"CARELESS_WRITES": str(writes), "CARELESS_BYTES": str(size)}
    result = command("", "fuzz", "--", "-runs=10", target="fuzz_careless", **sizes)
    assert result.returncode == 2 and "cut short" in result.stderr and limit in result.stderr


@pytest.mark.parametrize(
    "case", ["many-messages", "receives-after-a-minute", "server-ticks", "counts-ticks"]
)
def test_a_long_run_gets_to_its_end(repro, case):
    result = repro(case)
    assert result.returncode == 0 and "nothing found (" in result.stdout, result.stderr


@pytest.mark.parametrize("case", ["leaks-and-exits", "leaks-and-serves-on"])
def test_a_side_that_exits_or_never_ends_can_still_leak(repro, case):
    result = repro(case)
    assert result.returncode == 1 and "memory-leak" in result.stdout


@pytest.mark.parametrize("fake_stacks", "01")
def test_what_such_a_side_still_holds_is_no_leak(repro, fake_stacks):
    result = repro("holds-memory", ASAN_OPTIONS=f"detect_stack_use_after_return={fake_stacks}")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("case", ["never-receives", "ticks-over-a-deadlock"])
def test_retries_and_timers_hide_no_deadlock(repro, case):
    result = repro(case)
    assert result.returncode == 1 and "misuse-deadlock" in result.stdout


def test_a_run_that_does_not_end_is_no_pass(repro):
    result = repro("oversleeps")
    assert result.returncode == 2 and "still asleep" in result.stdout


@pytest.fixture
def ctest(build_dir, tmp_path):
    def run(case, corpus="none", named="OFF"):
        words = [f"-DTARGET={build_dir}/tests/bin/fuzz_cases", f"-DCORPUS={tmp_path / corpus}"]
        words += [f"-DCORPUS_IS_NAMED={named}", "-P", REPLAY]
        env = dict(os.environ, VERBS_CASE=case)
        done = subprocess.run(["cmake", *words], cwd=tmp_path, env=env, capture_output=True)
        return done.returncode, " ".join(done.stderr.decode().split())

    return run


def test_the_ctest_replay_fails_where_it_tests_nothing(ctest):
    assert ctest("connects")[0] == 0
    for case, cause in (("fails-at-once", "ends with status 1"), ("oversleeps", "still asleep")):
        status, said = ctest(case)
        assert status and "tests nothing" in said and cause in said
    status, said = ctest("connects", "misspelt", named="ON")
    assert status and "does not exist" in said


def test_the_ctest_replay_reads_a_corpus_of_any_name(ctest, command, tmp_path):
    (tmp_path / "a.txtpb").write_text(pause(SERVER, 200))
    assert command("busy", "encode", "a.txtpb", "-o", "corpus [1]/race").returncode == 0
    (tmp_path / "corpus [1]" / ".gitkeep").touch()
    status, said = ctest("looks-once", "corpus [1]")
    assert status and "fails-by-timing" in said
