"""The commands and the compilers, on programs as users have them."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).resolve().parents[2]
RPING = ["--server", "rping -s -C 3", "--client", "rping -c -a server -C 3"]
NO_PD = ("fail_call", 0, 0, 4)
NO_CONNECT = ("fail_call", 0, 0, 27)


def test_a_campaign_keeps_its_commands_so_that_its_printed_line_works(programs, build_dir):
    seed = programs.write("seed.txtpb", NO_CONNECT)
    result = programs.run("fuzz", *RPING, "-j1", "--seed=1", "--corpus", seed, "--", "-runs=3")
    assert result.returncode == 1 and "misuse-deadlock in rping" in result.stdout
    line = re.search(r"^ +\S*rocefuzz (repro .*)  # (.*)", result.stdout, re.MULTILINE)
    again = programs.run(*shlex.split(line[1]), "--trace", "--pcap", "a.pcap")
    assert again.returncode == 1 and line[2] in again.stdout
    assert "client INJECTED: rdma_connect fails" in again.stdout
    assert (programs.folder / "a.pcap").exists()
    assert programs.run(*shlex.split(line[1])[:2]).returncode == 1  # It needs no --target.
    listed = programs.run("triage", "rocefuzz-out", "--json")
    assert line[2] in [bucket["id"] for bucket in json.loads(listed.stdout)["buckets"]]


def test_inputs_and_corpora_are_minimized(programs, plain_cases):
    programs.make_client(plain_cases, "errs-after-a-fault crash")
    target = ["--target", "./fuzz_app"]
    long = programs.write("long.txtpb", ("order", 9, 1), NO_PD, ("pause", 0, 0, 7))
    assert programs.run("minimize", *target, long, "-o", "short").returncode == 0
    assert programs.run("show", *target, "short").stdout.count("steps") == 1
    (programs.folder / "corpus").mkdir()
    for delay in range(3):
        programs.write(f"corpus/{delay}.txtpb", ("start", 0, delay))
    programs.write("corpus/fails.txtpb", ("fail_call", 0, 0, 1))
    merged = programs.run("corpus", "minimize", "./fuzz_app", "corpus", "-o", "small", "-j1")
    assert merged.returncode == 0, merged.stderr
    assert 2 <= len(list((programs.folder / "small").iterdir())) < 4


def test_gdb_stops_in_the_process_at_fault(programs, plain_cases):
    programs.make_client(plain_cases, "errs-after-a-fault hang")
    result = programs.repro(NO_PD, flags=["--gdb"], input="print word\n")
    assert "This is the client" in result.stdout and re.search(r'\$1 = .*"hang"', result.stdout)


def test_coverage_shows_the_lines_of_the_program_and_of_what_it_loads(programs, built_cases):
    shutil.copy(built_cases.with_name("libwhole_module.so"), programs.folder)
    programs.make_client(built_cases, "loads ./libwhole_module.so")
    result = programs.run("coverage", "fuzz_app", "--json", "--corpus", programs.write("a.txtpb"))
    assert result.returncode == 0, result.stderr
    files = {name: counts["lines"] for name, counts in json.loads(result.stdout)["files"].items()}
    assert files["module.c"]["covered"] == files["module.c"]["count"]
    assert 0 < files["system.c"]["covered"] < files["system.c"]["count"]


def test_coverage_of_programs_that_were_not_rebuilt_names_the_compiler(programs, plain_cases):
    programs.make_client(plain_cases, "does-nothing")
    result = programs.run("coverage", "./fuzz_app", "--corpus", programs.write("a.txtpb"))
    assert result.returncode == 2 and "CC=rocefuzz-cc" in result.stderr


def test_no_process_outlives_a_command_that_is_killed(programs, build_dir):
    commands = [
        "--server",
        "ibv_rc_pingpong -g 0 -n 5",
        "--client",
        "ibv_rc_pingpong -g 0 -n 5 server",
    ]
    words = [build_dir / "bin" / "rocefuzz", "fuzz", "-j1", *commands]
    with subprocess.Popen(words, cwd=programs.folder, stderr=subprocess.DEVNULL) as command:
        while len(below := psutil.Process(command.pid).children(recursive=True)) < 6:
            assert command.poll() is None
            time.sleep(0.02)
        os.kill(command.pid, signal.SIGKILL)
    deadline = time.monotonic() + 60
    while any(map(is_alive, below)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    "client, cause",
    [
        ("rping -c > log", "no shell runs this command"),
        ("rping 'open", "no closing quotation"),
        ("A=1", "names no program"),
        ("mine.sh", "write ./mine.sh"),
        ("./mine.sh", "would start another program"),
        ("env rping", "would start another program"),
        ("./missing", "no such file"),
        ("/sbin/ldconfig", "linked statically"),
    ],
)
def test_a_command_that_cannot_work_is_refused_with_its_cause(programs, client, cause):
    (programs.folder / "mine.sh").write_text("#!/bin/sh\n")
    (programs.folder / "mine.sh").chmod(0o755)
    result = programs.run("fuzz", "--server", "rping -s", "--client", client)
    assert result.returncode == 2 and cause in result.stderr
    assert not (programs.folder / "rocefuzz-out").exists()


def test_a_target_never_replaces_its_own_program(programs):
    shutil.copy(shutil.which("rping"), programs.folder / "app")
    result = programs.run(
        "make-target", "-o", "app", "--server", "./app -s", "--client", "./app -c"
    )
    assert result.returncode == 2 and "is also an input" in result.stderr


def test_the_example_is_built_by_its_makefile_and_serves_three_clients(programs, build_dir):
    shutil.copytree(ROOT / "examples" / "kv", programs.folder, dirs_exist_ok=True)
    make = ["make", "-s", f"CC={build_dir}/bin/rocefuzz-cc", "CFLAGS=-O0"]
    subprocess.run(make, cwd=programs.folder, check=True)
    clients = [
        word for key in "123" for word in ("--client", f"./kv_client server 1 {key}=a {key} 0")
    ]
    result = programs.run(
        "fuzz", "--server", "./kv_server 1", *clients, "-j1", "--seed=1", "--", "-runs=40"
    )
    assert result.returncode == 0 and "Nothing found" in result.stdout, result.stderr
    for patch in (ROOT / "fuzzers" / "canaries" / "programs").iterdir():
        subprocess.run(["git", "apply", "--check", "-p3", patch], cwd=programs.folder, check=True)


def test_what_the_compiler_builds_runs_as_a_normal_program(programs, build_dir):
    (programs.folder / "a.cc").write_text("int main() { try { throw new int; } catch (...) {} }")
    subprocess.run([build_dir / "bin" / "rocefuzz-c++", "a.cc"], cwd=programs.folder, check=True)
    done = subprocess.run(["./a.out"], cwd=programs.folder, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert sorted(path.name for path in programs.folder.iterdir()) == ["a.cc", "a.out"]


def test_no_record_of_coverage_has_an_address_that_a_function_may_have(built_cases):
    symbols = subprocess.check_output(["nm", built_cases], text=True)
    records, code = (
        [int(address, 16) for address in re.findall(rf"^(\w+) {what}", symbols, re.M)]
        for what in (". __covrec_", "[Tt] ")
    )
    assert min(records) > max(code)


@pytest.mark.skipif(not shutil.which("rustc"), reason="rustc is not installed")
def test_a_rust_program_gives_coverage_with_the_flags_that_the_compiler_prints(programs, build_dir):
    (programs.folder / "app.rs").write_text(
        "fn main() { std::thread::spawn(|| 1).join().unwrap(); }"
    )
    flags = subprocess.check_output([build_dir / "bin" / "rocefuzz-cc", "--rustflags"], text=True)

    def edges(*words):
        subprocess.run(["rustc", *words, "app.rs"], cwd=programs.folder, check=True)
        commands = ["--server", "./app", "--client", "./app", "--out", f"out{len(words)}"]
        result = programs.run(
            "fuzz", *commands, "--without=deaths", "-j1", "--json", "--", "-runs=5"
        )
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["targets"][0]["edges"]

    assert edges(*flags.split()) > edges() + 50


def test_a_target_keeps_its_profile_and_connects_by_lid(programs):
    commands = "ibv_rc_pingpong -n 2", "ibv_rc_pingpong -n 2 server"
    programs.make(*commands, flags=["--profile", "ib"])
    assert programs.repro().returncode == 0
    assert "Failed to modify QP to RTR" in programs.repro(flags=["--profile", "mlx5"]).stderr
