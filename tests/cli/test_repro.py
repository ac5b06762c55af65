"""Replaying inputs, and telling a broken set-up from a finding."""

import resource
import shutil

import pytest


def test_a_harmless_program_passes_and_its_target_is_named(toy):
    result = toy("repro", toy.program("a.txtpb", toy.HARMLESS))
    assert result.returncode == 0
    assert "nothing found (fuzz_toy, sanitizer address, commit c0ffee)" in result.stdout


def test_a_crash_gives_its_bucket_and_a_stack_with_lines(toy):
    result = toy("repro", toy.write("crash", toy.encoded(toy.OVERFLOW)))
    assert result.returncode == 1
    assert "heap-buffer-overflow read in toy_overflow, bucket 2-" in result.stdout
    assert "in run_fault " in result.stderr and "toy.c:" in result.stderr


def test_each_input_of_a_folder_is_judged_by_itself(toy):
    for name, action in enumerate([9, toy.OVERFLOW, 9, toy.LEAK, toy.DIE_SILENTLY, 9]):
        toy.program(f"all/{name}.txtpb", action)
    result = toy("repro", "all")
    lines = result.stdout.splitlines()
    assert result.returncode == 1
    assert ["nothing found" in line for line in lines] == [True, False, True, False, False, True]
    assert "leak" in lines[3] and "signal 9" in lines[4]


def test_a_hang_is_a_finding(toy):
    result = toy("repro", toy.program("a.txtpb", toy.HANG), "--timeout", 1)
    assert result.returncode == 1 and "timeout" in result.stdout


def test_limits_are_explained(toy):
    refused = toy("repro", toy.program("a.txtpb", *[toy.HARMLESS] * 65))
    assert refused.returncode == 2 and "more than 64 steps" in refused.stderr
    cut = toy("repro", toy.program("b.txtpb", *[toy.HARMLESS] * 50))
    assert cut.returncode == 2 and "cut short: too much work" in cut.stdout


def test_trace_and_pcap_are_kept_up_to_a_crash(toy):
    result = toy("repro", toy.program("a.txtpb", 9, toy.OVERFLOW, 9), "--trace", "--pcap", "a.pcap")
    assert result.stdout.count("RC_SEND_ONLY") == 2
    assert (toy.folder / "a.pcap").read_text() == "packets"


def test_a_program_for_a_missing_target_needs_the_flag(toy):
    toy.write("a.txtpb", 'target: "elsewhere" steps {}')
    assert "--target" in toy("repro", "a.txtpb").stderr
    assert toy("repro", "a.txtpb", "--target", toy.binary).returncode == 0


def test_a_files_name_cannot_steer_the_terminal(toy):
    result = toy("repro", toy.program("\x1b[2Jname.txtpb", toy.HARMLESS))
    assert "name.txtpb" in result.stdout and "\x1b" not in result.stdout


@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
def test_gdb_stops_in_the_faulting_function(toy):
    result = toy("repro", toy.program("a.txtpb", toy.OVERFLOW), "--gdb", input="print length\n")
    assert result.returncode == 1 and "$1 = 8" in result.stdout


def small_address_space():
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


@pytest.mark.parametrize("command", [("repro", "crash"), ("triage", "crash"), ("fuzz",)])
@pytest.mark.parametrize(
    "breakage, remedy",
    [
        ({"preexec_fn": small_address_space}, "ulimit -v unlimited"),
        ({"env": {"ASAN_SYMBOLIZER_PATH": "/nonexistent"}}, "apt-get install llvm"),
    ],
    ids=["no address space", "no symbolizer"],
)
def test_a_broken_setup_gives_the_remedy_and_no_bucket(toy, command, breakage, remedy):
    toy.write("crash", toy.encoded(toy.OVERFLOW))
    result = toy(*command, **breakage)
    assert (result.returncode, result.stdout, toy.records()) == (2, "", {})
    assert remedy in result.stderr


def test_a_plugin_that_is_missing_or_refused_is_an_error(toy):
    program = toy.program("a.txtpb", toy.HARMLESS)
    assert "no such file" in toy("repro", program, "--plugin", "absent.so").stderr
    result = toy("repro", program, "--plugin", toy.write("stale.so", ""))
    assert result.returncode == 2 and "wrong version" in result.stderr


def test_the_users_sanitizer_options_cannot_hide_a_report(toy):
    env = {"ASAN_OPTIONS": "log_path=elsewhere:exitcode=0"}
    result = toy("repro", toy.program("a.txtpb", toy.OVERFLOW), env=env)
    assert result.returncode == 1 and "toy_overflow" in result.stdout
