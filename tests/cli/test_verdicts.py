"""What is found or still stands fails a run, a run that tested nothing is no pass, and no pause
makes a finding."""

import json
import os
import signal
import subprocess
import sys

import pytest
from test_fuzz import OVERFLOW, fuzz

from rocefuzz.campaign.stats import Stats
from rocefuzz.running.processes import Child, Deadline


def fuzz_foreign(toy, *args, flags=("-runs=200",), setting="", **env):
    words = ["fuzz", toy.foreign, "-j1", "--seed=1", *args, "--", *flags]
    return toy(*words, env={"FOREIGN": setting, **env})


def kinds(toy):
    return sorted(record["report"]["kind"] for record in toy.records().values())


def store_crash(toy, content, *flags):
    toy(
        "triage", toy.write("crash", content), "--target", toy.foreign, "--out=rocefuzz-out", *flags
    )


def mute_all(toy):
    toy.write("rocefuzz-out/mutes.txt", "\n".join(one["id"] for one in toy.records().values()))


# What is found, or still stands


@pytest.mark.parametrize("command", ["fuzz", "buckets"])
def test_a_stored_input_that_now_fails_in_another_way_is_a_finding(toy, command):
    store_crash(toy, "overflow or leak!")
    mute_all(toy)
    if command == "fuzz":
        assert fuzz_foreign(toy, flags=["-runs=5"], FOREIGN_LEAKS="1").returncode == 1
    else:
        assert "leak" in toy("buckets", env={"FOREIGN_LEAKS": "1"}).stdout
    assert kinds(toy) == ["heap-buffer-overflow", "memory-leak"]
    assert "fixed" not in {record["state"] for record in toy.records().values()}


def test_replaying_a_hang_takes_none_of_the_time_for_the_search(toy):
    store_crash(toy, "hang for ever!", "--timeout=1")
    result = fuzz_foreign(toy, "--time=1", "--json", flags=["-timeout=1"])
    assert result.returncode == 1 and json.loads(result.stdout)["targets"][0]["runs"] > 0


def test_a_bucket_whose_record_is_damaged_still_fails_the_run(toy):
    store_crash(toy, "overflow!")
    (record,) = toy.folder.glob("rocefuzz-out/buckets/*/bucket.json")
    record.write_text("{")
    assert fuzz_foreign(toy, flags=["-runs=5"]).returncode == 1 and toy.records()


def test_a_bucket_is_replayed_on_a_build_with_another_sanitizer_too(toy):
    toy("triage", toy.program("a.txtpb", *toy.CHAIN), "--out", "rocefuzz-out")
    assert fuzz(toy, runs=1, env={"TOY_SANITIZER": "memory"}).returncode == 1


def test_a_bucket_whose_input_is_now_cut_short_is_not_fixed(toy):
    toy("triage", toy.program("a.txtpb", toy.OVERFLOW, *[9] * 50), "--out", "rocefuzz-out")
    result = fuzz(toy, runs=20, fixed="all")
    assert result.returncode == 2 and "may still stand" in result.stderr
    assert toy.records()[OVERFLOW]["state"] == "known"


def test_a_leak_that_shows_only_at_the_exit_is_found_when_the_time_is_up(toy):
    # The second flag has libFuzzer do at once what it does after a thousand false alarms.
    flags = ["-runs=-1", "-detect_leaks=0"]
    result = fuzz_foreign(toy, "--time=1", flags=flags, setting="late-leak")
    assert result.returncode == 1 and kinds(toy) == ["memory-leak"]


def test_the_input_behind_a_leak_at_the_exit_is_found(toy):
    toy.write("rocefuzz-out/corpus/toy/leaks", toy.encoded(toy.LEAK))
    toy.write("rocefuzz-out/campaign.json", '{"version": 1}')
    result = toy("fuzz", "-j1", "--", "-runs=0", "-detect_leaks=0")
    assert result.returncode == 1 and "rocefuzz repro" in result.stdout
    assert toy("repro", "rocefuzz-out/buckets").returncode == 1


def test_a_leak_that_takes_two_inputs_is_not_lost(toy):
    for name, words in enumerate(["a", "hold a block!", "b", "forget the block!", "c"]):
        toy.write(f"all/{name}", words)
    result = toy("repro", "all", "--target", toy.foreign)
    assert result.returncode == 1 and "all/3: memory-leak" in result.stdout


@pytest.mark.parametrize("setting, kind", [("hang", "timeout"), ("exit", "death without a report")])
def test_a_run_that_never_returns_is_a_finding_though_the_time_is_up(toy, setting, kind):
    result = fuzz_foreign(toy, "--time=0.5", flags=["-timeout=1"], setting=setting)
    assert result.returncode == 1 and kinds(toy) == [kind]


def test_an_input_that_ends_its_process_with_status_0_is_a_finding(toy):
    assert toy("repro", toy.write("a", "exit quietly!"), "--target", toy.foreign).returncode == 1


def test_a_targets_output_does_not_move_the_blame(toy):
    for name, words in enumerate(["chatter on!", "leave a line open!", "overflow!", "a"]):
        toy.write(f"all/{name}", words)
    lines = toy("repro", "all", "--target", toy.foreign).stdout.splitlines()
    assert ["nothing found" in line for line in lines] == [True, True, False, True]
    assert fuzz_foreign(toy, setting="open-lines").returncode == 0


def test_a_seed_is_run_whole_however_long_it_is(toy):
    toy.write("seeds/long", bytes(1 << 20) + b"!")
    assert fuzz_foreign(toy, "--corpus=seeds", "--time=0.2").returncode == 1


# Runs that test nothing


def test_the_summary_the_page_and_the_json_count_how_the_runs_ended(rocefuzz, tmp_path):
    corpus = tmp_path / "out" / "corpus" / "post_send"
    corpus.mkdir(parents=True)
    (tmp_path / "out" / "campaign.json").write_text('{"version": 1}')
    endless = "steps { post_send { requests { length { mtus: 16 } } } repeat: 64 }\n" * 30
    for name, text in (("short", "steps { post_send {} }"), ("endless", endless)):
        rocefuzz("encode", "-", "-o", corpus / name, input=text)
    for number in range(3):
        (corpus / f"junk{number}").write_bytes(b"\xff" * (number + 1))
    words = ["fuzz", "post_send", "--empty-corpus", "-j1", "--out", tmp_path / "out"]
    flags = ["--", "-runs=0", "-detect_leaks=0"]
    counts = {"runs": 6, "normal": 2, "failed": 0, "refused": 3, "cut_short": 1}
    (row,) = json.loads(rocefuzz(*words, "--json", *flags).stdout)["targets"]
    assert counts.items() <= row.items()
    heads, cells = rocefuzz(*words, *flags).stdout.splitlines()[:2]
    assert "normal  failed  refused  cut short" in heads
    assert cells.split()[1:6] == list(map(str, counts.values()))
    (total,) = json.loads(rocefuzz("buckets", "--json", "--out", tmp_path / "out").stdout)[
        "targets"
    ]
    assert {name: 2 * count for name, count in counts.items()}.items() <= total.items()
    assert "Cut short" in (tmp_path / "out" / "report.html").read_text()


def test_a_campaign_whose_runs_are_refused_is_no_pass(rocefuzz, tmp_path):
    result = rocefuzz("fuzz", "cm", "--empty-corpus", "-j1", "--", "-runs=0", cwd=tmp_path)
    assert result.returncode == 2 and "No verdict" in result.stdout
    assert "were refused" in result.stderr
    assert "tested too little" in (tmp_path / "rocefuzz-out" / "report.html").read_text()


def test_a_target_that_gets_no_turn_is_no_pass(toy):
    for name in ("fuzz_one", "fuzz_two"):
        (toy.folder / name).symlink_to(toy.binary)
    result = toy("fuzz", "./fuzz_one", "./fuzz_two", "-j1", "--time=0.001", fixed="all")
    assert result.returncode == 2 and "fuzz_two made no runs" in result.stderr


def test_a_muted_bug_that_ends_every_run_is_no_pass(toy):
    assert fuzz_foreign(toy, setting="crash").returncode == 1
    mute_all(toy)
    result = fuzz_foreign(toy, setting="crash")
    assert result.returncode == 2 and "next to nothing" in result.stderr


@pytest.mark.parametrize(
    "stats, cause",
    [
        (Stats(runs=1, processes=1, loads=1), "no runs"),
        (Stats(runs=101, processes=1, loads=1, refused=50, cut_short=45), "next to nothing"),
        (Stats(runs=101, processes=1), "did not get through its corpus"),
        (Stats(runs=101, processes=1, loads=1, interrupted_runs=1), "may be a hang"),
    ],
)
def test_what_falls_short_of_a_verdict(stats, cause):
    assert cause in stats.shortfall()
    assert not Stats(runs=101, processes=1, loads=1, side_failures=95).shortfall()


def test_an_empty_file_is_no_pass(toy):
    result = toy("repro", toy.write("crash", ""))
    assert result.returncode == 2 and "nothing runs" in result.stdout


# Pauses


def test_a_pause_in_a_replay_is_no_timeout(toy):
    result = toy("repro", toy.write("a", "pause once!"), "--target", toy.foreign, "--timeout=1")
    assert result.returncode == 0 and (toy.folder / "paused").exists()


def test_a_pause_in_a_campaign_is_no_timeout(toy):
    result = fuzz_foreign(toy, flags=["-runs=100", "-timeout=1"], setting="pause")
    assert result.returncode == 0 and not toy.records()
    assert "a pause or a busy machine" in result.stderr


def test_a_pause_makes_no_input_slow(toy):
    toy.write("big/a", "pause once!")
    toy.write("big/b", "b")
    result = toy("corpus", "minimize", toy.foreign, "big", "-o", "small", "--no-shrink")
    assert result.returncode == 0 and (toy.folder / "paused").exists()
    assert not (toy.folder / "small.set-aside").exists()


def test_a_process_that_is_stopped_is_not_taken_for_a_silent_one():
    script = "import os, signal; os.kill(os.getpid(), signal.SIGSTOP); print('awake')"
    with Child([sys.executable, "-S", "-c", script], os.environ) as child:
        waker = f"until grep -q stopped /proc/{child.pid}/status; do sleep 0.1; done; sleep 1.5"
        with subprocess.Popen(["sh", "-c", f"{waker}; kill -{signal.SIGCONT:d} {child.pid}"]):
            assert child.read_all(Deadline(), patience=1) == ("awake\n", 0)
