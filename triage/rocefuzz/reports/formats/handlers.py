"""What a program's own crash handler prints: words that tell of the cause, and then a stack.

Handlers word the cause as they like, and people trim it away. So the stack is looked for first,
in any of `LAYOUTS`, and the cause in the text before it.
"""

from __future__ import annotations

import functools
import re
from typing import Iterator, NamedTuple, Sequence

from .. import hangs, limits
from ..model import Frame, Report
from ..runtime import below_the_handler, own_frames
from ..sections import Follows, Found, Piece, Section
from .kernel import BARE_TRACES
from .layouts import LAYOUTS
from .words import EXPRESSION, SIGNAL_KINDS, SIGNAL_NUMBERS, leading_words

#: Any cause has one of these in it. They are much faster to find.
KEYWORDS = """
    ignal SIG egmentation egfault acktrace BACKTRACE ssert ASSERT Fatal FATAL PANIC Abort
""".split() + [
    "tack trace",
    "TACK TRACE",
    "Bus error",
    "dumped core",
    "crashed",
    "Traceback:",
]

_SIGNAL_WORDS = {
    r"Seg(?:mentation )?[Ff]ault|[Ss]egmentation (?:fault|violation)|segfault": "segv",
    r"Bus [Ee]rror": "bus-error",
    r"Floating[ -]point [Ee]xception": "arithmetic-exception",
    r"Illegal [Ii]nstruction": "illegal-instruction",
    r"Aborted(?! at \d)|Abort trap": "abort",
    **{rf"SIG{name}\b|\({name}\)": kind for name, kind in SIGNAL_KINDS.items()},
    **{
        rf"(?:[Ss]ignal|SIGNAL)(?: received| number)?[: =(#]{{1,3}}{number}\b": SIGNAL_KINDS[name]
        for number, name in SIGNAL_NUMBERS.items()
    },
    r"SIG(?:INT|QUIT|ALRM)\b": "hang",
}
_SIGNAL = re.compile("|".join(f"({words})" for words in _SIGNAL_WORDS))
_ASSERTION = re.compile(
    r"(?:[Aa]ssert(?:ion)?|ASSERT(?:ION)?)(?: ?[`'\"(](?P<quoted>.{1,256}?)['\")] (?:failed|FAILED)"
    rf"| (?:[Ff]ail(?:ed|ure)|FAILED): (?P<open>{EXPRESSION})(?= ))"
)
_FATAL = re.compile(
    r"(?:Fatal|FATAL|PANIC)(?: [Ee]rror| ERROR)?(?:[:\]] | in \w+(?=\())"
    r"|\bF\d{4,8} [^\]]{1,160}\] "
    # UCX's line: "[host:41:0:41] log.c:160  Transport retry count exceeded"
    r"|\d\] [\w.]{1,64}\.\w{1,3}:\d{1,9} (?!UCX )(?:Fatal: )?"
)
_ANY_CAUSE = re.compile(
    r"[Ss]ignal|[Aa]ssert|ASSERT|[Aa]bort|ABORT|[Pp]anic|[Cc]rash|[Ff]atal|dumped core"
    r"|(?:[Bb]ack|[Ss]tack) ?[Tt]race|(?:BACK|STACK) ?TRACE|Check failed"
)
#: A stack that is printed on purpose by a program that goes on.
_DIAGNOSTIC = re.compile(r"(?:WARN(?:ING)?|DEBUG|INFO|Exception raised from)\b|\(--> ")
#: The last words on an earlier crash.
_EPILOGUE = re.compile(r"End of error message|exited on signal \d+ \([\w ]+\)|\(core dumped\)")
#: systemd, Go and Python list the thread that crashed, and then all others.
_THREAD = (
    r"Stack trace of thread \d+:|goroutine \d+ [^\[]{0,64}\[(?!running)|hread 0x\w+ \(most recent"
)
_ANOTHER_THREAD = re.compile(rf"(?!.*(?:dumped core|PC=0x|Fatal Python)).*(?:{_THREAD}).*")
#: Valkey lists every thread, and marks the one that failed.
_FAILED_THREAD = re.compile(r"\b\d+ [\w-]+ \* ")
#: What stands between two stacks, and never between two frames.
_HEADING = re.compile(
    r"[Cc]aught |received signal|[Ss]ignal:? \(?\d|Signal: |= backtrace|[Ss]tack trace|STACK TRACE"
    r"|stack backtrace|Backtrace for|End of error|[Aa]ssert(?:ion)? [`f]|SIG[A-Z]{3,4}\b"
    rf"|Segfault|Segmentation fault|Bus error|{_THREAD}"
)
_ASSERTING = re.compile(r"[Aa]ssert_fail")
_ANYTHING = re.compile(".*")
_FRAMES_OF_A_BARE_STACK = 3


class _Run(NamedTuple):
    """Frames of one layout that follow each other."""

    start: int
    rank: int
    marks: list[re.Match[str]]


def _runs(text: str, rank: int, low: int, high: int) -> Iterator[_Run]:
    marks: list[re.Match[str]] = []
    for mark in LAYOUTS[rank].marks(text, low, high):
        if marks and _is_a_break(text[marks[-1].end() : mark.start()]):
            yield _Run(marks[0].start(), rank, marks)
            marks = []
        marks.append(mark)
    if marks:
        yield _Run(marks[0].start(), rank, marks)


def _is_a_break(between: str) -> bool:
    """Names and parameters may be long, but other output between two frames may not."""
    longest = limits.FRAME_LENGTH if "::" in between or "_Z" in between else limits.FRAME_GAP
    return len(between) > longest or bool(_HEADING.search(between))


def _cause(before: str) -> tuple[str, str, int] | None:
    """The kind and the detail that the words before a stack tell of, and where they start."""
    signals = list(_SIGNAL.finditer(before))
    kind = list(_SIGNAL_WORDS.values())[(signals[-1].lastindex or 1) - 1] if signals else "abort"
    if kind == "abort" and (assertion := _ASSERTION.search(before)):
        expression = assertion["quoted"] or assertion["open"]
        return "assertion", expression[: limits.NAME_LENGTH], assertion.start()
    if signals:
        first = next(s for s in signals if s.start() > signals[-1].start() - limits.FRAME_GAP)
        return kind, "", first.start()
    if fatal := list(_FATAL.finditer(before)):
        return "fatal-error", leading_words(before[fatal[-1].end() :]), fatal[-1].start()
    words = _ANY_CAUSE.search(before, max(0, len(before) - limits.FRAME_GAP))
    return ("crash", "", words.start()) if words else None


def _piece(kind: str, detail: str, stack: list[Frame], length: int, section: Section) -> Piece:
    frames = own_frames(below_the_handler(stack))
    if any(_ASSERTING.search(frame.function) for frame in stack):
        # A frame without a name, right under the assertion's helper, is one more helper.
        frames = tuple(frame for frame in frames if "+0x" not in frame.function) or frames
    text, sampled = section.lines(length), kind == "hang"
    kind = "hang" if kind == "crash" and hangs.is_blocked(stack) else kind
    report = Report("crash handler", kind, frames, detail=detail, text=text, sampled=sampled)
    return Piece("handled", report, stack)


def _failed_thread(run: _Run, low: int) -> list[re.Match[str]]:
    starred = _FAILED_THREAD.finditer(run.marks[0].string, low, run.marks[-1].start())
    start = max((heading.start() for heading in starred), default=low)
    return [mark for mark in run.marks if mark.start() >= start]


def _all_runs(text: str, low: int, high: int, owned_until: int, expected: bool) -> Iterator[_Run]:
    """Weak layouts are slow to search for, so that is done only near the words of a cause."""
    gap, free = text[low:high], text[owned_until:high]
    told = [0] if expected else []
    if free:
        told += [at for w in KEYWORDS if w in free for at in (free.find(w), free.rfind(w))]
    for rank, layout in enumerate(LAYOUTS):
        if layout.weak:
            if told and layout.may_be_in(free):
                last = min(high, owned_until + max(told) + limits.REMEMBERED)
                yield from _runs(text, rank, owned_until + min(told), last)
        elif (free or not layout.shared) and layout.may_be_in(gap):
            yield from _runs(text, rank, low, high)


def _reports(text: str, low: int, high: int, after: Found | None) -> Iterator[Found]:
    """The stacks between two headlines, of which the first is `after`."""
    follows = after.follows if after else Follows.NOTHING
    expected = follows is Follows.A_HANDLERS_STACK
    owned_until = low + limits.REMEMBERED if follows is Follows.ITS_OWN_STACKS else low
    runs = list(_all_runs(text, low, high, owned_until, expected))
    if not runs:
        return
    reported = False
    # A weak layout may match parts of a stack that another reads whole.
    firm = [run for run in runs if not LAYOUTS[run.rank].weak and len(run.marks) > 1]
    for run in sorted(runs, key=lambda run: run[:2]):
        layout, end = LAYOUTS[run.rank], run.marks[-1].end()
        if run.start < low or ((layout.shared or layout.weak) and run.start < owned_until):
            continue
        if layout.weak and any(run.start < f.marks[-1].end() and f.start < end for f in firm):
            continue
        start = max(low, run.start - limits.CAUSE)
        start = max([start, *(words.end() for words in _EPILOGUE.finditer(text, start, run.start))])
        if reported and _ANOTHER_THREAD.fullmatch(text, low, run.start):
            low = end
            continue
        cause = _cause(text[start : run.start])
        stack = layout.stack(_failed_thread(run, start), low, high)
        if cause or (expected and start == low):
            enough = len(stack) > (layout.weak or not cause or cause[0] == "crash")
        else:
            near = text[max(low, run.start - limits.FRAME_GAP) : run.start]
            enough = not (layout.weak or _DIAGNOSTIC.search(near))
            enough = enough and len(stack) >= _FRAMES_OF_A_BARE_STACK
        if not enough:
            continue
        kind, detail, at = cause or ("crash", "", run.start - start)
        headline = _ANYTHING.match(text, start + at, run.marks[0].end())
        assert headline
        parse = functools.partial(_piece, kind, detail, stack, end - headline.start())
        yield Found(headline, headline, parse)
        low, expected, reported = end, False, True
        owned_until = end + limits.REMEMBERED if layout.shared else 0


def _bare_kernel_trace(text: str, low: int, high: int) -> Iterator[Found]:
    for trace in BARE_TRACES:
        if trace.may_be_in(text[low:high]) and (match := trace.headline.search(text, low, high)):
            yield Found(match, match, trace.parse)
            return


def find_stacks(text: str, announced: Sequence[Found]) -> Iterator[Found]:
    """The stacks in what the `announced` headlines leave of a text."""
    starts = [found.headline.start() for found in announced]
    for index, high in enumerate([*starts, len(text)]):
        after = announced[index - 1] if index else None
        low = after.headline.end() if after else 0
        yield from _reports(text, low, high, after)
        if after is None or after.follows is not Follows.ITS_OWN_STACKS:
            yield from _bare_kernel_trace(text, low, high)
