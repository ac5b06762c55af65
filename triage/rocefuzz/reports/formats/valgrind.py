"""Valgrind's memcheck. Its kinds have ASan's names, so that one bug has one id under both."""

from __future__ import annotations

import re
from itertools import takewhile

from ..model import Frame, Report
from ..runtime import own_frames, past_allocators
from ..sections import Follows, Format, Parser, Piece, Section
from .buffers import allocated_at
from .layouts import VALGRIND
from .words import SIGNAL_KINDS

_NEXT_STACK = re.compile(r" (?:Address 0x|Block was alloc'd|Uninitialised value was )")
_BLOCK = re.compile(
    r"Address 0x\w+ is [\d,]+ bytes (?P<where>inside|after|before) "
    r"an? [\w -]{1,40}? of size [\d,]+ (?P<freed>free'd)?"
)
_ALLOCATION = re.compile(r"\balloc'd ")
_UNMAPPED = "is not stack'd"


def _stack(text: str) -> list[Frame]:
    """The first stack: the frame after "at", and those after "by"."""
    marks = list(VALGRIND.marks(text, 0, len(text)))
    callers = takewhile(lambda mark: text.endswith("by", 0, mark.start()), marks[1:])
    return VALGRIND.stack([*marks[:1], *callers], 0, len(text))


def _piece(section: Section, kind: str, access: str = "") -> Piece | None:
    stack = _stack(_NEXT_STACK.split(section.body, maxsplit=1)[0])
    if not stack:
        return None
    frames = past_allocators(own_frames(stack)) if kind == "memory-leak" else own_frames(stack)
    report = Report("valgrind", kind, frames, access, text=section.excerpt)
    block, allocation = _BLOCK.search(section.body), _ALLOCATION.search(section.body)
    if block and allocation and block["where"] != "before" and "uninit" not in kind:
        report = allocated_at(report, _stack(section.body[allocation.end() :]))
    return Piece("error", report, stack)


def _bad_access(section: Section) -> Piece | None:
    block = _BLOCK.search(section.body)
    if block:
        freed = block["freed"] and block["where"] == "inside"
        kind = "heap-use-after-free" if freed else "heap-buffer-overflow"
    else:
        kind = "segv" if _UNMAPPED in section.body else "invalid-access"
    return _piece(section, kind, section.headline.groupdict().get("access", ""))


def _bad_free(section: Section) -> Piece | None:
    block = _BLOCK.search(section.body)
    return _piece(section, "double-free" if block and block["freed"] else "bad-free")


def _signal(section: Section) -> Piece | None:
    piece = _piece(section, SIGNAL_KINDS.get(section.headline[1], "hang"))
    return Piece("signal", piece.report, piece.stack) if piece else None


def _of_kind(kind: str) -> Parser:
    return lambda section: _piece(section, kind)


_UNINITIALIZED = _of_kind("use-of-uninitialized-value")
_SYSTEM_CALL = r"Syscall param \S{1,128} (?:points to|contains) "

FORMATS = (
    Format("Invalid size", r"Invalid (?P<access>read|write) of size \d", _bad_access),
    Format("unaddressable", rf"{_SYSTEM_CALL}unaddressable byte", _bad_access),
    Format("delete[]", r"Invalid free\(\) / delete", _bad_free),
    Format("Mismatched", r"Mismatched free\(\) / delete", _of_kind("alloc-dealloc-mismatch")),
    Format("uninitialised", r"Conditional jump or move depends on uninitialised", _UNINITIALIZED),
    Format("uninitialised", r"Use of uninitialised value of size \d", _UNINITIALIZED),
    Format("uninitialised", rf"{_SYSTEM_CALL}uninitialised byte", _UNINITIALIZED),
    Format("overlap", r"Source and destination overlap in ", _of_kind("memcpy-param-overlap")),
    Format("stated", r"Jump to the invalid address stated", _of_kind("segv")),
    Format("fishy", r"has a fishy \(possibly negative\)", _of_kind("allocation-size-too-big")),
    Format("blocks record", r"blocks are definitely lost in loss record", _of_kind("memory-leak")),
    # These are no faults, but have stacks.
    Format(
        "blocks record",
        r"blocks are (?:(?:possibly|indirectly) lost|still reachable) in loss record",
        lambda _: None,
    ),
    Format(
        "terminating action",
        rf"terminating with default action of signal \d+ \(SIG({'|'.join(SIGNAL_KINDS)}|INT)\)",
        _signal,
    ),
    Format("SUMMARY: contexts", r"ERROR SUMMARY: \d", lambda _: None, follows=Follows.NOTHING),
)
