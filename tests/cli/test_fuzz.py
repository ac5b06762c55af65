"""Campaigns: going on after crashes, resuming, stopping, and remembering buckets."""

import os
import pty
import shlex
import signal
import subprocess

import pytest

from rocefuzz.support.files import digest

OVERFLOW = "heap-buffer-overflow read in toy_overflow"
ONLY_OVERFLOW = "armed leak hang silent chain"
ONLY_CHAIN = "armed leak hang silent overflow"


def fuzz(toy, *args, runs=300, **options):
    flags = [f"-runs={runs}", "-entropic_scale_per_exec_time=0"]  # So that the seed decides all.
    return toy("fuzz", "--jobs", 1, "--seed", 1, *args, "--", *flags, **options)


def corpus(toy):
    return set(os.listdir(toy.folder / "rocefuzz-out/corpus/toy"))


def test_a_clean_target_runs_out_its_time(toy):
    result = toy("fuzz", "--time", 1.5, "--jobs", 1, fixed="all")
    assert result.returncode == 0 and "Nothing found" in result.stdout
    assert "fuzz_toy" in result.stdout and toy.fuzzers() == []


def test_many_crashes_are_one_bucket_whose_command_reproduces_it(toy):
    result = fuzz(toy, fixed=ONLY_OVERFLOW)
    assert result.returncode == 1 and list(toy.records()) == [OVERFLOW]
    record = toy.records()[OVERFLOW]
    assert record["hits"] > 1
    small = toy.folder / "rocefuzz-out/buckets" / record["id"] / "minimized.txtpb"
    assert small.read_text() == toy.program("expected", toy.OVERFLOW).read_text()
    (line,) = [line for line in result.stdout.splitlines() if "rocefuzz repro" in line]
    command = shlex.split(line[line.index(str(toy.launcher)) :], comments=True)
    replay = subprocess.run(command, cwd=toy.folder, capture_output=True, text=True)
    assert replay.returncode == 1 and record["id"] in replay.stdout


def test_a_shallow_bug_does_not_hide_a_deep_one(toy):
    # One mutation in sixteen hits the overflow, and most of the seeds do.
    for number in range(40):
        toy.write(f"seeds/{number}", toy.encoded(30 + number, toy.OVERFLOW if number % 4 else 9))
    before = sorted(os.listdir(toy.folder / "seeds"))
    campaign = toy.start(
        "fuzz", "-j1", "--seed=1", "--corpus=seeds", fixed="armed leak hang silent"
    )
    toy.wait_until(lambda: any("chain-complete" in title for title in toy.records()))
    campaign.send_signal(signal.SIGINT)
    campaign.communicate()
    assert len(toy.records()) == 2
    assert sorted(os.listdir(toy.folder / "seeds")) == before


def test_a_target_that_always_fails_ends_with_its_bucket(toy):
    result = toy("fuzz", "--jobs", 1, env={"TOY_ALWAYS_FAILS": "1"})
    assert result.returncode == 1 and list(toy.records()) == [OVERFLOW]
    assert "even on an empty input" in result.stderr


def test_ctrl_c_prints_the_summary_and_leaves_no_process(toy):
    campaign = toy.start("fuzz", "--jobs", 1, fixed="all")
    toy.wait_until(toy.fuzzers)
    campaign.send_signal(signal.SIGINT)
    out, _ = campaign.communicate()
    assert campaign.returncode == 0 and "Nothing found" in out
    assert toy.fuzzers() == []


def test_a_killed_campaign_leaves_no_process_and_resumes(toy):
    campaign = toy.start("fuzz", "--jobs", 1, fixed=ONLY_CHAIN)
    toy.wait_until(toy.records)
    assert "in use" in toy("fuzz").stderr
    campaign.kill()
    campaign.communicate()
    toy.wait_until(lambda: not toy.fuzzers())
    assert corpus(toy)
    assert fuzz(toy, runs=1, fixed=ONLY_CHAIN).returncode == 1
    (record,) = toy.records().values()
    assert record["state"] == "known" and record["minimized_fully"]


def test_what_a_killed_process_had_found_is_taken_over(toy):
    fuzz(toy, runs=1, fixed="all")
    crash, found = toy.encoded(toy.OVERFLOW), toy.encoded(9, 9, 9, 30, 31)
    left = "rocefuzz-out/work/targets/toy/process-1"
    toy.write(f"{left}/crashes/crash-{digest(crash)}", crash)
    toy.write(f"{left}/found/{digest(found)}", found)
    toy.write(f"{left}/found/{digest(b'whole')}", b"who")
    assert fuzz(toy, runs=1, fixed=ONLY_OVERFLOW).returncode == 1
    assert digest(found) in corpus(toy) and digest(b"whole") not in corpus(toy)


def test_a_bucket_is_new_then_fixed_then_back_again(toy):
    kind = "heap-buffer-overflow"
    toy("triage", toy.program("a.txtpb", toy.OVERFLOW), "--out", "rocefuzz-out")
    assert toy.listed() == {kind: "new"}
    assert toy.listed(fixed="all", env={"TOY_SANITIZER": "memory"}) == {kind: "new"}
    assert fuzz(toy, runs=1, fixed="all").returncode == 0
    assert toy.records()[OVERFLOW]["state"] == "fixed"
    assert toy.listed() == {kind: "back again"}


def test_a_muted_bucket_is_counted_but_fails_no_run(toy):
    toy("triage", toy.program("a.txtpb", toy.OVERFLOW), "--out", "rocefuzz-out")
    bucket = toy.records()[OVERFLOW]["id"]
    mutes = toy.write("mutes.txt", "\ufeff# Ours.\r\n")
    assert toy("buckets", "--mute", bucket[:7], "--mutes", mutes).returncode == 0
    assert mutes.read_text().startswith(f"# Ours.\n{bucket}  # {OVERFLOW} at toy.c:")
    result = fuzz(toy, "--mutes", mutes, runs=100, fixed=ONLY_OVERFLOW)
    assert result.returncode == 0 and "1 muted bucket" in result.stdout
    assert toy.records()[OVERFLOW]["hits"] > 1
    toy("buckets", "--unmute", bucket, "--mutes", mutes)
    assert fuzz(toy, "--mutes", mutes, runs=1).returncode == 1


def test_a_terminal_gets_a_live_table(toy):
    screen, terminal = pty.openpty()
    campaign = toy.start("fuzz", "-j1", fixed="all", stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    seen = b""
    while b"Ctrl-C" not in seen:
        seen += os.read(screen, 4096)
    os.close(screen)
    campaign.send_signal(signal.SIGHUP)
    out, _ = campaign.communicate()
    assert b"runs/s" in seen and "Nothing found" in out


@pytest.mark.parametrize(
    "args, cause",
    [
        (["nonesuch"], "no target 'nonesuch'"),
        (["--time", "1h"], "not a number of seconds"),
        (["--corpus", "absent"], "no such folder"),
        (["--", "-fork=2"], "use --jobs"),
        (["--", "-nonesuch=1"], "no flag -nonesuch"),
    ],
)
def test_a_bad_call_names_its_cause(toy, args, cause):
    result = toy("fuzz", "--jobs", 1, *args)
    assert result.returncode == 2 and cause in result.stderr


def test_every_target_gets_a_turn_on_a_single_core(toy):
    for name in ("fuzz_one", "fuzz_two", "fuzz_three"):
        (toy.folder / name).symlink_to(toy.binary)
    result = fuzz(toy, "./fuzz_one", "./fuzz_two", "./fuzz_three", fixed="all")
    corpora = (toy.folder / "rocefuzz-out/corpus").iterdir()
    assert result.returncode == 0
    assert {path.name for path in corpora if any(path.iterdir())} == {"one", "two", "three"}
