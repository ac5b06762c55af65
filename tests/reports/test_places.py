"""Two faults in one function are two buckets, and an id survives edits and compilers."""

import re

import pytest
from samples import LOGS, asan, buckets, ids

STACK = ("parse ring.c:40", "receive ring.c:70", "poll_once loop.c:9")
WARNING = (
    "WARNING: CPU: 1 PID: 9 at drivers/soft/comp.c:{} soft_completer+{}/0xc90 [soft]\n"
    "Call Trace:\n soft_do_task+0x90/0xd0 [soft]\n tasklet_action+0x50/0x100\n"
)
BUG = (
    "kernel BUG at drivers/soft/pool.c:{}!\ninvalid opcode: 0000 [#1] SMP\n"
    "RIP: 0010:pool_put+{}/0x80\nCall Trace:\n soft_free_qp+0x31/0x70\n"
)


def heap(allocator, size=8, stack=STACK, where="0 bytes to the right of"):
    return asan(*stack) + (
        f"0x602000000018 is located {where} {size}-byte region [0x602000000010,0x602000000018)\n"
        "allocated by thread T0 here:\n"
        f"    #0 0x4a1 in malloc (/src/app+0x4a1)\n    #1 0x4b2 in {allocator}\n"
    )


def local(name):
    return asan(*STACK, kind="stack-buffer-overflow") + (
        f"    [32, 40) '{name}' (line 35) <== Memory access at offset 40 overflows this variable\n"
    )


def static(name):
    return asan(*STACK, kind="global-buffer-overflow") + (
        "0x55b08 is located 56 bytes to the left of global variable 'next' defined in 'a.c:1'\n"
        f"0x55b08 is located 0 bytes after global variable '{name}' defined in 'a.c:2'\n"
    )


def moved_down(log):
    return re.sub(r"(\w\.c:)(\d+)", lambda place: f"{place[1]}{int(place[2]) + 17}", log)


TWO_FAULTS = {
    "allocated elsewhere": (heap("new_name names.c:4"), heap("new_body bodies.c:4")),
    "allocated here": (heap("parse ring.c:36"), heap("parse ring.c:37")),
    "locals": (local("name"), local("body")),
    "globals": (static("names"), static("bodies")),
    "cases of a check": tuple(
        LOGS["check-refcount"].replace("value=17", f"1 of kind `{kind}`") for kind in ("mr", "qp")
    ),
    "warnings": (WARNING.format(702, "0x8a1"), WARNING.format(655, "0x3f0")),
    "bugs": (BUG.format(40, "0x11"), BUG.format(44, "0x52")),
}


@pytest.mark.parametrize("logs", TWO_FAULTS.values(), ids=TWO_FAULTS)
def test_two_faults_in_one_function_have_two_ids_and_two_titles(logs):
    found = buckets(*logs)
    assert sorted(bucket.id for bucket in found) == sorted(ids(logs[0]) + ids(logs[1]))
    assert len({bucket.id for bucket in found}) == len({bucket.title for bucket in found}) == 2


@pytest.mark.parametrize(
    "one, same",
    [
        (heap("parse ring.c:36"), moved_down(heap("parse ring.c:36"))),
        (heap("new_name names.c:4"), heap("new_name names.c:4", size=4096)),
        (heap("new_name names.c:4"), heap("new_name names.c:4", where="3 bytes after")),
        (local("name"), local("name.i.i")),
        (static("names"), static("parse.names")),
        (WARNING.format(702, "0x8a1"), WARNING.format(702, "0x77c")),
    ],
)
def test_edits_sizes_and_compilers_keep_the_id(one, same):
    assert ids(one) == ids(same)
    assert len(buckets(one, same)) == 1


def test_the_block_after_an_overflow_does_not_name_the_bucket():
    logs = [heap(f"{name} a.c:1", where="4 bytes to the left of") for name in ("one", "other")]
    (bucket,) = buckets(*logs, heap("new_name names.c:4"))
    assert [bucket.id] == ids(heap("new_name names.c:4"))


def test_a_report_without_its_buffer_joins_only_the_bucket_of_its_line():
    other_line = ("parse ring.c:44", *STACK[1:])
    found = buckets(heap("new_name a.c:4"), heap("new_body a.c:9", stack=other_line), asan(*STACK))
    assert {bucket.report.buffer: bucket.count for bucket in found} == {
        "new_name": 2,
        "new_body": 1,
    }


def test_logs_of_one_source_that_fault_on_two_lines_are_two_buckets():
    one, other = (asan(f"parse ring.c:{line}", *STACK[1:], kind="SEGV") for line in (40, 44))
    assert len({bucket.id for bucket in buckets(one, other)}) == 2
    assert len(buckets(one, moved_down(one))) == 1


def test_the_line_within_the_function_tells_runs_apart_and_their_logs_join_them():
    def run(line, start):
        top = f"parse ring.c:{line}:3 (line {line - start} of function)"
        return asan(top, *STACK[1:], kind="SEGV")

    assert ids(run(40, 30)) == ids(run(57, 47)) != ids(run(44, 30))
    found = buckets(run(40, 30), run(44, 30), asan(*STACK, kind="SEGV"))
    assert {bucket.id: bucket.count for bucket in found} == {
        ids(run(40, 30))[0]: 2,
        ids(run(44, 30))[0]: 1,
    }


def test_valgrind_and_asan_agree():
    valgrind = (
        LOGS["valgrind"].replace("heap_write", "copy_field").replace("dispatch", "copy_header")
    )
    valgrind = valgrind.replace("handle", "dispatch").replace(":39)", ":40)")
    assert ids(valgrind)[0] == ids(LOGS["asan-gcc-memcpy"])[0]
