"""Reads the kernel's call traces, raw or decoded, of x86, Arm, POWER and others."""

from __future__ import annotations

import re
from itertools import groupby
from typing import Iterator

from .. import limits
from ..model import Frame
from ..runtime import is_kernel_runtime
from ..symbols import function_name

_SOURCE = r"[\w./-]{1,256}\.[chS]"
#: "name+0x1a/0x90 [module]", with syzbot's "file:line" after it, or as decode_stacktrace.sh has it.
_FRAME = re.compile(
    r"(?<![\w.$/])(?P<unreliable>\? )?\.?(?P<symbol>[A-Za-z_][\w.$]{0,255})"
    rf"(?:\+(?P<offset>0x[0-9a-f]{{1,8}})/0x[0-9a-f]+|(?= \({_SOURCE}:\d))"
    rf"(?: \(?(?P<file>{_SOURCE}):(?P<line>\d{{1,9}}))?"
    r"(?: \[(?P<module>(?!inline)\w{1,64})(?: \w{1,64})?\])?(?P<stale> \(unreliable\))?",
    re.ASCII,
)
_TRACE_START = re.compile(r"Call [Tt]race(?: TBD)?:|(?<!stack )[Bb]acktrace(?: \(crc \w+\))?:")
_TRACE_END = re.compile(
    r"(?:Allocated|Freed) by task|The buggy address|Memory state|end trace|cut here|</TASK>"
    r"|Call [Tt]race:|Kernel panic|Uninit was|Modules linked in|={20}|irq event stamp"
    r"|allocated by task|Showing all locks|Last Breaking-Event"
)
_PROGRAM_COUNTER = re.compile(
    r"(?:\b(?:RIP|EIP|IP|NIP|pc|epc) ?:|PC is at|NIP) (?:\w{4}:)?(?:\[<?\w+>?\] ){0,2}"
    r"|Krnl PSW : \w+ \w+ \("
)
#: A leaf function saves no return address, so the trace may lack the caller that this holds.
_LINK_REGISTER = re.compile(r"\b(?:lr :|ra :|LR:?) (?:\[\w+\] )?")
_NOT_A_CALL = re.compile(
    r"(?:last (?:en|dis)abled at \(\d+\):|at:|lr :|ra :|LR(?: is at)?) (?:\[<?\w+>?\] )?$"
)
_NOT_A_CALL_LENGTH = 64
#: The reporting machinery is never deeper than this.
_REPORTING_DEPTH = 24


def frame_at(text: str, position: int = 0) -> Frame | None:
    """The frame that starts exactly at `position`, if one does."""
    match = _FRAME.match(text, position)
    return _frame(match) if match else None


def _frame(match: re.Match[str]) -> Frame:
    found = match.groupdict("")
    name = function_name(found["symbol"])
    return Frame(name, found["file"], int(found["line"] or 0), found["module"], found["offset"])


def _calls(text: str) -> Iterator[Frame]:
    for match in _FRAME.finditer(text):
        before = text[max(0, match.start() - _NOT_A_CALL_LENGTH) : match.start()]
        if not (match["unreliable"] or match["stale"] or _NOT_A_CALL.search(before)):
            yield _frame(match)


def _register(labels: re.Pattern[str], registers: str) -> re.Match[str] | None:
    """The first function after one of `labels`; others hold numbers or inlined functions."""
    matches = (_FRAME.match(registers, label.end()) for label in labels.finditer(registers))
    return next(filter(None, matches), None)


def _under(frame: Frame, stack: list[Frame], depth: int = 1) -> list[Frame]:
    """`stack` from `frame` on, which is added unless it is among the first `depth`."""
    names = [call.function for call in stack[:depth]]
    return stack[names.index(frame.function) :] if frame.function in names else [frame, *stack]


def _trace(text: str) -> list[Frame]:
    end = _TRACE_END.search(text)
    return list(_calls(text[: end.start()] if end else text))


def kernel_stack(body: str, top: Frame | None = None) -> tuple[Frame, ...]:
    """The own frames of the report in `body`, whose headline may have named the `top` one."""
    start = _TRACE_START.search(body)
    registers = body[: start.start()] if start else body
    counter, link = _register(_PROGRAM_COUNTER, registers), _register(_LINK_REGISTER, registers)
    # 32-bit Arm and RISC-V may print the trace after the registers without a heading.
    heading = start or counter
    stack = _trace(body[heading.end() :] if heading else body)
    stopped = _frame(counter) if counter else None
    if top and stopped and top.function != stopped.function and not is_kernel_runtime(stopped):
        # Another CPU's report got in between, and the trace is its own.
        stack, link = [], None
    top = top or stopped
    if top:
        stack = _under(top, stack, 1 if counter else _REPORTING_DEPTH)
    if link:
        leaf = stack[:1] if top else []
        stack = leaf + _under(_frame(link), stack[len(leaf) :])
    own = (frame for frame in stack if not is_kernel_runtime(frame))
    return tuple(next(run) for _, run in groupby(own, lambda f: f.function))[: limits.FRAMES]
