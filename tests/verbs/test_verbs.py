"""The workloads of cases/: correct code in each style passes, and each check fires."""

import json
import os
import re
import subprocess

import pytest

NO_STEPS = b"\x08\x01"
STYLES = """busy blocking polling edges sleeping extended full-queue watching-memory threads wakeups
    one-buffer tcp standard-library endpoints datagrams""".split()
PROCESSES = """exit-handlers own-state cancelling lifetimes flags descriptors
    inner-pointers""".split()
#: The case, its check, what the report says, and a function of its bucket.
MISTAKES = [
    ("both-spin", "misuse-deadlock", "client waits in ibv_poll_cq on CQ #", "both_spin"),
    ("never-armed", "misuse-deadlock", "ibv_get_cq_event on the completion channel", "never_armed"),
    ("locks-twice", "misuse-deadlock", "server waits in pthread_mutex_lock", "locks_twice"),
    ("outlives-server", "misuse-wait-for-ended-server", "ibv_poll_cq", "outlives_server"),
    ("unacknowledged-cq", "waits-for-acknowledgement", "ibv_destroy_cq waits", "unacknowledged_cq"),
    ("unacknowledged-id", "waits-for-acknowledgement", "CM id #", "unacknowledged_id"),
    ("leaves-pd", "misuse-object-left", "without ibv_dealloc_pd for PD #", "leaves_pd"),
    ("leaves-channel", "misuse-object-left", "rdma_destroy_event_channel", "leaves_channel"),
    ("leaves-memory", "memory-leak", "6000 byte(s)", "leaves_memory"),
    ("changes-buffer", "misuse-buffer-changed-while-posted", "wr_id=0xbeef on", "changes_buffer"),
    ("clears-message", "buffer-changed-while-posted", "ibv_post_recv gave", "clears_message"),
    ("clears-shared-message", "changed-while-posted", "post_srq_recv", "clears_shared_message"),
    ("frees-buffer", "registered-memory-freed", "wr_id=0xbeef on QP", "frees_buffer"),
    ("unmaps-buffer", "registered-memory-unmapped", "the peer's request", "unmaps_buffer"),
    ("registers-too-much", "registered-memory-poisoned", "ibv_reg_mr", "open_end"),
    ("overruns-cq", "misuse-cq-overrun", "ibv_create_cq gave 2 entries", "overruns_cq"),
    ("overruns-send-queue", "send-queue-overrun", "refused wr_id=0x4", "overruns_send_queue"),
    ("overruns-extended-queue", "send-queue-overrun", "ibv_wr_complete", "overruns_extended_queue"),
    ("forks", "unserved-call", "the client calls fork", "forks"),
    ("ignores-end", "misuse-wait-for-ended-server", "read, past the end", "ignores_end"),
    ("prompts", "unserved-call", "fgets on its standard input", "prompts"),
    ("joins-hanging-thread", "misuse-deadlock", "waits in pthread_join", "hangs_in_thread"),
    ("joins-helper", "deadlock in joins_helper /", "serves_completions", "joins_helper"),
    ("joins-helper-elsewhere", "deadlock in joins_helper_", "partner", "joins_helper_elsewhere"),
    ("awaits-locked-server", "deadlock in locks_itself_out", "also, task 0", "locks_itself_out"),
    ("sleeps-beside-worker", "misuse-deadlock", "in sleeps_beside_worker", "awaits_reply"),
    ("awaits-flag", "misuse-deadlock", "a loop that only reads memory", "awaits_flag"),
    ("spins-without-a-call", "timeout", "timeout after", "spins_without_a_call"),
]


@pytest.fixture(scope="module")
def target(build_dir):
    return build_dir / "tests" / "bin" / "fuzz_cases"


@pytest.fixture(scope="module")
def run(target, tmp_path_factory):
    folder = tmp_path_factory.mktemp("verbs")
    (folder / "no-steps").write_bytes(NO_STEPS)

    def run(case, *words, **variables):
        env = dict(os.environ, VERBS_CASE=case, ROCEFUZZ_EXPLAIN="1", **variables)
        return subprocess.run([target, *words], cwd=folder, env=env, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("case", [*STYLES, *PROCESSES, "giving-up", "largest-queues"])
def test_both_sides_get_to_their_end_and_start_afresh(run, case):
    # Or else libFuzzer now and then suspects a leak, and repeats a run. Leaks still show at exit.
    done = run(case, "-detect_leaks=0", "no-steps", "no-steps", ROCEFUZZ_TRACE="-")
    assert done.returncode == 0 and "rocefuzz:" not in done.stderr, done.stderr
    assert sorted(re.findall(r" ([ab]) note exit 0", done.stdout)) == list("aabb")


@pytest.mark.parametrize("case", [*STYLES, "lifetimes"])
def test_no_order_makes_correct_code_fail(run, case):
    done = run(case, "-runs=200", "-seed=1", "-print_funcs=0")
    assert done.returncode == 0, done.stderr[-4000:]


def test_every_run_draws_the_same_random_numbers(run):
    first, second = run("randomness", "no-steps", "no-steps").stdout.splitlines()[:2]
    assert first == second and len(set(first.split())) == 4


def test_a_run_gives_back_the_descriptors_and_memory_that_its_sides_leave(target, tmp_path):
    (tmp_path / "no-steps").write_bytes(NO_STEPS)
    command = f'ulimit -n 64; exec "{target}" -runs=500 -print_final_stats=1 no-steps'
    env = dict(os.environ, VERBS_CASE="untidy")
    done = subprocess.run(["sh", "-c", command], cwd=tmp_path, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_leftovers_can_be_allowed(target, tmp_path):
    (tmp_path / "no-steps").write_bytes(NO_STEPS)
    command = [target.with_name("fuzz_careless"), "no-steps"]
    env = dict(os.environ, ROCEFUZZ_EXPLAIN="1")
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "rocefuzz:" not in done.stderr, done.stderr


@pytest.fixture(scope="module")
def reports(run, rocefuzz, target, tmp_path_factory):
    """Each mistake's log and its bucket."""
    folder = tmp_path_factory.mktemp("logs")
    for case, *_ in MISTAKES:
        seconds = 1 if case == "spins-without-a-call" else 60
        done = run(case, f"-timeout={seconds}", "no-steps")
        (folder / case).write_text(done.stderr if done.returncode else "")
    buckets = json.loads(rocefuzz("triage", "--json", folder).stdout)["buckets"]
    return {
        os.path.basename(report["path"]): ((folder / report["path"]).read_text(), bucket)
        for bucket in buckets
        for report in bucket["reports"]
    }


@pytest.mark.parametrize("case, check, words, function", MISTAKES, ids=[m[0] for m in MISTAKES])
def test_a_mistake_is_named_and_has_a_bucket_of_its_own(reports, case, check, words, function):
    log, bucket = reports[case]
    assert check in bucket["title"] and words in log
    assert function in bucket["frames"] and len(bucket["reports"]) == 1


def test_the_faults_that_a_workload_does_without_are_no_operations(run):
    plugins = json.loads(run("busy", ROCEFUZZ_DESCRIBE="1").stdout)["plugins"]
    (workload,) = [plugin for plugin in plugins if plugin["name"] == "workload"]
    names = {operation["name"] for operation in workload["operations"]}
    lies = {"change_bytes", "change_length", "change_immediate", "change_private_data"}
    devices = {"trait", "limit", "lag", "event"}
    assert names == {"input", "start", "order", "pause", "hold", *devices, *lies}
