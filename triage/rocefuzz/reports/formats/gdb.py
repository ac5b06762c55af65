"""gdb's announcement of a signal, and its backtraces."""

from __future__ import annotations

import re

from .. import limits
from ..model import Report
from ..runtime import own_frames
from ..sections import Format, Piece, Section
from ..stacks import GDB_CALL, first_stack, parse_frame
from .words import SIGNAL_KINDS

_SIGNAL = "(?P<signal>" + "|".join(SIGNAL_KINDS) + ")"
_STOP = re.compile(rf"(?<!\S)(?:0x[0-9a-f]+ in )?{GDB_CALL}")
_STOP_PLACE = re.compile(r"[^()]{0,512}(?:\([^()]{0,128}\)[^()]{0,512}){0,8}\) (?:at|from) ")
_THREAD_HEADING = re.compile(r"Thread \d+ \((?:Thread|LWP|process) [^#]{1,160}\):(?!.*#0 )")


def _signal(section: Section) -> Piece:
    """The signal, with the frame that gdb prints on stopping."""
    after = section.body[: limits.FRAME_LENGTH].partition("(gdb)")[0]
    calls = _STOP.finditer(after)
    stop = next(
        (c for c in calls if c[0].startswith("0x") or _STOP_PLACE.match(after, c.end())), None
    )
    frame = parse_frame(after[stop.start() :]) if stop else None
    stack = [frame] if frame else []
    kind = SIGNAL_KINDS[section.headline["signal"]]
    return Piece("signal", Report("gdb", kind, own_frames(stack), text=section.excerpt), stack)


def _backtrace(section: Section) -> Piece:
    stack = first_stack(section.headline[0] + section.body)
    report = Report("gdb", "crash", own_frames(stack), text=section.excerpt)
    return Piece("thread" if _THREAD_HEADING.search(section.before) else "backtrace", report, stack)


FORMATS = (
    Format("SIG received signal", rf"received signal SIG{_SIGNAL}, ", _signal),
    Format("SIG terminated signal", rf"terminated with signal SIG{_SIGNAL}, ", _signal),
    Format("#0 (", rf"#0 (?:0x[0-9a-f]{{1,16}} in )?{GDB_CALL}", _backtrace),
)
