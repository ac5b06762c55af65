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
        qp = export.things.get({**other, **mine}.get("qp", ""), request.queue)
        yield Fate(request, qp, mine.get("status", ""), other.get("status", ""))


def _sights(found: list[Difference], fates: dict[Request, Fate], export: Export) -> Iterator[Sight]:
    refusals = (d for d in found if d.theirs == {"result": "refused"})
    kept = [export.things[d.subject.name] for d in refusals if "ibv_destroy_qp" in d.subject.detail]
    for difference in found:
        completes = difference.subject.kind == "completion"
        fate = fates[difference.request] if difference.request and completes else None
        thing = fate.qp if fate else export.things.get(difference.subject.name)
        yield Sight(difference, thing, fate, kept)


def _is_habit(sight: Sight, names: set[str]) -> bool:
    """Whether habits explain all of a difference. It adds the names of those that it shows."""
    ours, theirs = sight.difference.ours, sight.difference.theirs
    for name, habit in rxe.HABITS.items():
        if theirs != ours and (changed := habit(sight, theirs)) != theirs:
            names.add(name)
            theirs = changed
    return theirs == ours


def _connection(qp: Thing, export: Export) -> list[Thing]:
    """The QPs that can exchange messages with this one, and itself."""
    others = export.things.values()
    if qp.qp_type == "UD":
        return [other for other in others if other.qp_type == "UD"]
    return [other for other in others if qp in (other, other.partner) or other is qp.partner]


def _is_overtaken(sight: Sight, start: Fate, qps: list[Thing]) -> bool:
    """Whether it is the request `start`, or one of its step that rxe's flush has overtaken."""
    fate = sight.fate
    if not fate or fate.request.step != start.request.step or fate.qp not in qps:
        return False
    return fate is start or (fate.ours in ("SUCCESS", "") and fate.theirs in ("WR_FLUSH_ERR", ""))


def _follows(sight: Sight, start: Fate, qps: list[Thing]) -> bool:
    """Whether a difference is one that a lasting parting at `start` can cause."""
    subject, step, fate = sight.difference.subject, sight.difference.step, sight.fate
    reset = next((at for at in start.qp.resets if at > start.request.step), math.inf)
    if step < start.request.step:
        return False
    if fate:
        # An SRQ keeps the receives that one side has not used, even over a reset.
        shared = any(qp.srq is fate.request.queue for qp in qps)
        comparable = fate.request.opcode != RECEIVE and fate.ours == fate.theirs
        return not comparable and (shared or (fate.qp in qps and fate.request.step < reset))
    if subject.kind == "state" or subject.detail.startswith("ibv_modify_qp"):
        return step < reset and sight.thing in qps
    owners = [thing for qp in qps for thing in (qp, *qp.uses)]
    return step <= reset and sight.is_event(*_FOLLOWING_EVENTS) and sight.thing in owners


def _explained(left: list[Sight], start: Fate, lasts: bool, export: Export) -> list[Sight]:
    qps = _connection(start.qp, export)
    found = [sight for sight in left if (_follows if lasts else _is_overtaken)(sight, start, qps)]
    # Only a request that may have run on one side alone can leave memory different.
    fates = [sight.fate for sight in found if sight.fate]
    ran = [fate for fate in fates if {fate.ours, fate.theirs} & {"SUCCESS", ""}]
    ran += [start] if start.request.beyond_window or not start.theirs else []
    buffers = {buffer for fate in ran for buffer in fate.request.buffers}
    return found + [sight for sight in left if sight.difference.subject.name in buffers]


def sort(
    found: list[Difference], ours: Output, theirs: Output, export: Export
) -> tuple[list[Difference], list[str]]:
    """The new differences, and the names of the known ones."""
    if theirs.device.get("vendor") != rxe.VENDOR:
        return found, []
    names: set[str] = set()
    fates = {fate.request: fate for fate in _fates(ours, theirs, export)}
    left = [sight for sight in _sights(found, fates, export) if not _is_habit(sight, names)]
    for name, parting in rxe.PARTINGS.items():
        for start in filter(parting.begins_with, fates.values()):
            if explained := _explained(left, start, parting.lasts, export):
                names.add(name)
                left = [sight for sight in left if sight not in explained]
    return [sight.difference for sight in left], [name for name in NAMES if name in names]
