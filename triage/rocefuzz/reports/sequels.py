"""Joins the pieces that tell of one fault, such as an assertion and the abort after it."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Callable, Optional

from . import hangs, limits
from .formats.assertions import past_check_functions
from .model import Frame, Report
from .runtime import interrupted_by_handler, is_dying, is_runtime, own_frames
from .sections import Piece
from .symbols import unqualified

_DELIBERATE = {"abort", "illegal-instruction", "trap", "deadly-signal", "crash", "fatal-error"}
_SANITIZER_EXIT = re.compile(r"__sanitizer::(?:Die|Abort)|__(?:asan|ubsan|msan)_(?:report|handle)_")
#: Open MPI's "Signal code" for one that the process sent to itself, as UCX's handler does.
_RAISED_AGAIN = re.compile(r"\(-6\)")
#: How a target tells of a signal that has ended one of its whole programs.
_OUR_SIGNAL = re.compile(r"signal \d+ \([^)]*\) in the (?:server|client)")
_LEFT = re.compile(r"-left\b|leak|-referenced-after-teardown")
#: What UBSan sees coming, if it is allowed to go on; some of it only in optimized builds.
_FOREBODING = {
    "null-dereference",
    "null-argument",
    "insufficient-object-size",
    "index-out-of-bounds",
    "division-by-zero",
}

#: A BUG in these is their caller's, and its line is not the caller's.
_KERNEL_HELPERS = ("lib/", "mm/", "net/core/skbuff.c")

_Rule = Callable[[Piece, Piece], Optional[Piece]]


def join(first: Piece, second: Piece) -> Piece | None:
    """The two neighbours as one piece, or None if they tell of different faults."""
    for rule in _RULES:
        if joined := rule(first, second):
            return joined
    return None


def is_a_report(piece: Piece) -> bool:
    """Ctrl-C in a debugger tells of a hang only if someone then asked where the program was."""
    return piece.role != "interrupt" and (piece.report.kind != "hang" or bool(piece.report.frames))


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
    if first.report.tool in ("assert", "Rust") and frames:
        frames = _from_the_site(first.report.frames[0], frames, second.role == "handled")
        if not frames:
            return None if "+0x" not in second.report.frames[0].function else first
    report = _combined(first.report, second.report, frames or first.report.frames)
    # gdb announces the signal first, and prints the stack only when asked.
    waiting = second.report.tool == "gdb" and len(second.stack) < 2
    return Piece("assertion" if waiting else "asserted", report, second.stack)


def _from_the_site(site: Frame, frames: tuple[Frame, ...], handled: bool) -> tuple[Frame, ...]:
    """An abort's stack from the failed assertion on; empty if it is that of another fault.

    A crash handler's stack follows at once, and often lacks the names of static functions.
    """
    top, name = frames[0], unqualified(site.function)
    if _same_line(top, site) or is_runtime(site):
        return frames
    if name and unqualified(top.function).endswith(name):
        return frames if top.line else (replace(top, file=site.file, line=site.line), *frames[1:])
    callers = tuple(frame for frame in frames if "+0x" not in frame.function)
    if not name:
        return callers or (site,)
    names = [unqualified(frame.function) for frame in callers]
    return (site, *callers[names.index(name) + 1 if name in names else 0 :]) if handled else ()


def _stack_and_its_repeat(first: Piece, second: Piece) -> Piece | None:
    """Ceph and glog print the stack of a failed assertion, and again for its abort.

    A second handler may do so too, and so may gdb on the core file.
    """
    if first.role not in ("asserted", "handled") or second.role not in ("handled", "backtrace"):
        return None
    told, again = ([f.function for f in piece.report.frames] for piece in (first, second))
    callers = [name for name in again if "+0x" not in name][:2]
    if _RAISED_AGAIN.search(second.report.text):
        # The second handler may know fewer of the names.
        fits = second.report.kind in (first.report.kind, "abort")
        return first if fits and set(callers) <= set(told) else None
    if first.report.kind == "abort" or second.report.kind not in ("abort", "crash"):
        return None
    # The assertion may have named a function that the stack does not.
    return first if callers and callers in (told[:2], told[1:3]) else None


def _with_exact_stack(first: Piece, second: Piece) -> Piece | None:
    """The crash that a handler has told of, with the stack of `second`."""
    if first.role == "handled" and first.report.kind not in ("assertion", "fatal-error"):
        return second
    return _assertion_and_its_signal(replace(first, role="assertion"), second)


def _handlers_stack_and_ours(first: Piece, second: Piece) -> Piece | None:
    """A program's own handler may tell of its crash before the target does, with fewer names."""
    if first.role not in ("handled", "asserted") or not _OUR_SIGNAL.search(second.report.text):
        return None
    return _with_exact_stack(first, second)


def _crash_and_its_handlers_error(first: Piece, second: Piece) -> Piece | None:
    """A handler that dumps memory may trip a sanitizer, whose stack leads back to the crash."""
    if first.role not in ("handled", "assertion", "asserted") or second.role != "error":
        return None
    frames = own_frames(interrupted_by_handler(second.stack))
    if not frames:
        return None
    kind = first.report.kind if first.report.kind != "assertion" else "abort"
    report = replace(second.report, kind=kind, access="", frames=frames)
    return _with_exact_stack(first, replace(second, report=report))


def _dead_process_and_its_stack(first: Piece, second: Piece) -> Piece | None:
    """In a journal, the kernel's line is followed by the stack from the core file."""
    if first.role != "dead process" or second.report.kind not in ("segv", "crash"):
        return None
    library = first.report.frames[0].module.partition(".")[0]
    if not second.stack or library not in (second.stack[0].module or library):
        return None
    return replace(second, report=replace(second.report, kind="segv"))


def _threads_of_one_dump(first: Piece, second: Piece) -> Piece | None:
    """With no fatal signal to go by, the dump is that of a hang, unless a thread has crashed.

    gdb lists the threads downwards. In a core file, the one that crashed is number 1.
    """
    if first.role == "interrupt" and second.role in ("backtrace", "thread"):
        return _as_a_hang(second, "interrupted")
    if first.role not in ("thread", "interrupted") or second.role != "thread":
        return None
    if first.report.kind not in ("hang", "crash") or not 0 < second.thread < first.thread:
        return None
    running = hangs.activity(second.stack) is hangs.Activity.RUNNING
    if first.role == "thread" and second.thread == 1 and running and not is_dying(first.stack):
        return second
    blamed = min(first, second, key=lambda piece: hangs.blame(piece.stack))
    hung = first.role == "interrupted" or second.thread == 1
    blamed = replace(blamed, role=first.role, thread=second.thread)
    return _as_a_hang(blamed, first.role) if hung else blamed


def _as_a_hang(piece: Piece, role: str) -> Piece:
    if is_dying(piece.stack):
        return piece
    report = replace(piece.report, kind="hang", sampled=not hangs.is_blocked(piece.stack))
    return replace(piece, role=role, report=report)


def _signal_and_its_backtrace(first: Piece, second: Piece) -> Piece | None:
    if second.role not in ("backtrace", "thread"):
        return None
    if first.report.tool != "gdb" and first.role != "asserted":
        return None
    if first.report.kind in ("hang", "crash"):
        return first if second.role == "backtrace" and _names(first) == _names(second) else None
    # The backtrace starts where gdb stopped, unless frames of the runtime were trimmed away.
    trimmed = second.role == "backtrace" and bool(first.stack) and not first.report.frames
    trimmed = trimmed and first.role in ("signal", "assertion")
    fits = trimmed or _names(first) in ([], _names(second)[:1])
    if fits and len(first.stack) < 2 and first.report.tool == "gdb":
        report = _combined(first.report, second.report, second.report.frames)
        return Piece("traced", report, second.stack, second.thread)
    if second.role == "thread" and not 0 < first.thread <= second.thread:
        return replace(first, thread=second.thread)
    return first if _names(first) == _names(second) else None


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
    trimmed = first.role == "handled" and second.report.frames in ((), first.report.frames[:1])
    if second.role != "summary" or not (trimmed or first.role in ("error", "signal", "asserted")):
        return None
    if first.report.kind == "crash":
        return Piece(
            "summarized", replace(first.report, tool=second.report.tool, kind=second.report.kind)
        )
    if first.role != "asserted" and first.report.tool != second.report.tool:
        return None
    # Without a stack, as under `print_stacktrace=0` or grep, the summary names the function.
    frames = first.report.frames or second.report.frames
    return Piece("summarized", replace(first.report, frames=frames))


def _bad_access_and_its_signal(first: Piece, second: Piece) -> Piece | None:
    """Valgrind reports the access, and then that the program died of it."""
    died = first.report.tool == "valgrind" and second.role in ("signal", "handled")
    return first if died and first.report.frames[:1] == second.report.frames[:1] else None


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
    if frames and first.stack and not first.stack[0].file.startswith(_KERNEL_HELPERS):
        frames = (
            replace(frames[0], file=first.stack[0].file, line=first.stack[0].line),
            *frames[1:],
        )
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
    _handlers_stack_and_ours,
    _crash_and_its_handlers_error,
    _threads_of_one_dump,
    _signal_and_its_backtrace,
    _stack_and_its_repeat,
    _dead_process_and_its_stack,
    _bad_access_and_its_signal,
    _error_and_its_exit,
    _error_and_its_summary,
    _foreboding_and_its_crash,
    _leaks,
    _leak_and_its_check,
    _kernel_lead_and_its_dump,
    _kernel_warning_and_its_message,
)
