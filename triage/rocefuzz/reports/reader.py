"""Reads all the reports in a log, in one pass and in bounded memory."""

from __future__ import annotations

import functools
import io
import itertools
import os
from collections import Counter
from dataclasses import replace
from typing import IO, Iterable, Iterator

from . import clean, decode, limits, sequels
from .formats import FORMATS, gdb, handlers
from .identity import bucket_id
from .writers import gather_ranks, split_by_writer
from .model import LogError, Report
from .sections import Piece, Splitter

_KEYWORDS = {
    *(format_.keywords for format_ in FORMATS if format_ is not gdb.BACKTRACE),
    *gdb.BACKTRACE_KEYWORDS,
    *((word,) for word in handlers.KEYWORDS),
    ("[<0>]",),
    ("base64", "Content-"),
}
_DIGITS = dict.fromkeys(b"0123456789")


def read_reports(log: os.PathLike[str] | IO[bytes] | bytes) -> list[Report]:
    """The reports in a file, a binary stream or bytes; an empty list if there are none.

    Raises OSError if the log cannot be read, and LogError if it passes a limit.
    """
    if isinstance(log, os.PathLike):
        with open(log, "rb") as stream:
            return read_reports(stream)
    chunks = decode.text_chunks(io.BytesIO(log) if isinstance(log, bytes) else log)
    return _collect(_reports(chunks))


def read_text(text: str) -> list[Report]:
    """The reports in a log that is already text."""
    return read_reports(text.encode("utf-8", "ignore"))


class _Writer:
    """The reports of one writer. Each is held back until it is known to have no sequel."""

    def __init__(self) -> None:
        self._splitter = Splitter(FORMATS, handlers.find_stacks)
        self._held: Piece | None = None

    def feed(self, text: str) -> Iterator[Report]:
        return self._joined(self._splitter.feed(clean.tidy(text)))

    def finish(self) -> Iterator[Report]:
        yield from self._joined(self._splitter.finish())
        yield from self._release()

    def _release(self) -> Iterator[Report]:
        if self._held and sequels.is_a_report(self._held):
            yield self._held.report

    def _joined(self, pieces: Iterable[Piece]) -> Iterator[Report]:
        for piece in pieces:
            joined = sequels.join(self._held, piece) if self._held else None
            if not joined:
                yield from self._release()
            self._held = joined or piece


def _reports(chunks: Iterable[str]) -> Iterator[Report]:
    writers: dict[str, _Writer] = {}
    for chunk in map(clean.unwrap, _worth_reading(chunks)):
        for name, text in split_by_writer(gather_ranks(chunk)).items():
            writers[name] = writers.pop(name) if name in writers else _Writer()
            yield from writers[name].feed(text)
            if len(writers) > limits.WRITERS:
                yield from writers.pop(next(iter(writers))).finish()
    for writer in writers.values():
        yield from writer.finish()


def _has_keywords(chunk: str) -> bool:
    """Most lines of a large log differ only in their numbers, and need searching only once."""
    distinct = "\n".join(set(chunk.translate(_DIGITS).split("\n"))) if chunk.isascii() else chunk

    @functools.lru_cache(maxsize=None)
    def is_there(word: str) -> bool:
        return word.translate(_DIGITS) in distinct and word in chunk

    return any(all(map(is_there, words)) for words in _KEYWORDS)


def _worth_reading(chunks: Iterable[str]) -> Iterator[str]:
    """Passes over the stretches that are far from any headline: most of a large log.

    The first chunk is all of most logs, and is read even if its form hides every keyword.
    So is a short one, which is the last.
    """
    lead_in, after_a_keyword = "", True
    for chunk in chunks:
        has_keyword = len(chunk) < limits.CHUNK // 2 or _has_keywords(chunk)
        if has_keyword or after_a_keyword:
            yield lead_in + chunk
            lead_in = ""
        else:
            lead_in = chunk[-limits.HEADLINE :]
        after_a_keyword = has_keyword


def _collect(reports: Iterable[Report]) -> list[Report]:
    """Lists the reports. Late repeats share an earlier one's object, and at last are counted."""
    reports = iter(reports)
    first = list(itertools.islice(reports, min(limits.COPIES, limits.FAULTS) + 1))
    if len(first) <= min(limits.COPIES, limits.FAULTS):
        return first  # Most logs are far from every limit.
    listed: list[Report] = []
    stored: Counter[str] = Counter()
    unlisted: Counter[str] = Counter()
    latest: dict[str, int] = {}
    for report in itertools.chain(first, reports):
        key = bucket_id(report)
        if key not in stored and len(stored) == limits.FAULTS:
            raise LogError(f"more than {limits.FAULTS:,} different faults in one log; split it")
        if key in stored and len(listed) >= limits.LISTED:
            unlisted[key] += 1
            continue
        if key in stored and (stored[key] >= limits.COPIES or len(listed) >= limits.FAULTS):
            report = listed[latest[key]]
        stored[key] += 1
        latest[key] = len(listed)
        listed.append(report)
    for key, count in unlisted.items():
        listed[latest[key]] = replace(listed[latest[key]], copies=1 + count)
    return listed
