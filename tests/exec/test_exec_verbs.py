"""Programs of our own, with and without their own sanitizer."""

import json

import pytest

COMPILERS = ["gcc", "gcc -fsanitize=address", "clang -fsanitize=address"]


@pytest.fixture
def scenario(command, compiled, port):
    def run(name, *options, compiler="gcc", **env):
        return command(
            "exec", "--port", port, *options, "--", compiled("scenarios", compiler), name, **env
        )

    return run


@pytest.mark.parametrize(
    "name",
    """threads fork events batches unknown-handles spin-then-wait drain srq malformed full-retried
    acknowledged-late migration-state user-event on-demand""".split(),
)
def test_the_device_behaves(scenario, name):
    done = scenario(name)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("name", ["echo", "freed-unused"])
def test_a_correct_program_gets_no_report(scenario, name, compiler):
    done = scenario(name, compiler=compiler)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_send_from_freed_memory_fails_the_run(scenario, command, scratch, compiler):
    done = scenario("freed", compiler=compiler)
    assert done.returncode == 1
    assert "wr_id=0xbeef" in done.stderr and "length=5000, which was freed" in done.stderr
    (scratch / "freed.log").write_text(done.stderr)
    (bucket,) = json.loads(command("triage", "--json", "freed.log").stdout)["buckets"]
    assert "registered-memory-freed" in bucket["title"]
    assert compiler == "gcc" or "share_and_free" in bucket["frames"][0]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_peers_write_to_unmapped_memory_fails_the_run(scenario, compiler):
    done = scenario("unmapped", compiler=compiler)
    assert done.returncode == 1
    assert "registered-memory-unmapped" in done.stderr and "the peer's request" in done.stderr


def test_threads_that_share_the_device_are_quiet_under_tsan(scenario):
    done = scenario("threads", compiler="clang -fsanitize=thread")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_finding_counts_even_in_a_child_whose_status_is_ignored(command, compiled, port):
    script = f"{compiled('scenarios', 'clang -fsanitize=address')} freed; true"
    done = command("exec", "--port", port, "--", "sh", "-c", script)
    assert done.returncode == 1 and "registered-memory-freed" in done.stderr


@pytest.mark.parametrize(
    "name, check, words",
    [
        ("overrun", "misuse-cq-overrun", "ibv_create_cq gave 1 entries"),
        ("changed", "misuse-buffer-changed-while-posted", "wr_id=0xbeef on QP"),
        ("full", "misuse-send-queue-overrun", "ibv_post_send refused wr_id=0xbeef"),
        ("unacknowledged", "misuse-destroy-waits-for-acknowledgement", "ibv_destroy_cq waits"),
    ],
)
def test_a_misuse_fails_the_run_and_has_a_bucket(scenario, command, scratch, name, check, words):
    done = scenario(name)
    assert done.returncode == 1 and words in done.stderr, done.stderr
    (scratch / f"{name}.log").write_text(done.stderr)
    (bucket,) = json.loads(command("triage", "--json", f"{name}.log").stdout)["buckets"]
    assert check in bucket["title"]


def test_an_allowed_misuse_is_only_reported(scenario):
    done = scenario("overrun", "--allow", "misuse-cq-overrun")
    assert done.returncode == 0 and "misuse-cq-overrun" in done.stderr
    assert scenario("overrun", "--allow", "misuse-send-queue-overrun").returncode == 1


def test_an_overrun_keeps_the_completions_that_fitted(scenario):
    assert scenario("overrun-at-once", "--allow", "misuse-cq-overrun").returncode == 0


def test_objects_left_at_exit_are_a_note(scenario):
    done = scenario("untidy")
    assert done.returncode == 0 and "note: " in done.stderr
    assert "ibv_destroy_qp for 1 QP" in done.stderr and "ibv_dereg_mr for 1 MR" in done.stderr


@pytest.mark.parametrize("name", ["untidy", "closed-untidily"])
def test_objects_left_can_fail_the_run(scenario, command, scratch, name):
    done = scenario(
        name, "--fail-on-leftovers", compiler=COMPILERS[2], ASAN_OPTIONS="detect_leaks=0"
    )
    assert done.returncode == 1 and "ibv_destroy_qp for 1 QP, made here:" in done.stderr
    (scratch / "left.log").write_text(done.stderr)
    buckets = json.loads(command("triage", "--json", "left.log").stdout)["buckets"]
    assert all("misuse-object-left" in bucket["title"] for bucket in buckets)
    assert any("make_qp" in " ".join(bucket["frames"]) for bucket in buckets)


@pytest.mark.parametrize("name", ["echo", "fork"])
def test_a_tidy_program_leaves_nothing(scenario, name):
    done = scenario(name, "--fail-on-leftovers")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("functions, status", [(["open_loop"], 1), (["open_loop", "untidy"], 0)])
def test_a_file_allows_findings_by_their_functions(scenario, scratch, functions, status):
    lines = ["# known", "memory-leak", *(f"misuse-object-left:{name}" for name in functions)]
    (scratch / "allowed.txt").write_text("\r\n".join(lines), encoding="utf-16")
    done = scenario("untidy", "--fail-on-leftovers", "--allow-file", "allowed.txt")
    assert done.returncode == status and "allowed.txt:2: exec has no check" in done.stderr


def test_the_nth_call_fails_and_no_other(scenario):
    done = scenario("five-calls", "--faults", "fail=ibv_reg_mr:3,fail=ibv_post_send:2")
    assert (done.returncode, done.stdout) == (0, "++-++" "+-+++")


def test_total_loss_lets_nothing_through(scenario):
    done = scenario("echo", "--faults", "loss=100%")
    assert done.returncode == 3 and "IBV_WC_SUCCESS" in done.stderr


@pytest.mark.parametrize("compiler", ["gcc", "clang -fsanitize=address"])
def test_the_device_is_reached_under_the_other_names_of_a_call(command, compiled, port, compiler):
    done = command("exec", "--port", port, "--", compiled("other_names", compiler))
    assert done.returncode == 0, done.stderr
