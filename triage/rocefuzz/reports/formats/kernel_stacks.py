"""Reads the kernel's call traces, raw or decoded, of x86, Arm, POWER and others."""

from __future__ import annotations

import re
from typing import Iterator

from .. import limits
from ..model import Frame
from ..runtime import is_kernel_runtime
from ..symbols import function_name

_SOURCE = r"[\w./-]{1,256}\.[chS]"
#: "name+0x1a/0x90 [module]", with syzbot's "file:line" after it, or as decode_stacktrace.sh has it.
_FRAME = re.compile(
    r"(?<![\w.$/])(?P<unreliable>\? )?(?P<symbol>[A-Za-z_][\w.$]{0,255})"
    rf"(?:\+(?P<offset>0x[0-9a-f]{{1,8}})/0x[0-9a-f]+|(?= \({_SOURCE}:\d))"
    rf"(?: \(?(?P<file>{_SOURCE}):(?P<line>\d{{1,9}}))?"
    r"(?: \[(?P<module>(?!inline)\w{1,64})(?: \w{1,64})?\])?(?P<stale> \(unreliable\))?",
    re.ASCII,
)
_TRACE_START = re.compile(r"Call [Tt]race:|(?<!stack )[Bb]acktrace(?: \(crc \w+\))?:")
_TRACE_END = re.compile(
    r"(?:Allocated|Freed) by task|The buggy address|Memory state|end trace|cut here|</TASK>"
    r"|Call [Tt]race:|Kernel panic|Uninit was|Modules linked in|={20}|irq event stamp"
    r"|allocated by task|Showing all locks"
)
_PROGRAM_COUNTER = re.compile(
    r"(?:\b(?:RIP|EIP|IP|NIP|pc|epc) ?:|PC is at|NIP) (?:\w{4}:)?(?:\[<?\w+>?\] ){0,2}"
)
_NOT_A_CALL = re.compile(r"(?:last (?:en|dis)abled at \(\d+\):|at:|lr :|LR) (?:\[<?\w+>?\] )?$")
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


def _program_counter(registers: str) -> Frame | None:
    frames = (frame_at(registers, label.end()) for label in _PROGRAM_COUNTER.finditer(registers))
    return next(filter(None, frames), None)


def kernel_stack(body: str, top: Frame | None = None) -> tuple[Frame, ...]:
    """The own frames of the report in `body`, whose headline may have named the `top` one."""
    start = _TRACE_START.search(body)
    registers, trace = (body[: start.start()], body[start.end() :]) if start else (body, body)
    counter = _program_counter(registers)
    if top and counter and top.function != counter.function and not is_kernel_runtime(counter):
        # Another CPU's report got in between, and the trace is its own.
        trace = ""
    top = top or counter
    end = _TRACE_END.search(trace)
    stack = list(_calls(trace[: end.start()] if end else trace))
    if top:
        names = [frame.function for frame in stack[:_REPORTING_DEPTH]]
        stack = stack[names.index(top.function) :] if top.function in names else [top, *stack]
    return tuple(frame for frame in stack if not is_kernel_runtime(frame))[: limits.FRAMES]
