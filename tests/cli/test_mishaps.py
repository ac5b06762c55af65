"""kill -9 and a full disk lose no input and no finding, and the same command resumes."""

import contextlib
import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from rocefuzz.running import sanitizers
from test_corpus_coverage import grow
from test_fuzz import ONLY_OVERFLOW, OVERFLOW, fuzz

from rocefuzz.findings.store import MAX_INPUTS_A_TARGET
from rocefuzz.support.files import digest

KILLS = 5
MINIMIZE = ("corpus", "minimize", "toy", "big", "-j1")


def contents(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}


def whole(folder, pattern):
    found = contents(folder, pattern)
    return {data for name, data in found.items() if name.endswith(digest(data))}


def kill_after(toy, process, seconds):
    time.sleep(seconds)
    process.kill()
    process.communicate()
    toy.wait_until(lambda: not toy.fuzzers())


def fuzzers_of(campaign):
    """Without the helper that a fuzzer starts to look for leaks."""
    words = ["pgrep", "--parent", str(campaign.pid), "--exact", "fuzz_toy"]
    return list(map(int, subprocess.run(words, capture_output=True).stdout.split()))


def test_a_campaign_that_is_killed_again_and_again_loses_nothing(toy):
    choose, out = random.Random(1), toy.folder / "rocefuzz-out"
    inputs, crashes, buckets = set(), set(), set()
    for seed in range(KILLS):
        campaign = toy.start("fuzz", "-j1", f"--seed={seed}", fixed="leak hang silent")
        assert campaign.stderr.readline().startswith("Fuzzing")
        toy.wait_until(lambda: seed < KILLS - 1 or toy.records())
        kill_after(toy, campaign, choose.uniform(0, 1))
        assert buckets <= toy.records().keys()
        buckets |= toy.records().keys()
        inputs |= whole(out, "corpus/toy/*") | whole(out, "work/targets/*/*/found/*")
        crashes |= whole(out, "buckets/*/inputs/*") | whole(out, "work/targets/*/*/crashes/*")
    assert fuzz(toy, runs=1, fixed="leak hang silent").returncode == 1
    assert buckets <= toy.records().keys() and not list(out.glob("work/targets/*/process-*"))
    kept = whole(out, "buckets/*/inputs/*")
    assert crashes and (crashes <= kept or len(kept) >= MAX_INPUTS_A_TARGET)
    assert all(contents(out, "corpus/toy/*").values())
    # A process hands over only inputs with new features, so it is the features that must last.
    for data in inputs:
        toy.write(f"all/{digest(data)}", data)
    assert edges(toy, out / "corpus/toy") == edges(toy, out / "corpus/toy", toy.folder / "all")


def edges(toy, *folders):
    words = ["setarch", "-R", toy.binary, "-runs=0", *folders]
    env = {**os.environ, "TOY_FIXED": "leak hang silent", "LLVM_PROFILE_FILE": os.devnull}
    log = subprocess.run(words, env=env, cwd=toy.folder, capture_output=True, text=True).stderr
    return int(log.split("INITED cov: ")[1].split()[0])


def test_a_minimization_that_is_killed_again_and_again_gives_the_same_result(toy):
    grow(toy, "big", 600)
    toy.write("big/crash", toy.encoded(toy.OVERFLOW))
    before, began = contents(toy.folder / "big"), time.monotonic()
    toy(*MINIMIZE, "-o", "expected")
    span, expected = time.monotonic() - began, contents(toy.folder / "expected")
    choose, small, work = random.Random(2), toy.folder / "small", toy.folder / ".small.work"
    for _ in range(KILLS):
        merge = toy.start(*MINIMIZE, "-o", "small", env={"TMPDIR": str(toy.folder)})
        kill_after(toy, merge, span * choose.uniform(0.2, 0.6))
        assert not small.exists() or contents(small) == expected
        if small.exists() and not (work / "published").exists():
            small.rename(toy.folder / f"finished-{choose.random()}")
    result = toy(*MINIMIZE, "-o", "small")
    assert result.returncode == 1 and "toy_overflow" in result.stdout
    assert contents(small) == expected and contents(toy.folder / "big") == before
    assert not work.exists()


def test_a_minimization_that_is_killed_at_its_very_end_still_tells_of_its_crashers(toy):
    grow(toy, "big", 5)
    toy.write("big/hang", toy.encoded(toy.HANG))
    merge = toy.start(*MINIMIZE, "-o", "small", "--timeout=1", env={"TMPDIR": str(toy.folder)})
    toy.wait_until((toy.folder / "small").exists)
    kill_after(toy, merge, 0)
    result = toy(*MINIMIZE, "-o", "small", "--timeout=1", fixed="hang")
    assert result.returncode == 1 and "big/hang" in result.stdout


def test_only_a_report_before_an_interruption_is_a_finding():
    interruption = "==1== libFuzzer: run interrupted; exiting\n"
    report = "==1== ERROR: libFuzzer: timeout after 11 seconds\n"
    assert sanitizers.was_interrupted(interruption + report, 70)
    assert not sanitizers.was_interrupted(report + interruption, 70)


def test_a_fuzzer_that_is_terminated_from_outside_is_no_finding(toy):
    campaign = toy.start("fuzz", "-j1", fixed="all")
    toy.wait_until(lambda: list(toy.folder.glob("rocefuzz-out/corpus/toy/*")))
    (first,) = fuzzers_of(campaign)
    os.kill(first, signal.SIGTERM)
    toy.wait_until(lambda: set(fuzzers_of(campaign)) - {first})
    campaign.send_signal(signal.SIGINT)
    campaign.communicate()
    assert campaign.returncode == 0 and not toy.records()


def wrap_launcher(toy, prefix):
    toy.launcher = toy.write("launcher", f'#!/bin/sh\n{prefix} "{toy.launcher}" "$@"\n')
    toy.launcher.chmod(0o755)


@pytest.fixture
def small_disk(toy):
    """Moves the toy to a tmpfs of 8 MiB, in a mount namespace that ends with the test."""
    mount = 'mount -t tmpfs -o size=8m none "$0" && cd "$0" && echo mounted && exec cat'
    disk = toy.folder / "disk"
    disk.mkdir()
    words = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, disk]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user may not make a mount namespace")
        enter = f"nsenter --target {holder.pid} --user --mount --preserve-credentials --wd"
        wrap_launcher(toy, f'TMPDIR="{disk}" exec {enter}')
        toy.folder = Path(f"/proc/{holder.pid}/cwd")
        yield toy.folder


def fill(disk, spare=0):
    with contextlib.suppress(OSError), open(disk / "filler", "wb", buffering=0) as filler:
        while filler.write(bytes(1 << 20)):
            continue
    os.truncate(disk / "filler", (disk / "filler").stat().st_size - spare)


def test_a_crash_on_a_disk_that_has_just_filled_is_kept(toy, small_disk):
    out, crash = small_disk / "rocefuzz-out", toy.encoded(9, toy.OVERFLOW)
    campaign = toy.start("fuzz", "-j1", "--", "-mutate_depth=0", fixed=ONLY_OVERFLOW)
    assert any("runs/s" in line for line in campaign.stderr)
    (fuzzer,) = fuzzers_of(campaign)
    # With the supervisor paused, the target meets the full disk first.
    campaign.send_signal(signal.SIGSTOP)
    (small_disk / "new").write_bytes(crash)
    fill(small_disk)
    (small_disk / "new").rename(out / "corpus/toy" / digest(crash))

    def has_crashed():
        for path in (out / "corpus/toy" / digest(crash), out / "corpus/toy"):
            os.utime(path)  # libFuzzer rereads by whole seconds.
        return "zombie" in Path(f"/proc/{fuzzer}/status").read_text()

    toy.wait_until(has_crashed)
    campaign.send_signal(signal.SIGCONT)
    summary, err = campaign.communicate()
    assert campaign.returncode == 2 and "is full" in err and "toy_overflow" in summary
    assert crash in whole(out, "buckets/*/inputs/*")
    assert "is full" in fuzz(toy, fixed=ONLY_OVERFLOW).stderr
    (small_disk / "filler").unlink()
    assert fuzz(toy, runs=1, fixed=ONLY_OVERFLOW).returncode == 1
    assert list(toy.records()) == [OVERFLOW]


def test_a_minimization_on_a_full_disk_says_so_and_blames_no_input(toy, small_disk):
    grow(toy, "big", 100)
    toy(*MINIMIZE, "-o", "expected")
    page = resource.getpagesize()
    # No room at all; then room for the inputs' copies, but none or too little for their features.
    for pages in (0, 101, 102):
        fill(small_disk, pages * page)
        result = toy(*MINIMIZE, "-o", "small")
        assert result.returncode == 2 and "full" in result.stderr, pages
        assert not (small_disk / "small").exists()
    (small_disk / "filler").unlink()
    assert toy(*MINIMIZE, "-o", "small").returncode == 0
    assert contents(small_disk / "small") == contents(small_disk / "expected")


def test_a_limit_on_file_sizes_is_an_error_and_no_finding(toy):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    # Under the limit, Python would leave cached bytecode that is cut short.
    wrap_launcher(toy, f'exec "{sys.executable}" -I -B')
    grow(toy, "big", 50)
    for command in (("fuzz", "-j1", "--", "-runs=100"), (*MINIMIZE, "-o", "small")):
        result = toy(*command, fixed="all", preexec_fn=limit)
        assert result.returncode == 2 and (
            "too large" in result.stderr or "ulimit" in result.stderr
        )
        assert toy(*command, fixed="all").returncode == 0
