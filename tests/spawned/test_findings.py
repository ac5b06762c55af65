"""What is found in whole programs, and what is only a note."""

import subprocess

import pytest

NO_PD = ("fail_call", 0, 0, 4)
LATE_START = ("start", 0, 5)


def only_finding(result):
    assert result.returncode == 1 and result.stdout.count("bucket") == 1, (
        result.stdout + result.stderr
    )
    return result.stdout


@pytest.mark.parametrize(
    "build, mistake, title",
    [
        ("plain_cases", "crash", " in make_mistake"),
        ("plain_cases", "handled-crash", " in make_mistake"),
        ("plain_cases", "traced-crash", "segv in make_mistake"),
        ("built_cases", "traced-crash", "segv in make_mistake"),
        ("plain_cases", "traced-assertion", " in make_mistake"),
        ("built_cases", "traced-assertion", " in make_mistake"),
        ("plain_cases", "assertion", "assertion"),
        ("plain_cases", "object", "misuse-object-left in ibv_create_comp_channel"),
        ("plain_cases", "hang", "misuse-wait-for-ended-server in make_mistake"),
        ("built_cases", "crash", " in make_mistake"),
        ("built_cases", "block", "memory-leak in lose_a_block"),
        ("built_cases", "overflow", "heap-buffer-overflow write in make_mistake"),
    ],
)
def test_a_mistake_on_an_error_path_is_one_finding(programs, request, build, mistake, title):
    programs.make_client(request.getfixturevalue(build), f"errs-after-a-fault {mistake}")
    assert title in only_finding(programs.repro(NO_PD))


@pytest.mark.parametrize(
    "mistake, check",
    [("block", "memory-leak:lose_a_block"), ("hang", "misuse-wait-for-ended-server")],
)
def test_a_finding_is_told_with_its_fault_and_can_be_passed_over(
    programs, built_cases, mistake, check
):
    programs.make_client(built_cases, f"errs-after-a-fault {mistake}")
    told = programs.repro(NO_PD).stderr
    assert told.startswith("In the client: ") and "ILL" not in told and "fuzzers/" not in told
    assert (
        "In the client, ibv_alloc_pd fails with ENOMEM\n    at errs_after_a_fault, cases.c:" in told
    )
    allowed = programs.repro(NO_PD, flags=["--allow", check, "--trace"])
    assert allowed.returncode == 0 and "allowed: " in allowed.stdout
    assert " - finding " not in allowed.stdout


def test_an_endless_loop_is_named_by_the_call_that_never_returns(programs, plain_cases):
    programs.make_client(plain_cases, "errs-after-a-fault loop")
    result = programs.repro(NO_PD, flags=["--timeout", "2"])
    assert "endless-loop in loop_for_ever" in only_finding(result)


def test_a_process_may_not_take_all_memory(programs, plain_cases):
    programs.make_client(plain_cases, "errs-after-a-fault memory")
    seed = programs.write("a.txtpb", NO_PD)
    assert programs.run("encode", "--target", "./fuzz_app", seed, "-o", "input").returncode == 0
    words = ["./fuzz_app", "-rss_limit_mb=200", "input"]
    bare = subprocess.run(words, cwd=programs.folder, capture_output=True, text=True)
    assert bare.returncode and "FAILED: out-of-memory\nthe client" in bare.stderr


@pytest.mark.parametrize("build, fate", [("plain_cases", "unmapped"), ("built_cases", "freed")])
def test_the_device_sees_memory_that_is_gone(programs, request, build, fate):
    programs.make_client(request.getfixturevalue(build), f"sends-lost-memory {fate}")
    assert f"registered-memory-{fate} in sends_lost_memory" in only_finding(programs.repro())


def test_what_is_left_without_faults_is_listed_once_and_is_no_finding(programs, built_cases):
    programs.make_client(built_cases, "errs-after-a-fault nothing")
    result = programs.run("fuzz", "./fuzz_app", "-j1", "--seed=1", "--", "-runs=40")
    assert result.returncode == 0 and "Nothing found" in result.stdout, result.stderr
    assert result.stderr.count("without ibv_dealloc_pd") == result.stderr.count("never frees") == 1


def test_notes_make_no_bucket_beside_a_finding(programs, built_cases):
    programs.make(f"{built_cases} errs-after-a-fault nothing", f"{built_cases} always-overflows x")
    result = programs.run("fuzz", "./fuzz_app", "-j1", "--seed=1", "--", "-runs=2")
    assert "Found 1 bucket" in result.stdout and "never frees" in result.stderr


def test_leftovers_can_be_allowed(programs, plain_cases):
    programs.make_client(plain_cases, "errs-after-a-fault object", flags=["--allow-leftovers"])
    assert programs.repro(NO_PD).returncode == 0


def test_a_destroy_that_always_fails_is_a_finding_that_stops_no_other_input(programs, plain_cases):
    programs.make_client(plain_cases, "destroys-in-wrong-order x")
    result = programs.repro()
    assert "misuse-object-left in ibv_alloc_pd" in only_finding(result)
    assert "ibv_dealloc_pd has failed with EBUSY" in result.stderr
    assert programs.repro(LATE_START).returncode == 0


def test_nor_does_undefined_behaviour_that_always_happens(programs, built_cases):
    programs.make_client(built_cases, "always-overflows behaviour")
    assert "overflow in always_overflows" in only_finding(programs.repro())
    assert programs.repro(LATE_START).returncode == 0
    assert "overflow in make_mistake" in only_finding(programs.repro(NO_PD))


def test_programs_that_fail_by_themselves_stop_the_campaign_with_their_output(programs):
    result = programs.run("fuzz", "--server", "rping -s", "--client", "rping -c -a server -Z")
    assert result.returncode == 2 and "the client ends with status" in result.stderr
    assert result.stderr.count("ping count times") == 1
    assert "the server's host is `server`" in result.stderr


def test_a_run_that_is_too_long_names_the_flag_that_allows_it(programs):
    programs.make("rping -s -C 3", "rping -c -a server -C 3", flags=["--max-calls", "50"])
    result = programs.repro()
    assert result.returncode == 2 and "raise --max-calls" in result.stdout
