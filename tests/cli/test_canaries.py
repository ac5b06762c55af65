"""The planted mistakes, and the way of one from the fuzzer to a replay."""

import collections
import json
import signal
import subprocess
import time

import pytest
from measure.canaries import patches, reproducers
from measure.canaries.patches import Canary


@pytest.mark.parametrize("name", patches.names())
def test_the_patch_applies(name, tmp_path):
    canary = Canary.named(name)
    canary.apply(tmp_path / "copy")
    for file in canary.files:
        assert (tmp_path / "copy" / file).read_text() != (patches.ROOT / file).read_text()


def test_a_planted_mistake_is_found_bucketed_and_replayed(build_dir, rocefuzz, tmp_path):
    build, out = tmp_path / "build", tmp_path / "out"
    Canary.named("send-wr-downcast-unconditional").build(build_dir, build)
    command = [build_dir / "bin/rocefuzz", "fuzz", "post_send", "--empty-corpus", "--time", "60"]
    command += ["--build", build, "--out", out, "--jobs", "1", "--seed", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as campaign:
        # Enough crashes to show that they share a bucket; the rest of the minute adds nothing.
        while campaign.poll() is None and len(list(out.glob("buckets/*/inputs/*"))) < 20:
            time.sleep(0.1)
        campaign.send_signal(signal.SIGINT)
        table, _ = campaign.communicate()
    assert campaign.returncode == 1 and "Found 1 bucket " in table
    (folder,) = out.glob("buckets/*")
    assert "buffer-overflow read" in json.loads((folder / "bucket.json").read_text())["title"]

    replay = rocefuzz("repro", folder / "minimized", "--build", build)
    assert replay.returncode == 1 and folder.name in replay.stdout
    assert rocefuzz("repro", folder / "minimized").returncode == 0


def test_every_canary_has_a_reproducer_that_passes_without_it(rocefuzz):
    by_target = collections.defaultdict(list)
    for canary in map(Canary.named, patches.names()):
        found = reproducers.find(canary)
        assert found, f"run ci/canaries --save {canary.name}"
        assert found[1] in canary.targets
        by_target[found[1]].append(found[0])
    for target, paths in by_target.items():
        assert rocefuzz("repro", "--target", target, *paths).returncode == 0


def test_the_benchmark_names_only_canaries_that_exist():
    assert set(patches.benchmarked()) <= set(patches.names())
