"""Which bug a report tells of: its signature, id, title and severity.

Users store ids. Whatever changes the id of a report that is read correctly today, here, in
`runtime` or in `owners`, needs a new ID_VERSION, and a migration as `first_id` gives one.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from dataclasses import replace
from itertools import groupby
from typing import Callable, NamedTuple, Sequence, cast

from . import hangs
from .model import Frame, Report, Severity
from .owners import split_at_rdma_core
from .runtime import inside_the_harness

ID_VERSION = 2
#: The faulting function and its two nearest callers.
DEPTH = 3
#: Without symbols the sanitizer's own frames cannot be told, and may fill the first places.
_DEPTH_WITHOUT_SYMBOLS = 8
#: An id's digits: first for all that a log shows, and then for the line within the function.
_LOG_DIGITS = 8
_NO_LINE = "0000"

#: Names that depend on the memory layout or the tool's version, rather than on the bug.
_SAME_KIND = {
    "stack-buffer-underflow": "stack-buffer-overflow",
    "dynamic-stack-buffer-overflow": "stack-buffer-overflow",
    "slab-use-after-free": "use-after-free",
    "null-ptr-deref": "null-dereference",
    "general-protection-fault": "page-fault",
    "user-memory-access": "page-fault",
    "wild-memory-access": "page-fault",
}
#: For these only some tools tell the access, or it depends on the instructions chosen.
_ANY_ACCESS = {"segv", "bus-error", "null-dereference", "page-fault"}
#: Wrapping adds white space to an expression, and undoing quotes may take these from it.
_NOT_IN_A_DETAIL = re.compile(r"[\s>+|]")

_POSTING_VERB = re.compile(r"roce_post_(?:send|recv|srq_recv)")
_POSTING_WRAPPER = re.compile(r"(?:\w+_)?post")
#: This check fails in whoever drops the last reference, not in whoever failed to take one.
_BYSTANDER_CHECK = "refcount-zero-on-live"

#: Their functions may be named as rdma-core's are.
_KERNEL_TOOLS = {"kernel", "KASAN", "KMSAN", "KCSAN", "KFENCE"}
_DEADLOCK_CHECKS = {"misuse-deadlock", "misuse-wait-for-ended-server"}
#: These have no one faulting line.
_ANY_LINE = {*hangs.KINDS, "stack-overflow", "data-race"}
#: The kernel prints no expression for these, so only the line tells two in a function apart.
_NAMED_BY_LINE = {"warning", "kernel-bug"}

_CORRUPTING = re.compile(r"after-(free|return|scope)|(double|bad|invalid)-free|corrupt|refcount")
_OUT_OF_BOUNDS = re.compile(r"buffer-|out-of-bounds|poison|wild|container-|page-fault|unknown-")
_MILD = re.compile(
    r"leak$|timeout|^hang$|out-of-memory|too-big|integer-overflow|shift|conversion|misaligned"
    r"|float-cast|^exit$|null-argument"
)


class Signature(NamedTuple):
    """All that a bucket's id rests on."""

    kind: str
    access: str
    detail: str
    frames: tuple[str, ...]
    other_frames: tuple[str, ...]
    #: The buffer, a check's case, or the line of a kernel's warning.
    place: str = ""
    #: The faulting line within its function.
    line: str = ""

    @property
    def id(self) -> str:
        """The bucket id: the scheme's version and a digest."""
        line = max(_digest(self.line)[: len(_NO_LINE)], "0001") if self.line else _NO_LINE
        return f"{ID_VERSION}-{_digest(self[:-1])[:_LOG_DIGITS]}{line}"

    @property
    def anywhere(self) -> Signature:
        """The same fault at any place in its function. Edits to that function keep it."""
        return self._replace(place="", line="")


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _fault(report: Report, nearest: Callable[[Sequence[Frame]], tuple[str, ...]]) -> Signature:
    if poster := _posting(report):
        return Signature("buffer-overflow", report.access, "", poster, ())
    if report.detail.startswith(_BYSTANDER_CHECK):
        return Signature(report.kind, "", report.detail, (), ())
    frames = _cycle(report.frames) if report.kind == "stack-overflow" else ()
    frames, other = frames or nearest(report.frames), nearest(report.other_frames)
    if other and other < frames and report.kind == "data-race":
        frames, other = other, frames
    kind = _SAME_KIND.get(report.kind, report.kind)
    access = "" if kind in _ANY_ACCESS else report.access
    return Signature(kind, access, _NOT_IN_A_DETAIL.sub("", report.detail), frames, other)


def signature(report: Report) -> Signature:
    """What is left of a report without all that varies between runs and builds."""
    # Kept in the report, as cached_property would: hashing one costs as much as this.
    kept = vars(report)
    if "signature" not in kept:
        kept["signature"] = _signature(report)
    return cast(Signature, kept["signature"])


def _signature(report: Report) -> Signature:
    key = _fault(report, _nearest if report.tool in _KERNEL_TOOLS else _nearest_of_the_program)
    if not has_one_place(report):
        return key
    top = faulting_frame(report)
    place, line = report.buffer or report.case, report.told_apart_by
    if report.kind in _NAMED_BY_LINE and top.line:
        place = f"{top.file.rpartition('/')[2]}:{top.line}"
    allocation = report.allocation[0] if report.allocation else Frame("")
    if allocation.function == top.function and allocation.line and top.line:
        place += (
            f"{top.line - allocation.line:+}"  # Even a log shows this line within the function.
        )
    elif top.line_in_function:
        line = f"{top.line_in_function} {allocation.line_in_function}"
    return key._replace(place=place, line=line)


def is_a_hang(report: Report) -> bool:
    """Whether the program never ended, by a timeout's account or a check's."""
    return report.kind in hangs.KINDS or report.detail in _DEADLOCK_CHECKS


def has_one_place(report: Report) -> bool:
    """Whether the faulting line and the buffer belong to the bug, and not to chance."""
    by_chance = report.kind in _ANY_LINE or report.detail.startswith(_BYSTANDER_CHECK)
    return not (by_chance or _posting(report))


def faulting_frame(report: Report) -> Frame:
    """The innermost frame of the program's own code; an empty one if there is none."""
    return next(iter(_own(report)), Frame(""))


def _own(report: Report) -> Sequence[Frame]:
    return report.frames if report.tool in _KERNEL_TOOLS else split_at_rdma_core(report.frames)[1]


def bucket_id(report: Report) -> str:
    """The id of the report's bucket, such as "2-5f0c2a9be417"."""
    return signature(report).id


def id_in_a_log(bucket: str) -> str:
    """The id that a bucket's fault has in a log, which does not show its line in the function."""
    return bucket[: -len(_NO_LINE)] + _NO_LINE


def first_id(report: Report) -> str:
    """The id that version 1 of the scheme gave the report, for the mutes that users keep."""
    if report.tool == "check" and report.other_frames:
        report = replace(report, frames=report.other_frames, other_frames=())
    key = _fault(replace(report, kind="crash") if report.kind == "hang" else report, _nearest)
    return f"1-{_digest(key[:5])[:12]}"


def is_complete(report: Report) -> bool:
    """Whether the report has all that its id rests on, or was cut short before that."""
    if report.kind == "crash" or (report.kind == "data-race" and not report.other_frames):
        return False
    if report.kind.endswith(("buffer-overflow", "after-free")) and not report.access:
        return False
    own = _own(report)
    inner = inside_the_harness(own)
    return len(inner) < len(own) or len(_names(inner)) >= DEPTH


def title(report: Report) -> str:
    """A line such as "stack-out-of-bounds read in rxe_post_send"."""
    key = signature(report)
    what = " ".join(
        filter(None, (report.kind, key.access, report.detail, report.case and f"({report.case})"))
    )
    where = " / ".join(stack[0] for stack in (key.frames, key.other_frames) if stack)
    return f"{what} in {where}" if where else what


def severity(report: Report) -> Severity:
    """High where memory is corrupted, low for exhaustion and arithmetic, else medium."""
    if _MILD.search(report.kind):
        return Severity.LOW
    if _CORRUPTING.search(report.kind) or report.detail.startswith("refcount-"):
        return Severity.HIGH
    if _OUT_OF_BOUNDS.search(report.kind) and report.access == "write":
        return Severity.HIGH
    return Severity.MEDIUM


def _names(frames: Sequence[Frame]) -> list[str]:
    """One name for each run of a function: recursion, and the parts a compiler splits off."""
    names = (frame.function or frame.location.rpartition("/")[2] for frame in frames)
    return [name for name, _ in groupby(names)]


def _nearest(frames: Sequence[Frame]) -> tuple[str, ...]:
    names = _names(inside_the_harness(frames))
    symbols = any("+0x" not in name for name in names)
    return tuple(names[: DEPTH if symbols else _DEPTH_WITHOUT_SYMBOLS])


def _nearest_of_the_program(frames: Sequence[Frame]) -> tuple[str, ...]:
    """rdma-core's frames only name the call that the program made."""
    call, own = split_at_rdma_core(frames)
    return (*_names(call), *_nearest(own))


def _posting(report: Report) -> tuple[str, ...]:
    """For a read past a work request: the faulting function, the verb, and who posted it.

    A request is the poster's memory, on its stack or the heap, and may be too small for its
    opcode. The verb's helpers would push the poster out of the nearest callers.
    """
    if report.access != "read" or not report.kind.endswith("buffer-overflow"):
        return ()
    names = _names(inside_the_harness(report.frames))
    verb = next((i for i, name in enumerate(names) if _POSTING_VERB.fullmatch(name)), None)
    if verb is None:
        return ()
    posters = [name for name in names[verb + 1 :] if not _POSTING_WRAPPER.fullmatch(name)]
    return tuple(dict.fromkeys([names[0], names[verb], *posters[:1]]))


def _cycle(frames: Sequence[Frame]) -> tuple[str, ...]:
    """The functions of a runaway recursion. Which of them meets the stack's end is chance."""
    calls = Counter(frame.function for frame in frames)
    return tuple(sorted(name for name, count in calls.items() if count > 2))[:DEPTH]
