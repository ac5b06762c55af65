"""Merging corpora, and measuring what they cover."""

import json
import random
import subprocess
import sys
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from rocefuzz.corpus import features


def covered_lines(toy, folder):
    result = toy("coverage", "--corpus", folder, "--json")
    return json.loads(result.stdout)["folders"]["total"]["lines"]["covered"]


def grow(toy, folder, count):
    choose = random.Random(1)
    for number in range(count):
        actions = choose.choices([toy.ARM, 9, 10, 20, 21, 30], k=choose.randint(5, 12))
        toy.write(f"{folder}/{number}", toy.encoded(*actions))


def test_a_merge_keeps_the_coverage_in_far_fewer_bytes(toy):
    grow(toy, "big", 300)
    before = {path: path.read_bytes() for path in toy.folder.glob("big/*")}
    assert toy("corpus", "minimize", "toy", "big", "-o", "small", "--edges-only").returncode == 0
    kept = [path.read_bytes() for path in toy.folder.glob("small/*")]
    assert 0 < sum(map(len, kept)) < 40
    assert covered_lines(toy, "small") == covered_lines(toy, "big")
    assert {path: path.read_bytes() for path in toy.folder.glob("big/*")} == before


def test_bad_files_are_set_aside_and_crashers_triaged(toy):
    grow(toy, "big", 5)
    toy.write("big/crash", toy.encoded(toy.OVERFLOW))
    toy.write("big/leak", toy.encoded(toy.LEAK))
    toy.write("big/junk", b"\xff\xff\xff")
    toy.write("big/typo.txtpb", "stepz {}")
    result = toy("corpus", "minimize", "toy", "big", "-o", "small", "--no-shrink")
    assert result.returncode == 1 and "toy_overflow" in result.stdout
    assert "toy_leak" in result.stdout and "big/junk" in result.stdout
    aside = sorted(path.parent.name for path in toy.folder.glob("small.set-aside/*/*"))
    assert aside == ["crash", "crash", "unreadable", "unreadable"]
    assert toy("repro", "small").returncode == 0


def test_a_killed_merge_leaves_no_output_and_resumes(toy):
    grow(toy, "big", 600)
    toy.write("big/hang", toy.encoded(*[9] * 20, toy.HANG))
    command = ("corpus", "minimize", "toy", "big", "-o", "small", "--no-shrink", "-j1")
    merge = toy.start(*command, "--timeout", 100)
    toy.wait_until(lambda: list(toy.folder.glob(".small.work/[0-9a-f]*")))
    merge.kill()
    merge.communicate()
    assert not (toy.folder / "small").exists()
    assert toy(*command, fixed="hang").returncode == 0
    assert list(toy.folder.glob("small/*")) and not (toy.folder / ".small.work").exists()


def test_inputs_in_memory_do_not_use_up_the_mappings_of_a_process(toy):
    # In a new process, because malloc's choice of mmap depends on what it has freed before.
    script = """if True:
        import pathlib, sys
        from rocefuzz.corpus import discovery
        (source,) = discovery.find([pathlib.Path(sys.argv[1])]).sources
        held = [source.read() for _ in range(2000)]
        print(len(open("/proc/self/maps").readlines()))
    """
    words = [sys.executable, "-c", script, toy.write("input", bytes(100))]
    assert int(subprocess.check_output(words, cwd=Path(features.__file__).parents[2])) < 1000


def test_the_output_may_not_touch_an_input(toy):
    grow(toy, "big", 1)
    grow(toy, "other", 1)
    for output in ("big", "big/inside", "other"):
        assert toy("corpus", "minimize", "toy", "big", "-o", output).returncode == 2


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.dictionaries(st.binary(max_size=6), st.integers(0, 1 << 12)))
def test_a_cover_loses_nothing_and_has_nothing_to_spare(masks):
    kept = features.cover(masks)
    everything = features.union(masks.values())
    assert features.union(masks[data] for data in kept) == everything
    for spare in kept:
        assert features.union(masks[data] for data in kept if data != spare) != everything


def test_coverage_gives_a_table_pages_and_missing_transitions(toy):
    toy.program("inputs/a.txtpb", 20)
    toy.program("inputs/b.txtpb", toy.OVERFLOW)
    result = toy("coverage", "--corpus", "inputs")
    assert result.returncode == 1 and "b.txtpb gives a finding" in result.stderr
    assert "toy.c" in result.stdout and "not reached:\n  busy to lost\n" in result.stdout
    assert "toy.c" in (toy.folder / "rocefuzz-out/coverage/index.html").read_text()
    toy.program("more/a.txtpb", 20, 21)
    assert covered_lines(toy, "more") > covered_lines(toy, "inputs")
