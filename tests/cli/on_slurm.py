"""--slurm on a real Slurm. ci/slurm-test starts one and names this file; ci/test leaves it out."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from test_corpus_coverage import covered_lines, grow
from test_fuzz import ONLY_OVERFLOW, OVERFLOW, corpus

from rocefuzz.support.files import digest

MINIMIZE = ("corpus", "minimize", "toy", "big", "--jobs", 2)


def slurm(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def queue(fields="%T"):
    return slurm("squeue", "--noheader", "--array", f"--format={fields}").splitlines()


def job_id(command):
    return re.search(r"Slurm job (\d+)", command.stdout.readline())[1]


def task_logs(toy):
    return [path.read_text() for path in sorted(toy.folder.glob("rocefuzz-out/logs/*"))]


def task_buckets(toy):
    return list(toy.folder.glob("rocefuzz-out/work/slurm/tasks/*/buckets/*/bucket.json"))


def kill_task(toy, index):
    """As when its node dies. `scancel --signal=KILL` would send SIGTERM first."""
    own = f"/work/slurm/tasks/{index}/".encode()
    for pid in toy.fuzzers():
        with contextlib.suppress(OSError):  # Fuzzers come and go.
            parent = int(re.search(r"PPid:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
            is_task = b"rocefuzz.slurm.task" in Path(f"/proc/{parent}/cmdline").read_bytes()
            if is_task and own in Path(f"/proc/{pid}/cmdline").read_bytes():
                os.kill(parent, signal.SIGKILL)
                return True
    return False


@pytest.fixture(autouse=True)
def empty_queue(toy):
    yield
    slurm("scancel", "--partition=test")
    toy.wait_until(lambda: not queue())


def test_tasks_have_their_own_seeds_and_their_buckets_become_one(toy):
    toy.write("seeds/crash", toy.encoded(9, toy.OVERFLOW))
    flags = ("--slurm", "--jobs=2", "--seed=7", "--corpus=seeds")
    result = toy("fuzz", *flags, "--", "-runs=100", fixed=ONLY_OVERFLOW)
    assert result.returncode == 1 and "an array of 2 tasks" in result.stdout
    assert [re.search(r"seed (\d+)", log)[1] for log in task_logs(toy)] == ["7", "8"]
    assert all("new bucket" in log for log in task_logs(toy))
    (record,) = toy.records().values()
    assert record["title"] == OVERFLOW and record["state"] == "new" and record["hits"] >= 2
    assert record["origins"]["toy"]["path"] == str(toy.binary) and record["minimized_fully"]
    assert toy("repro", f"rocefuzz-out/buckets/{record['id']}/minimized").returncode == 1
    assert corpus(toy) and not (toy.folder / "rocefuzz-out/work/slurm").exists()


def test_whole_programs_are_fuzzed_by_the_tasks_and_their_finding_replays(toy):
    commands = ("--server=rping -s -C 3", "--client=rping -c -a server -C 3")
    result = toy("fuzz", *commands, "--slurm", "--jobs=2", "--seed=1", "--", "-runs=150")
    assert result.returncode == 1 and "an array of 2 tasks" in result.stdout, result.stderr
    line, bucket = re.search(r"rocefuzz (repro .*?)  # (\S+)", result.stdout).groups()
    replay = toy(*line.split())
    assert replay.returncode == 1 and bucket in replay.stdout


def test_a_job_outlives_its_command_and_its_binary_and_is_picked_up_again(toy):
    own = shutil.copy(toy.binary, toy.folder / "fuzz_own")
    held = ("--sbatch-arg", "--hold", "--sbatch-arg=-J mine")
    command = ("fuzz", own, "--slurm", "--jobs=2", "--time=3", "--out=a b%j", *held)
    first = toy.start(*command, fixed="all")
    job = job_id(first)
    first.kill()
    first.communicate()
    assert queue("%j %T") == ["mine PENDING"] * 2
    other = toy("fuzz", "toy", "--slurm", "--out=a b%j")
    assert other.returncode == 2 and f"job {job} is still at work" in other.stderr
    os.rename(own, toy.folder / "away")
    slurm("scontrol", "release", job)
    toy.wait_until(lambda: not queue())
    os.rename(toy.folder / "away", own)
    again = toy(*command, fixed="all")
    assert again.returncode == 0 and f"Reattached to Slurm job {job}" in again.stdout
    assert "Submitted" not in again.stdout and " 0 runs" not in again.stdout
    assert len(os.listdir(toy.folder / "a b%j/logs")) == 2
    assert "<svg" in (toy.folder / "a b%j/report.html").read_text()


def test_running_tasks_take_up_what_joins_the_shared_corpus_and_ctrl_c_saves_it(toy):
    # With -mutate_depth=0 no task can find the fault by itself.
    flags = ("--slurm", "--jobs=2", "--time=100", "--", "-mutate_depth=0")
    command = toy.start("fuzz", *flags, fixed="armed leak hang silent overflow")
    toy.wait_until(lambda: len(toy.fuzzers()) == 2)
    toy.wait_until(lambda: all("runs/s" in log for log in task_logs(toy)))
    assert not task_buckets(toy)
    chain = toy.encoded(*toy.CHAIN)
    toy.write(f"rocefuzz-out/corpus/toy/{digest(chain)}", chain)
    toy.wait_until(lambda: len(task_buckets(toy)) == 2)
    command.send_signal(signal.SIGINT)
    out, _ = command.communicate()
    assert command.returncode == 1 and "Found 1 bucket" in out and "chain-complete" in out
    assert not queue() and not toy.fuzzers()


def test_a_terminated_task_saves_and_a_lost_one_costs_only_its_share(toy):
    command = toy.start("fuzz", "--slurm", "--jobs=3", fixed=ONLY_OVERFLOW)
    job = job_id(command)
    toy.wait_until(lambda: len(task_buckets(toy)) == 3)
    toy.wait_until(lambda: kill_task(toy, 0))
    slurm("scancel", f"{job}_1")
    toy.wait_until(lambda: queue() == ["RUNNING"])
    assert command.poll() is None
    hits = sum(json.loads(path.read_text())["hits"] for path in task_buckets(toy))
    slurm("scancel", f"{job}_2")
    _, err = command.communicate()
    assert command.returncode == 1 and "task 0 was lost" in err
    assert "task 1" not in err and "task 2" not in err
    assert list(toy.records()) == [OVERFLOW] and toy.records()[OVERFLOW]["hits"] >= hits
    assert corpus(toy)


def test_a_campaign_that_loses_a_task_has_no_verdict(toy):
    command = toy.start("fuzz", "--slurm", "--jobs=2", "--time=8", "--json", fixed="all")
    toy.wait_until(lambda: kill_task(toy, 0))
    out, err = command.communicate()
    (shortfall,) = json.loads(out)["shortfalls"]
    assert command.returncode == 2 and "task 0 was lost" in shortfall and "task 0 was lost" in err


def test_a_task_can_sample_a_hang(toy):
    flags = ("--slurm", "--jobs=1", "--seed=1", "--", "-timeout=1", "-runs=300")
    result = toy("fuzz", *flags, fixed="armed leak silent chain overflow")
    assert result.returncode == 1 and "task 0" not in result.stderr
    (report,) = toy.folder.glob("rocefuzz-out/buckets/*/report.txt")
    assert "these calls never returned" in report.read_text()


def test_tasks_load_copies_of_the_plugins(toy):
    plugin = toy.write("mine.so", "The toy does not open it.")
    command = toy.start("fuzz", "--slurm", "--jobs=1", "--plugin", plugin, fixed="all")
    toy.wait_until(lambda: list(toy.folder.glob("rocefuzz-out/corpus/toy/*")))
    variables = Path(f"/proc/{min(toy.fuzzers())}/environ").read_text()
    copy = Path(re.search("ROCEFUZZ_PLUGINS=([^\0]*)", variables)[1])
    assert copy.is_relative_to(toy.folder / "rocefuzz-out")
    assert copy.read_text() == plugin.read_text()
    command.send_signal(signal.SIGINT)
    assert "Nothing found" in command.communicate()[0]


def test_a_job_that_cannot_run_is_an_error_with_its_cause(toy):
    refused = toy("fuzz", "--slurm", "--sbatch-arg=--partition=nonesuch")
    assert refused.returncode == 2 and "nvalid partition" in refused.stderr
    broken = toy("fuzz", "--slurm", "--jobs=1", "--", "-nonesuch=1")
    assert broken.returncode == 2 and "no flag -nonesuch" in broken.stderr


def test_a_minimization_reattaches_and_gives_what_a_local_one_does(toy):
    grow(toy, "big", 600)
    toy.write("big/crash", toy.encoded(toy.OVERFLOW))
    first = toy.start(*MINIMIZE, "-o", "far", "--slurm")
    job = job_id(first)
    first.kill()
    first.communicate()
    result = toy(*MINIMIZE, "-o", "far", "--slurm")
    assert result.returncode == 1 and "toy_overflow" in result.stdout
    assert f"Reattached to Slurm job {job}" in result.stdout
    assert result.stdout.count("Submitted") == 1 and "they run here" not in result.stderr
    toy(*MINIMIZE, "-o", "near")
    assert set(os.listdir(toy.folder / "far")) == set(os.listdir(toy.folder / "near"))


def test_a_minimization_makes_up_for_a_lost_task(toy):
    grow(toy, "big", 600)
    command = toy.start(*MINIMIZE, "-o", "far", "--slurm", "--no-shrink", "--sbatch-arg=--hold")
    job = job_id(command)
    slurm("scancel", f"{job}_1")
    slurm("scontrol", "release", f"{job}_0")
    _, err = command.communicate()
    assert command.returncode == 0 and "left 1 of 3 pieces undone" in err
    assert covered_lines(toy, "far") == covered_lines(toy, "big")
