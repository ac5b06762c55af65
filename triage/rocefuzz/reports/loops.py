"""Finds the loop that several samples of one hang were taken in."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Iterable, Iterator, Sequence

from .model import Frame, Member
from .runtime import inside_the_harness, is_entry

#: A function is taken for the loop if samples fell in so many of its callees. With two, they may
#: as well be two hangs.
_HELPERS = 3


def common_callers(stacks: Iterable[Sequence[Frame]]) -> tuple[Frame, ...]:
    """The outer frames whose functions all the stacks share, innermost first."""
    shared = []
    for frames in zip(*(stack[::-1] for stack in stacks)):
        if len({frame.function or frame.offset for frame in frames}) > 1:
            break
        shared.append(frames[0])
    return tuple(shared[::-1])


@dataclass
class _Call:
    """A node in the tree of all the stacks."""

    members: list[Member] = field(default_factory=list)
    callees: dict[str, _Call] = field(default_factory=lambda: defaultdict(_Call))

    def samples(self) -> Iterator[Member]:
        yield from (member for member in self.members if member.report.sampled)
        for callee in self.callees.values():
            yield from callee.samples()

    def find_loops(self, depth: int) -> bool:
        """Cuts the samples below each loop back to it. Returns whether it has found one."""
        explained = [callee.find_loops(depth + 1) for callee in self.callees.values()]
        helpers = explained.count(False)
        if not depth or not (helpers >= _HELPERS or (helpers and self.members)):
            return any(explained) or any(not member.report.sampled for member in self.members)
        for member in self.samples():
            frames = member.report.frames
            inner = len(_own(frames)) - depth
            member.report = replace(member.report, frames=frames[max(0, inner) :])
        return True


def _own(frames: Sequence[Frame]) -> Sequence[Frame]:
    """With the entry point, which may hold the loop."""
    inner = len(inside_the_harness(frames))
    return frames[: inner + (inner < len(frames) and is_entry(frames[inner]))]


def gather_samples(members: Iterable[Member]) -> None:
    """Gives the samples of each loop that loop's stack, and so one id."""
    roots: dict[str, _Call] = defaultdict(_Call)
    for member in members:
        call = roots[member.report.kind]
        for frame in reversed(_own(member.report.frames)):
            call = call.callees[frame.function]
        call.members.append(member)
    for root in roots.values():
        root.find_loops(0)
