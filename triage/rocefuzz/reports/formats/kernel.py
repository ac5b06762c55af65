"""The kernel's sanitizers, warnings, refcount complaints and oopses."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import Callable

from .. import limits
from ..model import Frame, Report
from ..runtime import is_kernel_runtime
from ..sections import Format, Piece, Section
from ..symbols import function_name
from .kernel_stacks import frame_at, kernel_stack
from .words import access_in, slug

_PLACE = r"(?P<file>[^\s:]{1,256}):(?P<line>\d{1,9})"
_KINDS = {
    "double-free-or-invalid-free": "double-free",
    "out-of-bounds-access": "slab-out-of-bounds",
    "uninit-value": "use-of-uninitialized-value",
}
_REFCOUNT_KINDS = {
    "underflow": "refcount-underflow",
    "addition on 0": "refcount-increment-from-zero",
    "increment on 0": "refcount-increment-from-zero",
    "saturated": "refcount-saturated",
    "overflow": "refcount-saturated",
    "hit zero": "refcount-leak",
    "decrement hit 0": "refcount-leak",
}
_BARE_NAME = re.compile(r"[A-Za-z_][\w.]{0,255}(?= )")
_INLINED = re.compile(r"\S+ \S+ \[inline\]")
#: Under KASAN, a null pointer faults on its shadow address, and a later line says so.
_NULL = re.compile(r"(?:\bat|address:?) (?:0x)?0{5,13}[0-9a-f]{3}\b|null-ptr-deref in range")
_NULL_IS_WITHIN = 512
#: The timer interrupt that noticed a stall is on top of the stalled code.
_TICK = re.compile(
    r"(?<!\? )\b(?:watchdog_timer_fn|update_process_times)\b"
    r".{0,4096}?(?:</IRQ>|<EOI>|\bel1(?:h_64)?_irq\+)"
)
_TICK_IS_WITHIN = 16384
#: KASAN shows the nearest object, which is hardly the one meant if the access came before it.
_ITS_OBJECT = re.compile(r"is located \d+ bytes (?:inside|to the right) of")
_VMCORE_FRAME = re.compile(r"#\d+ \[[0-9a-f]{16}\] ([\w.]{1,256}) at [0-9a-f]{16}")
_RACE_ACCESS = re.compile(r"(?:read|write|read-write)(?: \(\w+\))? to 0x")


def _sanitizer(section: Section) -> Piece | None:
    headline, body = section.headline, section.body
    access = headline["access"] or access_in(body)
    top = frame_at(body)
    name = _BARE_NAME.match(body)
    frames = kernel_stack(body, top or (Frame(function_name(name[0])) if name else None))
    if not top and not access and len(frames) < 2:
        # A mail's subject, or syzbot's extra headline for an inlined function.
        return None
    kind = slug(headline["kind"])
    tool = headline["tool"].upper()
    report = Report(tool, _KINDS.get(kind, kind), frames, access, text=section.excerpt)
    _, allocated, allocation = body.partition("Allocated by task")
    site = kernel_stack(allocation)[:1] if allocated and _ITS_OBJECT.search(body) else ()
    return Piece("kernel", replace(report, buffer=site[0].function) if site else report)


def _race(section: Section) -> Piece | None:
    stacks = [kernel_stack(part) for part in _RACE_ACCESS.split(section.body, maxsplit=2)[1:]]
    if not stacks:
        return None
    other = stacks[1] if len(stacks) > 1 else ()
    report = Report("KCSAN", "data-race", stacks[0], other_frames=other, text=section.excerpt)
    return Piece("kernel", report)


def _warning(section: Section) -> Piece | None:
    if _INLINED.match(section.body):
        # syzbot repeats the headline for each inlined function.
        return None
    file, line = section.headline["file"], int(section.headline["line"])
    top = frame_at(section.body)
    frames = kernel_stack(section.body, top)
    if top and frames and frames[0].function == top.function:
        frames = (replace(frames[0], file=file, line=line), *frames[1:])
    kind = "refcount" if file.endswith("lib/refcount.c") else "warning"
    return Piece("kernel dump", Report("kernel", kind, frames, text=section.excerpt))


def _bug(section: Section) -> Piece:
    piece = _fault("kernel-bug", "kernel lead")(section)
    place = Frame("", section.headline["file"], int(section.headline["line"]))
    return replace(piece, stack=[place])


def _trace(kind: str, section: Section) -> Piece | None:
    """A trace that has no headline."""
    frames = kernel_stack(section.headline[0] + section.body)
    report = Report("kernel", kind, frames, text=section.excerpt)
    return Piece("kernel", report) if len(frames) > 1 else None


def _vmcore(section: Section) -> Piece:
    """The `bt` of the crash utility, whose frames before the exception only handle it."""
    names = [section.headline[1], *_VMCORE_FRAME.findall(section.body.partition("PID: ")[0])]
    frames = (Frame(function_name(name)) for name in names[: limits.FRAMES])
    own = tuple(frame for frame in frames if not is_kernel_runtime(frame))
    return Piece("kernel", Report("kernel", "crash", own, text=section.excerpt))


def _lustre(section: Section) -> Piece:
    found = section.headline.groupdict("")
    frames = kernel_stack(section.body, Frame(found["function"], found["file"], int(found["line"])))
    report = Report("kernel", "assertion", frames, detail=found["expression"] or "LBUG")
    return Piece("kernel", replace(report, text=section.excerpt))


def _user_fault(section: Section) -> Piece:
    """The kernel's line on a process that dies. It has no stack, only the faulting address."""
    found = section.headline
    offset = int(found["offset"] or "0", 16) or int(found["ip"], 16) - int(found["start"], 16)
    frame = Frame(f"{found['module']}+{offset:#x}", module=found["module"], offset=hex(offset))
    return Piece("dead process", Report("kernel", "segv", (frame,), text=section.excerpt))


def _refcount(section: Section) -> Piece:
    kind = _REFCOUNT_KINDS[section.headline[1]]
    report = Report("kernel", kind, kernel_stack(section.body), text=section.excerpt)
    return Piece("kernel lead", report)


def _undefined(section: Section) -> Piece:
    frames = kernel_stack(section.body)
    place = Frame("", section.headline["file"], int(section.headline["line"]))
    kind = slug(section.headline["kind"]).replace("behaviour", "behavior")
    return Piece("kernel", Report("UBSan", kind, frames or (place,), text=section.excerpt))


def _bad_address(kind: str, role: str) -> Callable[[Section], Piece]:
    def parse(section: Section) -> Piece:
        null = _NULL.search(section.headline[0] + section.body[:_NULL_IS_WITHIN])
        return _fault("null-dereference" if null else kind, role)(section)

    return parse


def _stall(kind: str) -> Callable[[Section], Piece]:
    def parse(section: Section) -> Piece:
        tick = _TICK.search(section.body, 0, _TICK_IS_WITHIN)
        if tick:
            section = replace(section, body="Call Trace:" + section.body[tick.end() :])
        piece = _fault(kind, "kernel")(section)
        return replace(piece, report=replace(piece.report, sampled=True))

    return parse


def _fault(kind: str, role: str) -> Callable[[Section], Piece]:
    def parse(section: Section) -> Piece:
        frames, access = kernel_stack(section.body), access_in(section.body)
        return Piece(role, Report("kernel", kind, frames, access, text=section.excerpt))

    return parse


def _lead(keywords: str, headline: str, kind: str) -> Format:
    """A line that names the fault; the registers and the trace follow under another."""
    return Format(keywords, headline, _fault(kind, "kernel lead"))


def _whole(keywords: str, headline: str, kind: str) -> Format:
    return Format(keywords, headline, _fault(kind, "kernel"))


def _lockdep(words: str, kind: str) -> Format:
    return _whole(words, f"(?:WARNING|INFO|BUG): {words}", kind)


_DIE_COUNT = r"[0-9a-f]{1,16} (?:ilc:\d )?\[#\d{1,9}\]"
#: Without an address, the words of a page fault are only prose.
_AT = r"(?:[\w,:]{1,16} ){0,9}?(?:(?:0x)?[0-9a-f]{8,16}\b|\( ?null\))"

_IN_A_MODULE = (
    r"ip[ :](?P<ip>[0-9a-f]{1,16}) sp[ :]\w{1,16} error[ :]\w{1,4} in (?P<module>[^\s\[]{1,128})"
    r"\[(?:(?P<offset>[0-9a-f]{1,16}),)?(?P<start>[0-9a-f]{1,16})\+"
)

#: These count only where no headline comes before them. The second is /proc/PID/stack.
BARE_TRACES = (
    Format("Call race:", r"RIP: 0010:(?=\S+\+0x)|Call [Tt]race:", partial(_trace, "crash")),
    Format("[<0>]", r"\[<0>\] (?=\S+\+0x)", partial(_trace, "hang")),
)

FORMATS = (
    Format(
        "BUG:",
        r"BUG: (?P<tool>KASAN|KASan|KMSAN|KFENCE): (?!data-race)"
        r"(?P<kind>[\w-]{1,40}(?: or invalid-free|(?: after)? free| corruption| of bounds access)?)"
        r"(?: (?P<access>read|write))? (?:in|on address) ",
        _sanitizer,
    ),
    Format("KCSAN", r"BUG: KCSAN: data-race in ", _race),
    Format("UBSAN", rf"UBSAN: (?P<kind>[\w-]{{1,40}}|Undefined behaviour) in {_PLACE}", _undefined),
    Format("WARNING:", rf"WARNING: (?:CPU: \d{{1,5}} PID: \d{{1,9}} )?at {_PLACE} ", _warning),
    Format("WARNING", rf"WARNING: (?:\[.{{1,256}}?\] )?{_PLACE} at (?=\S+\+0x)", _warning),
    Format(
        "refcount_t",
        "refcount_t:? ("
        + "|".join(_REFCOUNT_KINDS)
        + r")(?:(?:; [\w -]{1,20})?\.| at (?=\S+\+0x))",
        _refcount,
    ),
    _lead("dereference NULL", rf"ernel NULL pointer dereference,? {_AT}", "null-dereference"),
    Format(
        "nable handle",
        rf"nable to handle (?:page fault|kernel) (?!NULL)(?:pointer dereference in |{_AT})",
        _bad_address("page-fault", "kernel lead"),
    ),
    _lead("guard hit", rf"stack guard page was hit {_AT}", "stack-overflow"),
    Format("BUG kernel", rf"kernel BUG at {_PLACE}!", _bug),
    _lead(
        "corruption list_",
        r"list_(?:add|del) (?:corruption[.,] (?=\w+->)|double add: )",
        "list-corruption",
    ),
    Format(
        "[# protection",
        rf"general protection fault(?:, [^:]{{1,80}})?: {_DIE_COUNT}",
        _bad_address("general-protection-fault", "kernel dump"),
    ),
    # Apart, each starts with a literal, which is many times faster to find.
    *(
        Format("[#", headline, _fault("oops", "kernel dump"))
        for headline in (
            rf"Oops(?:(?: - [\w ]{{1,32}})?: {_DIE_COUNT}|: [\w ]{{1,64}}, sig: \d"
            r"| \[#\d{1,9}\])",
            rf"stack (?:segment|guard page): {_DIE_COUNT}",
            rf"i(?:nvalid opcode|llegal operation): {_DIE_COUNT}",
            rf"monitor event: {_DIE_COUNT}",
            r"Kernel BUG \[#\d{1,9}\]",
        )
    ),
    _whole("[# divide", rf"divide error: {_DIE_COUNT}", "division-by-zero"),
    Format("BUG: lockup", r"BUG: soft lockup (?:- )?CPU", _stall("soft-lockup")),
    Format("INFO: stall", r"INFO: rcu_\w{1,16} (?:self-)?detected stall", _stall("rcu-stall")),
    _whole("BUG: spinlock", r"BUG: spinlock [a-z ]{1,20} on CPU#", "bad-spinlock"),
    _whole("stack-protector:", r"stack-protector: Kernel stack is corrupted", "stack-corruption"),
    _whole("blocked INFO: task", r"INFO: task \S{1,64} blocked for more than \d", "hung-task"),
    _whole(
        "BUG: sleeping", r"BUG: sleeping function called from invalid context at ", "atomic-sleep"
    ),
    _whole("BUG: atomic:", r"BUG: scheduling while atomic: ", "atomic-sleep"),
    _lockdep("possible circular locking dependency detected", "deadlock"),
    _lockdep("possible recursive locking detected", "deadlock"),
    _lockdep("inconsistent lock state", "inconsistent-lock-state"),
    _lockdep("bad unlock balance detected", "bad-unlock"),
    _lockdep("suspicious RCU usage", "suspicious-rcu-usage"),
    Format("[exception", r"\[exception RIP: ([\w.]{1,256})\+\d+\]", _vmcore),
    Format(
        "LBUG",
        rf"\({_PLACE}:(?P<function>\w{{1,256}})\(\)\) "
        r"(?:ASSERTION\( ?(?P<expression>.{1,256}?) ?\) failed.{0,400}?\) )?LBUG",
        _lustre,
    ),
    Format("segfault error", rf"segfault at [0-9a-f]{{1,16}} {_IN_A_MODULE}", _user_fault),
    Format("traps: protection", rf"general protection (?:fault )?{_IN_A_MODULE}", _user_fault),
    Format("/proc/ /stack [<0>]", r"/proc/\S{1,64}/stack ", partial(_trace, "hang")),
    _whole("unreferenced", r"unreferenced object 0x[0-9a-f]{8,16} \(size \d", "memory-leak"),
)
