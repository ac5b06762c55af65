"""Joins the pieces that tell of one fault, such as an assertion and the abort after it."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Callable, Optional

from . import limits
from .formats.assertions import past_check_functions
from .model import Frame, Report
from .runtime import is_runtime
from .sections import Piece
from .symbols import unqualified

_DELIBERATE = {"abort", "illegal-instruction", "trap", "deadly-signal", "crash"}
_SANITIZER_EXIT = re.compile(r"__sanitizer::(?:Die|Abort)|__(?:asan|ubsan|msan)_(?:report|handle)_")
_LEFT = re.compile(r"-left\b|leak|-referenced-after-teardown")
_DYING = re.compile(r"<signal handler called>|_*(?:GI_+)?(?:abort|raise)$")
#: What UBSan sees coming, if it is allowed to go on; some of it only in optimized builds.
_FOREBODING = {
    "null-dereference",
    "null-argument",
    "insufficient-object-size",
    "index-out-of-bounds",
    "division-by-zero",
}

_Rule = Callable[[Piece, Piece], Optional[Piece]]


def join(first: Piece, second: Piece) -> Piece | None:
    """The two neighbours as one piece, or None if they tell of different faults."""
    return next(filter(None, (rule(first, second) for rule in _RULES)), None)


def _combined(first: Report, second: Report, frames: tuple[Frame, ...]) -> Report:
    text = f"{first.text}\n{second.text}"[: limits.EXCERPT]
    return replace(first, frames=frames, access=first.access or second.access, text=text)


def _names(piece: Piece) -> list[str]:
    return [frame.function for frame in piece.stack]


def _assertion_and_its_signal(first: Piece, second: Piece) -> Piece | None:
    if first.role != "assertion" or second.report.kind not in _DELIBERATE:
        return None
    if second.role == "thread" and first.stack and _names(first) != _names(second)[:1]:
        return first
    frames = past_check_functions(second.report.frames)
    if first.report.tool == "check" and first.report.frames:
        frames = first.report.frames  # It has printed the stack that is to blame.
    if first.report.tool == "assert" and frames:
        site = first.report.frames[0]
        named = unqualified(frames[0].function).endswith(unqualified(site.function))
        if not (named or _same_line(frames[0], site) or is_runtime(site)):
            return None if "+0x" not in frames[0].function else first
    report = _combined(first.report, second.report, frames or first.report.frames)
    # gdb announces the signal first, and prints the stack only when asked.
    waiting = second.report.tool == "gdb" and len(second.stack) < 2
    return Piece("assertion" if waiting else "asserted", report, second.stack)


def _signal_and_its_backtrace(first: Piece, second: Piece) -> Piece | None:
    if second.role not in ("backtrace", "thread"):
        return None
    if first.report.tool != "gdb" and first.role != "asserted":
        return None
    if len(first.stack) < 2 and first.report.tool == "gdb":
        fits = _names(first) in ([], _names(second)[:1])
    else:
        fits = first.role == "thread" and any(map(_DYING.match, _names(second)))
    if fits:
        report = _combined(first.report, second.report, second.report.frames)
        return Piece("traced", report, second.stack)
    return first if second.role == "thread" or _names(first) == _names(second) else None


def _error_and_its_exit(first: Piece, second: Piece) -> Piece | None:
    """A sanitizer may end the program by a signal, which gdb or libFuzzer reports again."""
    if first.role not in ("error", "undefined", "signal", "summarized", "asserted"):
        return None
    if second.report.kind not in _DELIBERATE or first.report.tool == "gdb":
        return None
    if second.role == "thread" or (second.report.tool == "gdb" and not second.report.frames):
        return first
    return first if any(map(_SANITIZER_EXIT.match, _names(second))) else None


def _error_and_its_summary(first: Piece, second: Piece) -> Piece | None:
    if second.role != "summary" or first.role not in ("error", "signal", "asserted"):
        return None
    if first.role != "asserted" and first.report.tool != second.report.tool:
        return None
    # Without a stack, as under `print_stacktrace=0` or grep, the summary names the function.
    frames = first.report.frames or second.report.frames
    return Piece("summarized", replace(first.report, frames=frames))


def _foreboding_and_its_crash(first: Piece, second: Piece) -> Piece | None:
    if first.role != "undefined" or first.report.kind not in _FOREBODING:
        return None
    if second.role not in ("error", "signal", "undefined") or not first.report.frames:
        return None
    if second.role == "undefined" and second.report.kind not in _FOREBODING - {first.report.kind}:
        return None
    pairs = list(zip(first.report.frames, second.report.frames))
    same_calls = all(a.function in ("", b.function) for a, b in pairs)
    if not (pairs and same_calls and _same_line(*pairs[0])):
        return None
    return first if second.role == "undefined" else second


def _same_line(one: Frame, other: Frame) -> bool:
    return one.line == other.line and one.file.split("/")[-1] == other.file.split("/")[-1]


def _leaks(first: Piece, second: Piece) -> Piece | None:
    """What only a leaked object points to is no bug of its own. A cycle has no direct leak."""
    if first.role == "leak heading" and second.role in ("leak", "indirect leak"):
        return second
    indirect = first.role in ("leak", "indirect leak") and second.role == "indirect leak"
    return first if indirect else None


def _leak_and_its_check(first: Piece, second: Piece) -> Piece | None:
    """The simulator counts the objects left at the end; LSan knows where they were allocated."""
    if first.role in ("leak", "indirect leak") and second.report.tool == "check":
        return Piece("checked leak", first.report) if _LEFT.search(second.report.detail) else None
    trapped = first.role == "checked leak" and second.report.kind in _DELIBERATE
    return Piece("asserted", first.report, second.stack) if trapped else None


def _kernel_lead_and_its_dump(first: Piece, second: Piece) -> Piece | None:
    if first.role != "kernel lead" or len(first.report.frames) > 1:
        return None
    lead, sequel = first.report.kind, second.report.kind
    if lead.startswith("refcount"):
        fits = sequel in ("refcount", "warning") and _is_refcount_warning(second.report)
    elif lead == "list-corruption":
        fits = sequel in ("warning", "kernel-bug", "oops")
    else:
        fits = sequel == "oops"
    frames = second.report.frames or first.report.frames
    return Piece(second.role, _combined(first.report, second.report, frames)) if fits else None


def _kernel_warning_and_its_message(first: Piece, second: Piece) -> Piece | None:
    """In old kernels, a warning's message came between its headline and its trace."""
    if first.report.kind not in ("warning", "refcount") or first.report.frames:
        return None
    told = second.role == "kernel lead" and second.report.frames
    return Piece("kernel", second.report) if told else None


def _is_refcount_warning(report: Report) -> bool:
    return report.kind == "refcount" or "refcount" in report.text


_RULES: tuple[_Rule, ...] = (
    _assertion_and_its_signal,
    _signal_and_its_backtrace,
    _error_and_its_exit,
    _error_and_its_summary,
    _foreboding_and_its_crash,
    _leaks,
    _leak_and_its_check,
    _kernel_lead_and_its_dump,
    _kernel_warning_and_its_message,
)
