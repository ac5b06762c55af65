"""ASan, LSan, MSan, TSan and libFuzzer, from clang and gcc."""

from __future__ import annotations

import re
from dataclasses import replace

from ..model import Frame, Report
from ..runtime import own_frames, past_allocators
from ..sections import Follows, Format, Piece, Section
from ..stacks import first_stack
from ..symbols import function_name
from .buffers import with_buffer
from .words import SIGNAL_KINDS, access_in, classify, slug

#: After a timeout's own stack, the heading of the calls that all of many samples had in common.
NEVER_RETURNED = "rocefuzz: these calls never returned:"

_TOOLS = {
    "Address": "ASan",
    "HWAddress": "HWASan",
    "Leak": "LSan",
    "Memory": "MSan",
    "Thread": "TSan",
    "UndefinedBehavior": "UBSan",
}
_TOOL = "(?P<tool>" + "|".join(_TOOLS) + ")Sanitizer"
_PHRASES = {
    "attempting double-free": "double-free",
    "attempting free": "bad-free",
    "attempting to call": "bad-allocator-query",
    "requested allocation size": "allocation-size-too-big",
    "allocator is out of memory|out of memory|specified RSS limit": "out-of-memory",
    r"\w+ parameters overflow": "allocation-size-too-big",
    "invalid (allocation )?alignment": "invalid-allocation-alignment",
    "data race": "data-race",
    "thread leak": "thread-leak",
    "unlock of an unlocked mutex": "bad-unlock",
    "double lock of a mutex": "double-lock",
    "destroy of a locked mutex": "destroy-of-a-locked-mutex",
    "use of an invalid mutex": "invalid-mutex",
    "signal-unsafe call": "signal-unsafe-call",
    "signal handler spoils errno": "signal-handler-spoils-errno",
    **{rf"{signal}\b": kind for signal, kind in SIGNAL_KINDS.items()},
}
_LIBFUZZER_KINDS = {"fuzz target exited": "exit", "fuzz target overwrites": "input-overwritten"}
#: ASan says "unknown-crash" of an access that is only partly bad, which depends on the compiler.
_PLACES = {
    "freed by thread": "heap-use-after-free",
    "allocated by thread": "heap-buffer-overflow",
    "is located in stack": "stack-buffer-overflow",
    "global variable": "global-buffer-overflow",
}
_AFTER_THE_FAULTING_STACK = re.compile(
    r" is located |(?:allocated|freed) by thread |Uninitialized value was |SUMMARY: "
)
_SECOND_ACCESS = re.compile(r"Previous (?:atomic )?(?:read|write) of size ")
_AFTER_THE_SECOND_ACCESS = re.compile(r"Location is |Mutex M\d|Thread T\d+ [('\"]|As if synchron")
#: A headline without these or a stack is only a mention in prose.
_PARTICULARS = re.compile(r".{0,80}?(?:0x|\(pid=|\(size=)")
_UNMARKED = rf".*(?<!ERROR: )(?<!SUMMARY: )(?<![A-Z])(?P<tool>{'|'.join(_TOOLS)})$"
_NO_HEADLINE = r"(?!.*Sanitizer: \S+(?: on |: ))"
_PROCESS_ID = re.compile(r"==\d+== ?$")
_SUMMARY_PLACE = re.compile(r".{0,40}? (?:(\S+?):(\d{1,9})\S*|\(\S+\)) (?:\(BuildId: \w+\) )?in ")


def _until(end: re.Pattern[str], text: str) -> str:
    match = end.search(text)
    return text[: match.start()] if match else text


def _kind(body: str) -> str:
    kind = classify(body, _PHRASES, slug(body[:64].partition(" ")[0]))
    return _kind_of_place(body, kind) if kind == "unknown-crash" else kind


def _kind_of_place(body: str, default: str) -> str:
    return next((kind for words, kind in _PLACES.items() if words in body), default)


def _error(section: Section) -> Piece | None:
    tool = _TOOLS[section.headline.groupdict().get("tool") or section.lead["tool"]]
    body = section.body
    if body.startswith("detected memory leaks"):
        return Piece("leak heading", Report("LSan", "memory-leak", text=section.excerpt))
    kind = _kind(body)
    faulting = _until(_AFTER_THE_FAULTING_STACK, body)
    first, *second = _SECOND_ACCESS.split(faulting, maxsplit=1)
    stack = first_stack(first)
    if not kind or not (stack or (_PARTICULARS.match(body) and " " in body)):
        return None
    other = first_stack(_until(_AFTER_THE_SECOND_ACCESS, second[0])) if second else []
    report = Report(
        tool,
        kind,
        own_frames(stack),
        access="" if kind == "data-race" else access_in(first),
        other_frames=own_frames(other) if kind == "data-race" else (),
        text=section.excerpt,
    )
    if kind in SIGNAL_KINDS.values():
        return Piece("signal", report, stack)
    return Piece("error", with_buffer(report, body) if tool == "ASan" else report, stack)


def _access(section: Section) -> Piece | None:
    """ASan's report without its first line. The rest shows the kind, or else the summary does."""
    stack = first_stack(_until(_AFTER_THE_FAULTING_STACK, section.body))
    access = section.headline[1].lower()
    report = Report("ASan", _kind_of_place(section.body, "crash"), own_frames(stack), access)
    report = with_buffer(replace(report, text=section.excerpt), section.body)
    return Piece("error", report, stack) if stack else None


def _summary(section: Section) -> Piece | None:
    """All that is left of a report whose start was lost."""
    body = section.body[:1024]
    place = _SUMMARY_PLACE.match(body)
    symbol, space, _ = body[place.end() :].partition(" ") if place else ("", "", "")
    if not (place and space) or body.startswith("undefined-behavior"):
        return None
    stack = [Frame(function_name(symbol), place[1] or "", int(place[2] or 0))]
    tool = _TOOLS[section.headline["tool"]]
    return Piece("summary", Report(tool, _kind(body), own_frames(stack), text=section.excerpt))


def _leak(section: Section) -> Piece:
    stack = first_stack(section.body)
    report = Report("LSan", "memory-leak", past_allocators(own_frames(stack)), text=section.excerpt)
    return Piece("leak" if section.headline[1] == "D" else "indirect leak", report, stack)


def _libfuzzer(section: Section) -> Piece | None:
    kind = _LIBFUZZER_KINDS.get(section.headline[1]) or slug(section.headline[1])
    stack = first_stack(section.body)
    if not (stack or _PROCESS_ID.search(section.before)):
        return None
    _, sampled, never_returned = section.body.partition(NEVER_RETURNED)
    frames = own_frames(first_stack(never_returned) if sampled else stack)
    one = kind == "timeout" and not sampled
    if kind == "out-of-memory":
        frames = past_allocators(frames)
    report = Report("libFuzzer", kind, frames, text=section.excerpt, sampled=one)
    return Piece("signal" if kind == "deadly-signal" else "error", report, stack)


FORMATS = (
    Format("Sanitizer", rf"ERROR: {_TOOL}: ", _error),
    Format("Sanitizer", rf"WARNING: {_TOOL}: ", _error),
    Format("Sanitizer", rf"SUMMARY: {_TOOL}: ", _summary, follows=Follows.NOTHING),
    Format("Sanitizer", r"Sanitizer: (?=\S+ on (?:unknown )?address 0x)", _error, _UNMARKED),
    Format("size thread", r"(READ|WRITE) of size \d+ at 0x\w+ thread T", _access, _NO_HEADLINE),
    Format("byte(s)", r"(D|Ind)irect leak of \d{1,20} byte\(s\) in ", _leak),
    Format(
        "libFuzzer",
        r"ERROR: libFuzzer: (deadly signal|timeout|out-of-memory|fuzz target \w{1,20})",
        _libfuzzer,
    ),
)
