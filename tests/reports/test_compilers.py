"""Each fault of faults.c is one bucket, whatever built it and however it is reached."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from rocefuzz.reports import Member, group, read_reports

SOURCE = Path(__file__).with_name("faults.c")
BUILDS = [(compiler, level) for compiler in ("gcc", "clang") for level in ("-O0", "-O2")]
FAULTS = {
    "heap_read": "heap-buffer-overflow read in heap_read",
    "heap_write": "heap-buffer-overflow write in heap_write",
    "stack_read": "stack-buffer-overflow read in stack_read",
    "global_write": "global-buffer-overflow write in global_write",
    "use_after_free": "heap-use-after-free read in use_after_free",
    "double_free": "double-free in double_free",
    "copy_header": "heap-buffer-overflow write in copy_field",
    "copy_payload": "heap-buffer-overflow write in copy_field",
    "assert_head": "assertion head < SMALL in check_queue",
    "assert_tail": "assertion tail < SMALL in check_queue",
    "null_write": "segv in null_write",
    "overflow": "signed-integer-overflow in overflow",
    "shift": "invalid-shift in shift",
    "divide": "arithmetic-exception in divide",
    "bad_index": "global-buffer-overflow read in bad_index",
    "leak_request": "memory-leak in leak_request",
    "leak_reply": "memory-leak in leak_reply",
    "recursion": "stack-overflow in descend",
}
ENVIRONMENT = {
    **os.environ,
    "ASAN_OPTIONS": "handle_abort=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    # A stale copy of the pointer must not hide the leak.
    "LSAN_OPTIONS": "use_stacks=0:use_registers=0",
    "DEBUGINFOD_URLS": "",
}


def build(folder, compiler, *flags):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    program = folder / f"faults-{compiler}{flags[0]}"
    subprocess.run([compiler, "-g", "-w", "-pthread", *flags, SOURCE, "-o", program], check=True)
    return program


def reports_of(*command):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return read_reports(subprocess.run(command, env=ENVIRONMENT, timeout=120, **streams).stdout)


def test_gcc_and_clang_at_two_levels_give_one_bucket_for_each_fault(tmp_path):
    members = []
    for number, (compiler, level) in enumerate(BUILDS):
        program = build(tmp_path, compiler, level, "-fsanitize=address,undefined")
        route = ["detour"] if number in (0, 3) else []
        for fault in FAULTS:
            members += [Member(report, fault) for report in reports_of(program, fault, *route)]
    found = sorted(([m.path for m in bucket.members], bucket.title) for bucket in group(members))
    assert found == sorted(([fault] * len(BUILDS), title) for fault, title in FAULTS.items())


def test_libfuzzer_and_gdb_agree_on_an_assertion(tmp_path):
    if not shutil.which("gdb"):
        pytest.skip("gdb is not installed")
    (tmp_path / "input").write_text("assert_tail")
    fuzzer = build(tmp_path, "clang", "-O1", "-DFUZZER", "-fsanitize=fuzzer,address")
    gdb = ["gdb", "-nx", "-batch", "-ex", "run", "-ex", "bt", "--args"]
    reports = reports_of(fuzzer, tmp_path / "input")
    reports += reports_of(*gdb, build(tmp_path, "gcc", "-O0"), "assert_tail")
    (bucket,) = group(Member(report, "") for report in reports)
    assert (bucket.frames, bucket.count) == (("check_queue", "assert_either", "dispatch"), 2)
