"""Crash handlers' stacks, as people really paste them."""

import itertools

import pytest
from samples import LOGS, asan, buckets, ids

from rocefuzz.reports import demangle, read_text
from rocefuzz.reports.symbols import function_name
from rocefuzz.support.errors import SetupError


def open_mpi(rank, *functions):
    lines = ["*** Process received signal ***", "Signal: Segmentation fault (11)"]
    lines += [f"[ {n}] ./app({name}+0x1b)[0x40{n}a1b]" for n, name in enumerate(functions)]
    return [f"[n1:{rank}] {line}\n" for line in lines]


def ucx(rank, *functions):
    frames = (
        f" {n} 0x0000000000011b02 {name}()  a.c:{n + 1}\n" for n, name in enumerate(functions)
    )
    caught = f"[n1:{rank}:0:{rank}] Caught signal 11 (Segmentation fault)\n"
    return [caught, f"==== backtrace (tid:  {rank}) ====\n{''.join(frames)}"]


@pytest.mark.parametrize("handler", [open_mpi, ucx])
def test_ranks_that_crash_at_once_are_read_apart(handler):
    ranks = handler(41, "pack", "send_all", "step"), handler(42, "unpack", "recv_all", "step")
    mixed = "".join(itertools.chain(*zip(*ranks)))
    assert ids(f"Hello,\nthe job said:\n{mixed}") == [ids("".join(rank))[0] for rank in ranks]


@pytest.mark.parametrize("handler", [open_mpi, ucx])
def test_a_handler_and_asan_agree(handler):
    stack = "pack", "send_all", "step"
    assert ids("".join(handler(41, *stack))) == ids(asan(*stack, kind="SEGV"))


@pytest.mark.parametrize(
    "name, lines",
    [
        ("handler-ucx", 1),
        ("handler-open-mpi", 4),
        ("handler-ceph", 2),
        ("valgrind", 1),
        ("asan-gcc-memcpy", 2),
        ("asan-gcc-memcpy", 3),
        ("kernel-warning-with-panic", 2),
    ],
)
def test_a_report_without_its_opening_lines_joins_the_whole_one(name, lines):
    trimmed = "".join(LOGS[name].splitlines(keepends=True)[lines:])
    assert len(read_text(trimmed)) == len(read_text(LOGS[name]))
    assert len(buckets(trimmed, LOGS[name])) == len(buckets(LOGS[name]))


def test_a_sanitizers_first_line_needs_no_marker():
    log = LOGS["asan-gcc-memcpy"]
    assert ids(log.replace("==11850==ERROR: ", "")) == ids(log)


@pytest.mark.parametrize(
    "symbol, name",
    [
        ("_ZN4grid5BlockIdE4stepERKSt6vectorIiSaIiEE", "grid::Block::step"),
        ("_ZN4grid5Block4stepEv.cold", "grid::Block::step"),
        ("_ZN4ring6submit17h72ca8b7fad7faefdE", "ring::submit"),
        ("_ZN35_$LT$p..Ring$u20$as$u20$p..Post$GT$4post17ha003af3dd87f4a07E", "p::Ring::post"),
        ("_RNvXs_Cs123_1pNtB4_4RingNtB4_4Post4post", "p::Ring::post"),
        ("_ZN4grid5Blo", "_ZN4grid5Blo"),
    ],
)
def test_names_are_demangled(symbol, name):
    assert function_name(symbol) == name


def test_a_missing_demangler_is_named(monkeypatch):
    demangle._filter.cache_clear()
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SetupError, match="llvm-cxxfilt is not on PATH"):
        demangle.demangled("_ZN4grid4haloEv")
