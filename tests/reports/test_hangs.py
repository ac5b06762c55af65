"""A hang has one bucket, named by the loop or the thread that is to blame."""

import itertools

import pytest
from samples import LOGS, asan, buckets, ids

IDLE = ("read () from /lib/libc.so.6", "ibv_get_async_event ()", "watch_device ()")
SLEEPING = ("epoll_wait () from /lib/libc.so.6", "await_events ()")
JOINING = ("__pthread_clockjoin_ex () from /lib/libc.so.6", "main ()")
LOCKING = ("__lll_lock_wait () from /lib/libc.so.6", "pthread_mutex_lock ()", "take_slot ()")
SPINNING = ("next_entry ()", "walk_list ()")
ABORTING = ("raise () from /lib/libc.so.6", "abort ()", "give_up ()")


def timeout(*functions):
    stack = asan(*functions, "LLVMFuzzerTestOneInput").split("\n", 2)[2]
    return f"==7== ERROR: libFuzzer: timeout after 10 seconds\n{stack}"


def backtrace(stack):
    return "".join(f"#{n}  0x0000000000401{n}00 in {call}\n" for n, call in enumerate(stack))


def dump(*threads):
    return "".join(
        f"Thread {len(threads) - n} (Thread 0x7f00 (LWP {n})):\n{backtrace(stack)}\n"
        for n, stack in enumerate(threads)
    )


def test_samples_in_a_loops_helpers_are_one_bucket_and_another_loop_is_another():
    logs = [timeout(f"helper_{n}", "pump", "dispatch") for n in range(12)]
    logs += [timeout("checksum", "helper_1", "pump", "dispatch"), timeout("retry", "dispatch")]
    found = buckets(*logs)
    assert [(b.title, b.count) for b in found] == [("timeout in pump", 13), ("timeout in retry", 1)]
    assert [found[0].id] == ids(timeout("pump", "dispatch"))


def test_two_loops_under_one_caller_stay_apart():
    assert len(buckets(timeout("retry", "dispatch"), timeout("pump", "dispatch"))) == 2


@pytest.mark.parametrize(
    "others, title",
    [
        ((IDLE, LOCKING, SLEEPING), "hang in take_slot"),
        ((IDLE, LOCKING, SPINNING), "hang in next_entry"),
        ((IDLE, ABORTING, SPINNING), "crash in give_up"),
    ],
)
def test_a_dump_is_named_by_the_thread_to_blame_in_any_order(others, title):
    for threads in itertools.permutations(others):
        assert [bucket.title for bucket in buckets(dump(*threads, JOINING))] == [title]


def test_two_dumps_are_two_reports():
    assert len(ids(dump(IDLE, LOCKING, JOINING) + dump(SPINNING, JOINING))) == 2


def test_the_first_thread_of_a_core_file_has_crashed():
    assert [bucket.title for bucket in buckets(dump(IDLE, SPINNING))] == ["crash in next_entry"]


@pytest.mark.parametrize(
    "log, kind",
    [
        (backtrace(SLEEPING), "hang"),
        (backtrace(LOCKING), "hang"),
        (backtrace(LOCKING[1:]), "crash"),
        (backtrace(SPINNING), "crash"),
        ("Attaching to process 77\n" + backtrace(SPINNING), "hang"),
        ("Program received signal SIGSEGV, \n" + backtrace(SLEEPING), "segv"),
    ],
)
def test_a_backtrace_is_a_hang_if_it_waits_or_was_taken_of_a_live_program(log, kind):
    assert [bucket.kind for bucket in buckets(log)] == [kind]


def test_an_interrupt_without_a_backtrace_is_no_report():
    assert ids(LOGS["gdb-interrupted"].partition("(gdb)")[0]) == []
