"""gdb's announcement of a signal, and its backtraces, which pstack and gstack print too."""

from __future__ import annotations

import re
from typing import Iterator

from .. import hangs, limits
from ..model import Report
from ..runtime import own_frames
from ..sections import Format, Found, Piece, Section, text_before
from ..stacks import GDB_CALL, first_stack, parse_frame
from .words import SIGNAL_KINDS, SIGNAL_NUMBERS

_NAMES = "|".join([*SIGNAL_KINDS, "INT", "QUIT", "STOP", "TSTP"])
_SIGNAL = rf"(?:SIG(?P<name>{_NAMES})|(?P<number>{'|'.join(map(str, SIGNAL_NUMBERS))})), "
_STOP = re.compile(rf"(?<!\S)(?:0x[0-9a-f]+ in )?{GDB_CALL}")
_STOP_PLACE = re.compile(r"[^()]{0,512}(?:\([^()]{0,128}\)[^()]{0,512}){0,8}\) (?:at|from) ")
_THREAD_HEADING = re.compile(
    r"Thread (\d+) \((?:Thread|LWP|process) [^#]{1,160}\):(?!.*#0 |.*Thread \d+ \()"
)
_LAST_FRAME = re.compile(r"#(\d{1,6}) (?!<signal)")
_NEXT_FRAME = re.compile(r"#(\d{1,6}) (?:0x|<signal|[^\s#]+ \()")
_ONE_FRAME_COMMAND = re.compile(r"\(gdb\) (?:up|down|f|frame)\b(?:(?!#\d+ 0x|\(gdb\)).){0,160}$")
_TALK_OF_A_HANG = re.compile(r"Attaching to|\b(?:[gp]stack|[Hh]angs?|[Hh]ung|[Ss]tuck|[Dd]eadlock)")
_TALK_OF_A_CRASH = re.compile(r"[Cc]rash|[Ss]eg(?:mentation )?fault|SEGV|[Cc]ore\b")


def _signal(section: Section) -> Piece:
    """The signal, with the frame that gdb prints on stopping."""
    after = section.body[: limits.FRAME_LENGTH].partition("(gdb)")[0]
    calls = _STOP.finditer(after)
    stop = next(
        (c for c in calls if c[0].startswith("0x") or _STOP_PLACE.match(after, c.end())), None
    )
    frame = parse_frame(after[stop.start() :]) if stop else None
    stack = [frame] if frame else []
    name = section.headline["name"] or SIGNAL_NUMBERS[int(section.headline["number"])]
    if name not in SIGNAL_KINDS:
        return Piece("interrupt", Report("gdb", "hang", text=section.excerpt))
    report = Report("gdb", SIGNAL_KINDS[name], own_frames(stack), text=section.excerpt)
    return Piece("signal", report, stack)


def _backtrace(section: Section) -> Piece:
    stack = first_stack(section.headline[0] + section.body)
    heading = _THREAD_HEADING.search(section.before)
    doing, blocked = hangs.activity(stack), hangs.is_blocked(stack)
    said = _TALK_OF_A_HANG.search(section.before) and not _TALK_OF_A_CRASH.search(section.before)
    hung = blocked or (bool(said) and doing is not hangs.Activity.DYING)
    kind = "hang" if hung else "crash"
    report = Report(
        "gdb", kind, own_frames(stack), text=section.excerpt, sampled=hung and not blocked
    )
    if heading:
        return Piece("thread", report, stack, int(heading[1]))
    return Piece("backtrace", report, stack)


class _Backtraces(Format):
    """A backtrace starts at frame 0, or wherever its first frames were trimmed away."""

    def find(self, text: str) -> Iterator[Found]:
        last = None
        for match in self.headline.finditer(text):
            number = int(match["number"])
            anew = last is None or number <= int(last["number"])
            anew = anew or (last is not None and match.start() - last.end() > limits.REMEMBERED)
            last = match
            if number == 0 or (anew and _goes_on(match, number)):
                lead = self.lead.match(text_before(text, match))
                assert lead
                yield Found(match, lead, self.parse)


def _goes_on(frame: re.Match[str], number: int) -> bool:
    """Whether the frame's caller follows, and it does not follow its callee. `up` prints one."""
    text, before = frame.string, text_before(frame.string, frame)
    following = _NEXT_FRAME.search(text, frame.end(), frame.end() + limits.FRAME_LENGTH)
    callee = _LAST_FRAME.findall(before)[-1:] == [str(number - 1)]
    caller = following is not None and int(following[1]) == number + 1
    return caller and not (callee or _ONE_FRAME_COMMAND.search(before))


BACKTRACE = _Backtraces(
    "# (", rf"#(?P<number>\d{{1,6}}) (?:0x[0-9a-f]{{1,16}} in )?{GDB_CALL}", _backtrace
)
#: Any log has that format's keywords, so a large one is read only near these.
BACKTRACE_KEYWORDS = (("#0", "("), ("0x0000", " in ", "#"))

FORMATS = (
    Format("signal received", rf"received signal {_SIGNAL}", _signal),
    Format("signal terminated", rf"terminated with signal {_SIGNAL}", _signal),
    BACKTRACE,
)
