"""What triage deals in: frames, reports, and the buckets that hold them."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any, Mapping

from ..support.errors import UserError


class LogError(UserError):
    """A log is damaged or passes a stated limit; the message says which."""


class Severity(str, enum.Enum):
    """How urgent a fault looks, most urgent first."""

    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"

    @property
    def rank(self) -> int:
        """A sort key: 0 is the most urgent."""
        return list(Severity).index(self)


class Status(str, enum.Enum):
    """What is known about a member's ability to bring its fault back."""

    LOGGED = "logged"
    REPRODUCES = "reproduces"
    FLAKY = "flaky"
    NO_LONGER_REPRODUCES = "no longer reproduces"


@dataclass(frozen=True)
class Frame:
    """One call on a stack. What the log does not say is empty or 0."""

    function: str
    file: str = ""
    line: int = 0
    module: str = ""
    offset: str = ""
    #: The line counted from the function's first, which edits elsewhere leave alone. Only a run
    #: of ours knows it, from the target's debug information.
    line_in_function: int = 0

    @property
    def location(self) -> str:
        """The most exact place known: in the source, or else in a binary."""
        if self.file:
            return f"{self.file}:{self.line}" if self.line else self.file
        return "+".join(part for part in (self.module, self.offset) if part)


@dataclass(frozen=True)
class Report:
    """One fault, as one log tells it."""

    tool: str
    kind: str
    #: The program's own frames, innermost first, without those of runtimes.
    frames: tuple[Frame, ...] = ()
    #: "read", "write", or empty.
    access: str = ""
    #: What tells faults in one function apart: a check's name or expression.
    detail: str = ""
    #: The stack of a data race's other access.
    other_frames: tuple[Frame, ...] = ()
    #: The start of the report, without colours, quoting and time stamps.
    text: str = ""
    #: More than 1 where it also stands for repeats that were only counted.
    copies: int = 1
    #: The memory that was misused: a variable's name, or the function that allocated it.
    buffer: str = ""
    #: Where that memory was allocated.
    allocation: tuple[Frame, ...] = ()
    #: What a check's message has in backticks, such as a status or a kind of object.
    case: str = ""
    #: Of a hang: the stack is one sample of running code, and may end in any of a loop's helpers.
    sampled: bool = False
    #: Its source lines, where they alone tell it from another report of the same triage.
    told_apart_by: str = ""

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Report:
        """The report that `dataclasses.asdict` described; TypeError if it is not one."""
        fields = dict(data)
        for stack in ("frames", "other_frames", "allocation"):
            fields[stack] = tuple(Frame(**frame) for frame in data.get(stack, ()))
        return cls(**fields)


@dataclass
class Member:
    """A report, and the log or crash input that it came from."""

    report: Report
    path: str
    status: Status = Status.LOGGED
    #: The fuzz target that ran the input.
    target: str = ""
    #: A shell command that brings the fault back.
    reproduce: str = ""
    #: The input as protobuf text.
    program: str = ""
    #: The run's trace, one `SECONDS NODE KIND DETAILS` event a line.
    trace: str = ""


@dataclass
class Bucket:
    """All the reports of one bug."""

    id: str
    title: str
    kind: str
    severity: Severity
    #: The functions that the id rests on, innermost first.
    frames: tuple[str, ...]
    #: The report that stands for the bucket.
    report: Report
    members: list[Member] = field(default_factory=list)
    #: What a campaign knows of it, such as "new" or "fixed"; else empty.
    state: str = ""
    muted: bool = False
    #: Whether it counts as muted because --allow covers it.
    allowed: bool = False

    @property
    def count(self) -> int:
        """The number of reports, with the repeats that were only counted."""
        return sum(member.report.copies for member in self.members)

    @property
    def example(self) -> Member | None:
        """The member to show: the shortest program, of those that reproduce."""
        return min(self.members, key=_unfitness) if self.members else None


def _unfitness(member: Member) -> tuple[bool, bool, int]:
    return not member.program, member.status is not Status.REPRODUCES, len(member.program)


@dataclass(frozen=True)
class Note:
    """A file that is in no bucket, and why: "no report", for example."""

    path: str
    reason: str


@dataclass
class Triage:
    """The whole result of a triage, as the renderers take it."""

    buckets: list[Bucket] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
