"""Sorts the reports of one fault in one function by where in it they happened.

Reports know different amounts of that: a run of ours knows the line within the function, a whole
log knows the buffer, and one that was cut short knows only a line of the file.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Iterable, Mapping

from .identity import Signature, faulting_frame, has_one_place, signature
from .model import Member, Report

Groups = dict[Signature, list[Member]]


def source_line(report: Report) -> str:
    """The faulting line of the program's own code, such as "ring.c:21"; empty if unknown."""
    frame = faulting_frame(report)
    return f"{frame.file.rpartition('/')[2]}:{frame.line}" if frame.line else ""


def in_words(report: Report) -> str:
    """The end of a title, such as " at ring.c:21, on the block from pool.c:9"."""
    line = source_line(report)
    buffer = f"the block from {_allocation_line(report)}" if report.allocation else report.buffer
    return (f" at {line}" if line else "") + (f", on {buffer}" if buffer else "")


def _allocation_line(report: Report) -> str:
    site = report.allocation[0]
    return site.location.rpartition("/")[2] if site.line else site.function


def knows_more(full: Signature, vague: Signature) -> bool:
    """Whether `full` is `vague` with more of its place known, and nothing against it."""
    agree = all(
        a == b or not (a and b) for a, b in ((full.place, vague.place), (full.line, vague.line))
    )
    more = (bool(full.line), bool(full.place)) > (bool(vague.line), bool(vague.place))
    return agree and more and full.anywhere == vague.anywhere


def fuller_bucket(report: Report, buckets: Mapping[str, Report]) -> str:
    """The id of the one bucket that faults on the report's line and knows more; else empty."""
    key, line = signature(report), source_line(report)
    same_line = (id for id, other in buckets.items() if line and source_line(other) == line)
    fuller = [id for id in same_line if knows_more(signature(buckets[id]), key)]
    return fuller[0] if len(fuller) == 1 else ""


def join_the_vague(groups: Groups) -> Groups:
    """A report joins the one bucket that knows more of its place, and has its source line."""
    kin: dict[Signature, list[Signature]] = defaultdict(list)
    for key in sorted(groups, key=lambda key: (not key.line, not key.place, key)):
        kin[key.anywhere].append(key)
    placed: Groups = defaultdict(list)
    for keys in kin.values():
        lines: dict[Signature, set[str]] = {}
        for key in keys:
            fuller = [other for other in lines if knows_more(other, key)]
            for member in groups[key]:
                line = source_line(member.report)
                homes = [other for other in fuller if not line or lines[other] & {line, ""}]
                home = homes[0] if len(homes) == 1 else key
                placed[home].append(member)
                if home == key:
                    lines.setdefault(key, set()).add(line)
    return placed


def _lines(report: Report) -> str:
    return source_line(report) + (f" {_allocation_line(report)}" if report.allocation else "")


def _lines_below(report: Report) -> set[tuple[str, int]]:
    """An edit that moved the faulting line would have moved these too."""
    top = faulting_frame(report)
    lowest = max(f.line for f in (top, *report.allocation) if f.file == top.file)
    return {(f.function, f.line) for f in report.frames if f.file == top.file and f.line > lowest}


def _show_two_faults(reports: Iterable[Report]) -> bool:
    places: dict[tuple[str, int], set[str]] = defaultdict(set)
    for report in reports:
        for line in _lines_below(report):
            places[line].add(_lines(report))
    return any(len(found) > 1 for found in places.values())


def split_by_lines(groups: Groups) -> Groups:
    """Logs of one source that fault on different lines of a function tell of different bugs."""
    placed: Groups = defaultdict(list)
    for key, members in groups.items():
        own = [m.report for m in members if has_one_place(m.report) and source_line(m.report)]
        alike = [report for report in own if report.allocation] or own
        if key.line or len(members) == 1 or not _show_two_faults(alike):
            placed[key] += members
            continue
        for member in members:
            member.report = replace(member.report, told_apart_by=_lines(member.report))
            placed[signature(member.report)].append(member)
    return placed
