"""One bucket for each bug, and no bug hidden behind another."""

import pytest
from samples import LOGS, asan, buckets, ids

from rocefuzz.reports import Severity, first_id, read_text

STACK = ("parse", "receive", "poll", "serve", "main")


def test_stored_ids_stay_valid():
    names = "asan-gcc-memcpy", "assert-under-gdb", "tsan-gcc"
    assert [ids(LOGS[name])[0] for name in names] == [
        "2-cdf992830000",
        "2-9744fc9e0000",
        "2-69aab2bd0000",
    ]
    assert [first_id(read_text(LOGS[name])[0]) for name in names] == [
        "1-676b1535ec32",
        "1-d419756d488c",
        "1-3f97fe8ba308",
    ]


def test_a_thread_of_mails_gives_three_buckets_with_the_quote_in_its_originals():
    found = buckets(LOGS["kasan-mail-thread"])
    assert sorted((bucket.frames[1], bucket.count) for bucket in found) == [
        ("__drain_send_queue", 2),
        ("disk_post_send", 1),
        ("target_probe_write", 1),
    ]


@pytest.mark.parametrize(
    "same",
    [
        asan(*STACK, line=900),
        asan("parse", "receive", "poll", "elsewhere", "start_thread"),
        asan("__asan_memcpy", *STACK),
        asan("__interceptor_strlen", "printf_common /llvm/compiler-rt/lib/x.inc:1", *STACK),
        asan("parse.isra.0", "receive.part.3", "receive", "poll.constprop.1.cold", "main"),
        asan("parse", "parse", "parse", "receive", "poll"),
        asan("parse", "qsort_r (/lib/libc.so.6+0x3fa1)", "receive", "poll"),
        asan(*STACK, kind="unknown-crash") + "allocated by thread T0 here:\n",
    ],
)
def test_what_varies_between_runs_and_builds_does_not_change_the_id(same):
    assert ids(same) == ids(asan(*STACK))


@pytest.mark.parametrize(
    "one, other",
    [
        (asan(*STACK), asan(*STACK, kind="heap-use-after-free")),
        (asan(*STACK), asan(*STACK, access="WRITE")),
        (asan(*STACK), asan("parse", "receive", "replay", "serve", "main")),
        (asan("memcpy", "put", "put_header", "main"), asan("memcpy", "put", "put_body", "main")),
        (asan("put", "main"), asan("put", "put_body", "main")),
        ("t: a.c:5: f: Assertion `a > b' failed.\n", "t: a.c:5: f: Assertion `a < b' failed.\n"),
        ("ASSERTION FAILED: psn-went-back\n", "ASSERTION FAILED: psn-skipped\n"),
    ],
)
def test_different_faults_stay_apart(one, other):
    assert len(buckets(one, other)) == 2


@pytest.mark.parametrize(
    "entry",
    [
        ("LLVMFuzzerTestOneInput", "fuzzer::Fuzzer::ExecuteCallback"),
        ("roce_task_run", "roce_engine_step", "roce_yield", "requester_step"),
        ("run_step /anywhere/steps.c:40", "rf_program_run /anywhere/interpreter.c:9", "main"),
        ("deliver /src/fuzzers/sim/link.c:90", "rf_sim_run /src/fuzzers/sim/run.c:7"),
    ],
)
def test_the_way_in_from_a_harness_does_not_count(entry):
    assert ids(asan("parse", "receive", *entry)) == ids(asan("parse", "receive", "main"))


def test_a_runaway_recursion_is_one_bucket_wherever_it_hits_the_end():
    cycle = ("visit", "descend", "expand")
    logs = [asan(*top, *cycle * 9, kind="stack-overflow") for top in ((), ("expand",), ("log",))]
    assert len(buckets(*logs)) == 1


def test_a_frame_lost_to_a_tail_call_is_known_by_the_same_source_lines():
    whole = asan("put a.c:3", "put_header a.c:9", "encode a.c:20", "main a.c:31")
    optimized = asan("put a.c:3", "encode a.c:20", "main a.c:31")
    from_another_line = asan("put a.c:3", "encode a.c:22", "main a.c:31")
    assert [bucket.id for bucket in buckets(optimized, whole)] == ids(whole)
    assert len(buckets(from_another_line, whole)) == 2


def test_a_report_that_is_cut_short_joins_the_only_bucket_that_fits():
    (bucket,) = buckets(asan("parse"), asan(*STACK))
    assert ([bucket.id], bucket.count) == (ids(asan(*STACK)), 2)


def test_a_report_that_is_cut_short_stays_alone_if_two_buckets_fit():
    assert len(buckets(asan("parse"), asan(*STACK), asan("parse", "replay", "main"))) == 3


def test_a_quoted_headline_finds_its_report_by_the_offset():
    quote = "> BUG: KASAN: stack-out-of-bounds in soft_post_send+0x4b4/0x880 [soft_roce]\n"
    found = buckets(quote, LOGS["kasan-mail-thread"])
    assert len(found) == 3
    assert [b.frames[1] for b in found if "0" in (m.path for m in b.members)] == ["disk_post_send"]


def test_ubsan_without_a_stack_joins_the_report_of_its_line():
    (bucket,) = buckets(LOGS["ubsan-gcc"].splitlines()[0] + "\n", LOGS["ubsan-gcc"])
    assert bucket.title == "signed-integer-overflow in overflow"


def test_a_bare_backtrace_joins_the_report_with_its_frames():
    bare = (
        "#0  parse (p=0x0) at a.c:1\n#1  0x1 in receive () at a.c:2\n#2  0x2 in poll2 () at a.c:3\n"
    )
    (bucket,) = buckets(bare, asan("parse", "receive", "poll2", kind="SEGV"))
    assert bucket.kind == "segv"


def test_a_leaked_cycle_is_one_report():
    log = LOGS["lsan-two-sites"].replace("Direct", "Indirect")
    assert [bucket.title for bucket in buckets(log)] == ["memory-leak in reply_new"]


def test_the_most_severe_bucket_comes_first():
    found = buckets(LOGS["libfuzzer-timeout"], asan(*STACK), asan(*STACK, access="WRITE"))
    assert [bucket.severity for bucket in found] == [Severity.HIGH, Severity.MEDIUM, Severity.LOW]


def test_the_simulators_count_of_objects_left_adds_nothing_to_a_leak_report():
    check = LOGS["check-refcount"].replace("refcount-underflow", "packet-left")
    assert ids(LOGS["lsan-two-sites"] + check) == ids(LOGS["lsan-two-sites"])


def test_a_read_past_a_work_request_goes_by_who_posted_it_wherever_it_lies():
    engine = ("copy_rdma", "copy_typed_fields", "enqueue", "roce_post_send")
    program = (
        "post_chain /src/program/post_send.c:9",
        "rf_do_post_send /src/program/post_send.c:90",
    )
    found = buckets(
        asan(*engine, *program, kind="heap-buffer-overflow"),
        asan(*engine, *program, kind="dynamic-stack-buffer-overflow"),
        asan(*engine, "roce_drain_sq", "close_channel", kind="stack-buffer-overflow"),
        asan(*engine, "roce_drain_sq", "roce_drain_qp", kind="stack-buffer-overflow"),
        asan(*engine, "channel_post", "send_probe", "connected", kind="stack-buffer-overflow"),
    )
    assert sorted((bucket.frames, bucket.count) for bucket in found) == [
        (("copy_rdma", "roce_post_send"), 2),
        (("copy_rdma", "roce_post_send", "roce_drain_sq"), 2),
        (("copy_rdma", "roce_post_send", "send_probe"), 1),
    ]


def test_a_missing_reference_is_one_bucket_whoever_drops_the_last():
    log = LOGS["check-refcount"].replace("refcount-underflow", "refcount-zero-on-live-device")
    assert ids(log) == ids(log.replace("retire_packet", "finalize_cq"))
    assert ids(log) != ids(log.replace("live-device", "live-qp"))


def test_gccs_short_names_join_the_same_line_but_not_another_class():
    found = buckets(
        asan("put ring.cc:13", "fill ring.cc:20"),
        asan("net::(anonymous namespace)::Ring<int>::put(int) ring.cc:13", "fill ring.cc:20"),
        asan("net::Stack::put(int) ring.cc:17", "fill ring.cc:20"),
    )
    assert {bucket.frames[0]: bucket.count for bucket in found} == {
        "net::Ring::put": 2,
        "net::Stack::put": 1,
    }


@pytest.mark.parametrize("name", ["Key::operator==", "Key::operator bool", "Key::operator<<"])
def test_gdb_and_asan_agree_on_an_operator(name):
    gdb = f"Program received signal SIGSEGV, \n#0  {name} (this=0x0) at key.cc:4\n"
    (bucket,) = buckets(gdb, asan(f"{name}() const key.cc:4", kind="SEGV"))
    assert bucket.frames == (name,)


def test_an_interceptor_does_not_count_but_a_function_of_the_same_name_does():
    assert ids(asan("read (/src/a.out+0x49a1)", *STACK)) == ids(asan("__interceptor_read", *STACK))
    assert ids(asan("read", *STACK)) != ids(asan(*STACK))


def test_a_wild_pointer_in_the_kernel_is_one_bucket_whatever_its_value():
    dump = ": 0000 [#1] SMP\nRIP: 0010:mr_copy+0x5e/0x1b0\nCall Trace:\n responder+0x9a/0x140\n"
    canonical = "BUG: unable to handle page fault for address: ffffc90004a3f000\nOops"
    assert ids(canonical + dump) == ids("general protection fault" + dump)
