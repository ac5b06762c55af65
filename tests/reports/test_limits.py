"""Large and damaged logs are read in bounded memory, or refused with the reason."""

import gzip
import io
import itertools
import lzma
import tracemalloc

import pytest
import zstandard
from samples import asan, buckets, ids

from rocefuzz.reports import LogError, bucket_id, limits, read_reports, read_text

REPORT = asan("parse", "receive", "poll")
MEBIBYTE = 1 << 20


class Generated(io.RawIOBase):
    """A stream of pieces, which is never in memory as a whole and gives short reads."""

    def __init__(self, *runs):
        self._pieces = itertools.chain(*runs)
        self._piece = io.BytesIO()

    def readable(self):
        return True

    def readinto(self, buffer):
        if size := self._piece.readinto(buffer):
            return size
        self._piece = io.BytesIO(next(self._pieces, b""))
        return self._piece.readinto(buffer)


def ids_and_peak_memory(stream):
    tracemalloc.start()
    try:
        return [bucket_id(r) for r in read_reports(stream)], tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("filler", [b"x", b"a long line ", b" "], ids=["word", "line", "blank"])
def test_reports_round_a_huge_line_are_found_in_bounded_memory(filler):
    block = filler * (MEBIBYTE // len(filler))
    stream = Generated([REPORT.encode()], itertools.repeat(block, 48), [b" " + REPORT.encode()])
    found, peak = ids_and_peak_memory(stream)
    assert found == ids(REPORT) * 2
    assert peak < 32 * MEBIBYTE


def test_a_small_file_that_unpacks_to_a_huge_one_is_read_in_bounded_memory():
    packed = gzip.compress(b"x" * (8 * MEBIBYTE), 1) * 6 + gzip.compress(b"\n" + REPORT.encode())
    found, peak = ids_and_peak_memory(io.BytesIO(packed))
    assert found == ids(REPORT)
    assert peak < 32 * MEBIBYTE


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, zstandard.compress])
def test_a_compressed_log_that_is_cut_short_gives_what_it_has(compress):
    numbers = " ".join(str(n * n) for n in range(50_000))
    assert ids(compress((REPORT + numbers).encode())[:-500]) == ids(REPORT)


@pytest.mark.parametrize("start", [gzip.compress(b"")[:10], zstandard.compress(b"")[:4]])
def test_a_damaged_compressed_log_is_refused(start):
    with pytest.raises(LogError, match="cannot decompress"):
        read_reports(start + b"\xff" * 50)


def test_repeats_beyond_the_limit_are_counted(monkeypatch):
    monkeypatch.setattr(limits, "LISTED", 200)
    late, common = buckets(REPORT * 300 + asan("late"))
    assert (len(common.members), common.count, late.count) == (200, 300, 1)
    assert len({id(member.report) for member in common.members}) == limits.COPIES + 1


def test_a_log_with_too_many_different_faults_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "FAULTS", 10)
    with pytest.raises(LogError, match="more than 10 different faults"):
        read_text("".join(asan(f"function_{n}") for n in range(11)))


def test_a_deep_stack_and_a_long_name_are_kept_in_part():
    (report,) = read_text(asan("f" * 1000 + " a.c:1", *(f"caller_{n}" for n in range(1000))))
    assert len(report.frames) == limits.FRAMES
    assert len(report.frames[0].function) == limits.NAME_LENGTH
    assert len(report.text) <= limits.EXCERPT
