"""Tells the known differences of Linux's rxe, and what follows from them, from new ones."""

from __future__ import annotations

import math
from typing import Iterator

from rocefuzz.comparison import rxe
from rocefuzz.comparison.differences import Difference
from rocefuzz.comparison.output import Output, Subject
from rocefuzz.comparison.rxe import Fate, Sight
from rocefuzz.export.requests import RECEIVE, Request
from rocefuzz.export.scene import Thing
from rocefuzz.export.source import Export

NAMES = (*rxe.HABITS, *rxe.PARTINGS)

#: Whether one of these comes depends only on which requests ran.
_FOLLOWING_EVENTS = (
    "QP_ACCESS_ERR QP_REQ_ERR QP_FATAL QP_LAST_WQE_REACHED SRQ_LIMIT_REACHED COMPLETION".split()
)


def _fates(ours: Output, theirs: Output, export: Export) -> Iterator[Fate]:
    for request in export.requests.values():
        subject = Subject("completion", str(request.id))
        mine, other = (
            s.facts[subject].fields if subject in s.facts else {} for s in (ours, theirs)
        )
        qp = export.qps.get({**other, **mine}.get("qp", ""), request.queue)
        yield Fate(request, qp, mine.get("status", ""), other.get("status", ""))


def _sights(found: list[Difference], fates: dict[Request, Fate], export: Export) -> Iterator[Sight]:
    refusals = (d for d in found if d.theirs == {"result": "refused"})
    kept = [export.qps[d.subject.name] for d in refusals if "ibv_destroy_qp" in d.subject.detail]
    for difference in found:
        completes = difference.subject.kind == "completion"
        fate = fates[difference.request] if difference.request and completes else None
        yield Sight(
            difference, fate.qp if fate else export.qps.get(difference.subject.name), fate, kept
        )


def _after_habits(sight: Sight, names: set[str]) -> Sight | None:
    """What is left of a difference, if anything."""
    difference, theirs = sight.difference, sight.difference.theirs
    for name, habit in rxe.HABITS.items():
        if theirs != difference.ours and (changed := habit(sight, theirs)) != theirs:
            names.add(name)
            theirs = changed
    return None if theirs == difference.ours else sight


def _connection(qp: Thing, export: Export) -> list[Thing]:
    """The QPs that exchange messages with this one, and itself."""
    return [
        other
        for other in export.qps.values()
        if qp in (other, other.partner)
        or other is qp.partner
        or other.qp_type == qp.qp_type == "UD"
    ]


def _follows(sight: Sight, start: Fate, lasts: bool, export: Export) -> bool:
    """Whether a difference is one that a parting at `start` can cause."""
    difference, fate, first = sight.difference, sight.fate, start.request.step
    qps = _connection(start.qp, export)
    reset = next((step for step in start.qp.resets if step > first), math.inf)
    if fate:
        receive = fate.request.opcode == RECEIVE
        if not receive and fate.ours == fate.theirs:
            return False
        if not lasts:
            overtaken = fate.ours in ("SUCCESS", "") and fate.theirs in ("WR_FLUSH_ERR", "")
            return fate is start or (overtaken and fate.request.step == first and fate.qp in qps)
        # An SRQ keeps the receives that one side has not used, even over a reset.
        shared = any(qp.srq is fate.request.queue for qp in qps)
        within = fate.qp in qps and fate.request.step < reset
        return difference.step >= first and (shared or within)
    if not lasts or not first <= difference.step <= reset:
        return False
    if difference.subject.kind == "state":
        return sight.qp in qps
    owners = {str(thing) for qp in qps for thing in (qp, *qp.uses)}
    return sight.is_event(*_FOLLOWING_EVENTS) and difference.subject.name in owners


def sort(
    found: list[Difference], ours: Output, theirs: Output, export: Export
) -> tuple[list[Difference], list[str]]:
    """The new differences, and the names of the known ones."""
    if theirs.device.get("vendor") != rxe.VENDOR:
        return found, []
    names: set[str] = set()
    fates = {fate.request: fate for fate in _fates(ours, theirs, export)}
    left = [s for sight in _sights(found, fates, export) if (s := _after_habits(sight, names))]
    for name, parting in rxe.PARTINGS.items():
        for start in filter(parting.begins_with, fates.values()):
            explained = [s for s in left if _follows(s, start, parting.lasts, export)]
            # Only a request that ran on one side alone can leave memory different.
            ran = [
                s.fate
                for s in explained
                if s.fate and {s.fate.ours, s.fate.theirs} & {"SUCCESS", ""}
            ]
            ran += [start] if start.request.beyond_window or not start.theirs else []
            buffers = {buffer for fate in ran for buffer in fate.request.buffers}
            explained += (s for s in left if s.difference.subject.name in buffers)
            names.update([name] if explained else [])
            left = [sight for sight in left if sight not in explained]
    return [sight.difference for sight in left], [name for name in NAMES if name in names]
