"""Buckets and mutes with ids of version 1 move to today's, and a mute never hides a second bug.

Release 0.1.0 wrote neighbours/ from neighbours.c and one log. It has the faults of the inputs A and
B in one bucket, and the loop of the input P in two. All are muted.
"""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SEGV, LOGGED, HANGS = "1-225e9753f0ac", "1-676b1535ec32", ["1-2bebf6c1ba55", "1-5aa445fc3d2a"]


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    """The target as it was, and with its lines moved and no optimization."""
    built = []
    for flags in (["-O1"], ["-O0", "-DEDITED"]):
        built.append(tmp_path_factory.mktemp("build") / "fuzz_neighbours")
        command = ["clang", "-g", "-fsanitize=address,fuzzer", *flags, HERE / "neighbours.c"]
        subprocess.run([*command, "-o", built[-1]], check=True)
    return built


@pytest.fixture
def campaign(tmp_path):
    return shutil.copytree(HERE / "neighbours", tmp_path / "campaign")


@pytest.fixture
def crash(tmp_path):
    def write(letter):
        (tmp_path / letter).write_text(f"{letter}!!1")
        return tmp_path / letter

    return write


def only_the_segv(campaign):
    for bucket in (LOGGED, *HANGS):
        shutil.rmtree(campaign / "buckets" / bucket)


def buckets_of(result):
    return {bucket["title"]: bucket for bucket in json.loads(result.stdout)["buckets"]}


def muted(buckets):
    return {title: bucket["muted"] for title, bucket in buckets.items()}


def test_a_campaign_moves_with_its_counts_and_mutes(rocefuzz, targets, campaign):
    words = "buckets", "--out", campaign, "--target", targets[0], "--timeout", 1, "--json"
    found = buckets_of(rocefuzz(*words))
    assert muted(found) == {
        "heap-buffer-overflow write in copy_field": True,
        "segv in parse at neighbours.c:18": True,
        "segv in parse at neighbours.c:20": False,
        "timeout in pump": True,
    }
    assert found["timeout in pump"]["count"] == 3
    assert {path.name for path in campaign.glob("buckets/*")} == {b["id"] for b in found.values()}
    mutes = (campaign / "mutes.txt").read_text()
    assert (
        f"{found['segv in parse at neighbours.c:18']['id']}  # segv in parse (was {SEGV})" in mutes
    )
    assert not [line for line in mutes.splitlines() if line.startswith("1-")]


def test_a_mute_follows_its_bug_through_an_edit_and_an_outside_file(rocefuzz, targets, campaign):
    only_the_segv(campaign)
    next(path for path in campaign.glob("buckets/*/inputs/*") if b"B" in path.read_bytes()).unlink()
    mutes = shutil.move(campaign / "mutes.txt", campaign.parent / "accepted.txt")
    words = "--out", campaign, "--mutes", mutes, "--target", targets[1], "--json"
    (bucket,) = buckets_of(rocefuzz("buckets", *words)).values()
    assert bucket["muted"] and bucket["id"].startswith("2-") and bucket["id"] in mutes.read_text()


def test_the_second_bug_of_a_muted_bucket_fails_the_run(rocefuzz, targets, campaign):
    only_the_segv(campaign)
    result = rocefuzz("fuzz", targets[0], "--out", campaign, "-j1", "--json", "--", "-runs=10")
    assert result.returncode == 1, result.stderr
    assert sorted(muted(buckets_of(result)).values()) == [False, True]


def test_a_mute_without_its_campaign_counts_for_one_bug_only(rocefuzz, targets, crash, tmp_path):
    mutes = tmp_path / "mutes.txt"
    mutes.write_text(f"{SEGV}\n")

    def triage(*more):
        result = rocefuzz("triage", "--target", targets[0], "--mutes", mutes, "--json", *more)
        return list(muted(buckets_of(result)).values()), result.stderr

    both, message = triage(crash("A"), crash("B"), "--out", tmp_path / "both")
    assert both == [False, False] and f"{SEGV} is now 2 buckets" in message
    assert triage(crash("A"), "--out", tmp_path / "one")[0] == [True]
    assert triage(crash("B"))[0] == [False]


def test_an_id_survives_an_edit_and_other_flags(rocefuzz, targets, crash):
    inputs = crash("A"), crash("B"), crash("R")
    before, after = (
        [rocefuzz("repro", "--target", target, "--timeout", 1, one).stdout for one in inputs]
        for target in targets
    )
    ids = [[text.split("bucket ")[-1].split()[0] for text in texts] for texts in (before, after)]
    assert ids[0] == ids[1] and len(set(ids[0])) == 3 and "timeout in retry" in before[2]


def test_a_mute_covers_the_log_of_its_own_line_alone(rocefuzz, targets, crash, tmp_path):
    def is_muted(letter):
        log = subprocess.run([targets[0], crash(letter)], capture_output=True).stderr
        words = "triage", "-", "--mutes", out / "mutes.txt", "--json"
        return muted(buckets_of(rocefuzz(*words, input=log, text=False)))["segv in parse"]

    out = tmp_path / "out"
    rocefuzz("triage", crash("A"), "--target", targets[0], "--out", out)
    rocefuzz("buckets", "--out", out, "--mute", "2-")
    assert is_muted("A") and not is_muted("B")
