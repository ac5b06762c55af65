"""Which memory a report tells of. Two overflows of different buffers are two bugs."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Sequence

from ..model import Frame, Report
from ..owners import split_at_rdma_core
from ..runtime import own_frames, past_allocators
from ..stacks import attached_stack

_PAST = r"is located (?P<distance>\d{1,20}) bytes (?:to the right of|after|(?P<inside>inside of)) "
_HEAP_BLOCK = re.compile(rf"{_PAST}\d+-byte region")
_GLOBAL = re.compile(rf"{_PAST}global variable '(?:[^']{{0,256}}(?:::|\.(?=\w\w)))?(?P<name>\w+)'")
_LOCAL = re.compile(
    r", (?P<end>\d{1,9})\) '(?P<name>\w+)[\w.]*' (?:\(line \d+\) )?<== "
    r"Memory access at offset (?P<offset>\d{1,9}) (?:(?:partially )?overflows|is inside)"
)
_ALLOCATION = re.compile(r"allocated by thread .{1,80}? here:")


def allocated_at(report: Report, stack: Sequence[Frame]) -> Report:
    """The report, with its buffer named by the function that allocated it."""
    site = past_allocators(split_at_rdma_core(own_frames(stack))[1])[:1]
    return replace(report, buffer=site[0].function, allocation=site) if site else report


def with_buffer(report: Report, body: str) -> Report:
    """ASan's report, with the buffer that its text names.

    ASan names the nearest buffer, which is another than the one meant if the access went far, or
    seems to come before it. So where the faulting line is known, only a sure name counts.
    """
    any_distance = not any(frame.line_in_function for frame in report.frames)
    if local := _LOCAL.search(body):
        sure = int(local["offset"]) <= int(local["end"])
        return replace(report, buffer=local["name"]) if sure or any_distance else report
    past = _GLOBAL.search(body) or _HEAP_BLOCK.search(body)
    if not past or not (any_distance or past["inside"] or past["distance"] == "0"):
        return report
    if past.re is _GLOBAL:
        return replace(report, buffer=past["name"])
    allocation = _ALLOCATION.search(body, past.end())
    return allocated_at(report, attached_stack(body[allocation.end() :])) if allocation else report
