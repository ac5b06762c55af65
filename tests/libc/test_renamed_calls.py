"""A verbs workload behaves alike, whatever names the C library's headers give its calls."""

import os
import re
import subprocess
from pathlib import Path

import pytest

SEEDS = Path(__file__).resolve().parents[2] / "corpus" / "kv" / "seeds"
NO_STEPS = b"\x08\x01"
BUILDS = ["plain", "fortified"]


@pytest.fixture(scope="module")
def run(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("renamed")
    (folder / "no-steps").write_bytes(NO_STEPS)

    def run(workload, *inputs, **variables):
        target = build_dir / "tests" / "bin" / f"fuzz_{workload}"
        return subprocess.run(
            [target, *(inputs or ["-detect_leaks=0", "no-steps"])],
            cwd=folder,
            env=dict(os.environ, ASAN_OPTIONS="symbolize=0", **variables),
            input="typed\n",
            capture_output=True,
            text=True,
        )

    return run


def test_only_the_fortified_build_calls_other_names(build_dir):
    def calls(build):
        (file,) = build_dir.glob(f"tests/libc/**/fuzz_{build}_workload.dir/renamed.c.o")
        return set(subprocess.check_output(["nm", "--undefined-only", file], text=True).split())

    # clang 14 fortifies fewer calls than later compilers do, so kin.c calls the rest by name.
    renamed = {"__fread_chk", "stat64", "fstat64", "fcntl64"}
    assert renamed <= calls("fortified") - calls("plain")


def test_the_trace_is_the_same_with_and_without_fortifying(run, rocefuzz, tmp_path):
    inputs = [tmp_path / name for name in ("put-and-get", "random-order", "server-dies")]
    for file in inputs:
        rocefuzz("encode", SEEDS / f"{file.name}.txtpb", "-o", file, check=True)
    plain, fortified = runs = [run(build, *inputs, ROCEFUZZ_TRACE="-") for build in BUILDS]
    assert [done.returncode for done in runs] == [0, 0], plain.stderr + fortified.stderr
    assert "RC_SEND_ONLY" in plain.stdout and "strtol(text, NULL, 10) gives 123" in plain.stdout
    # The two executables lie differently in memory.
    one, other = (re.sub(r"0x[0-9a-f]{12}\b", "ADDRESS", done.stdout) for done in runs)
    assert one.splitlines() == other.splitlines()


def test_each_renamed_call_succeeds(run):
    results = re.findall(r" gives (-?\d+)$", run("fortified").stdout, re.M)
    assert len(results) == 22 and min(map(int, results)) > 0


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("call", "scanf fscanf fgets fread getline getc pread".split())
def test_a_call_is_refused_by_the_name_in_the_source(run, build, call):
    done = run(build, MISTAKE=call)
    assert done.returncode != 0 and re.search(rf"the client calls {call}\b", done.stderr)


def test_a_fortified_call_still_checks_its_buffer(run):
    done = run("kin", OVERFLOW="1")
    assert done.returncode != 0 and "buffer overflow detected" in done.stderr


def test_the_less_usual_forms_of_served_calls_are_served(run):
    done = run("kin", "no-steps", "no-steps")
    assert done.returncode == 0, done.stderr
    drawn = re.findall(r"drawn: \d+", done.stdout)
    assert len(drawn) >= 2 and len(set(drawn)) == 1


@pytest.mark.parametrize("call", ["err", "error_at_line"])
def test_a_call_that_prints_and_exits_ends_only_its_side(run, call):
    done = run("kin", GIVE_UP=call, ROCEFUZZ_TRACE="-")
    assert "step 7: Cannot allocate memory" in done.stderr and "target exited" not in done.stderr
    assert "the client ends with 3" in done.stdout and "a note exit 3" in done.stdout


def test_a_library_keeps_its_own_function_named_error(run):
    assert "error(7) gives 8" in run("plain").stdout


@pytest.mark.parametrize(
    "symbol, shown",
    [
        ("__vfork", "vfork"),
        ("execlp", "execlp"),
        ("_IO_popen", "popen"),
        ("__isoc23_vscanf", "vscanf on its standard input"),
        ("getwchar_unlocked", "getwchar on its standard input"),
        ("pwritev64v2", "pwritev2"),
        ("sendmmsg", "sendmmsg"),
        ("closefrom", "closefrom"),
    ],
)
def test_another_form_of_a_refused_call_is_refused(run, symbol, shown):
    done = run("kin", REFUSED=symbol)
    assert done.returncode != 0 and f"the client calls {shown}," in done.stderr
