"""Tells the known differences of Linux's rxe, and what follows from them, from new ones."""

from __future__ import annotations

import math
from typing import Iterator

from rocefuzz.comparison import rxe
from rocefuzz.comparison.differences import Difference
from rocefuzz.comparison.output import Output, Subject
from rocefuzz.comparison.rxe import Completion, Mismatch
from rocefuzz.export.objects import Resource
from rocefuzz.export.requests import RECEIVE, Request
from rocefuzz.export.source import Export

NAMES = (*rxe.QUIRKS, *rxe.DIVERGENCES)

#: Whether one of these comes depends only on which requests ran.
_FOLLOWING_EVENTS = (
    "QP_ACCESS_ERR QP_REQ_ERR QP_FATAL QP_LAST_WQE_REACHED SRQ_LIMIT_REACHED COMPLETION".split()
)


def _completions(ours: Output, theirs: Output, export: Export) -> Iterator[Completion]:
    for request in export.requests.values():
        subject = Subject("completion", str(request.id))
        mine, other = (
            s.facts[subject].fields if subject in s.facts else {} for s in (ours, theirs)
        )
        qp = export.resources.get({**other, **mine}.get("qp", ""), request.queue)
        yield Completion(request, qp, mine.get("status", ""), other.get("status", ""))


def _mismatchs(
    found: list[Difference], completions: dict[Request, Completion], export: Export
) -> Iterator[Mismatch]:
    refusals = (d for d in found if d.theirs == {"result": "refused"})
    kept = [
        export.resources[d.subject.name] for d in refusals if "ibv_destroy_qp" in d.subject.detail
    ]
    for difference in found:
        completes = difference.subject.kind == "completion"
        completion = completions[difference.request] if difference.request and completes else None
        resource = completion.qp if completion else export.resources.get(difference.subject.name)
        yield Mismatch(difference, resource, completion, kept)


def _is_quirk(mismatch: Mismatch, names: set[str]) -> bool:
    """Whether quirks explain all of a difference. It adds the names of those that it shows."""
    ours, theirs = mismatch.difference.ours, mismatch.difference.theirs
    for name, quirk in rxe.QUIRKS.items():
        if theirs != ours and (changed := quirk(mismatch, theirs)) != theirs:
            names.add(name)
            theirs = changed
    return theirs == ours


def _connection(qp: Resource, export: Export) -> list[Resource]:
    """The QPs that can exchange messages with this one, and itself."""
    others = export.resources.values()
    if qp.qp_type == "UD":
        return [other for other in others if other.qp_type == "UD"]
    return [other for other in others if qp in (other, other.partner) or other is qp.partner]


def _is_overtaken(mismatch: Mismatch, start: Completion, qps: list[Resource]) -> bool:
    """Whether it is the request `start`, or one of its step that rxe's flush has overtaken."""
    completion = mismatch.completion
    if not completion or completion.request.step != start.request.step or completion.qp not in qps:
        return False
    return completion is start or (
        completion.ours in ("SUCCESS", "") and completion.theirs in ("WR_FLUSH_ERR", "")
    )


def _follows(mismatch: Mismatch, start: Completion, qps: list[Resource]) -> bool:
    """Whether a difference is one that a lasting divergence at `start` can cause."""
    subject, step, completion = (
        mismatch.difference.subject,
        mismatch.difference.step,
        mismatch.completion,
    )
    reset = next((at for at in start.qp.resets if at > start.request.step), math.inf)
    if step < start.request.step:
        return False
    if completion:
        # An SRQ keeps the receives that one side has not used, even over a reset.
        shared = any(qp.srq is completion.request.queue for qp in qps)
        comparable = completion.request.opcode != RECEIVE and completion.ours == completion.theirs
        return not comparable and (
            shared or (completion.qp in qps and completion.request.step < reset)
        )
    if subject.kind == "state" or subject.detail.startswith("ibv_modify_qp"):
        return step < reset and mismatch.resource in qps
    owners = [resource for qp in qps for resource in (qp, *qp.uses)]
    return step <= reset and mismatch.is_event(*_FOLLOWING_EVENTS) and mismatch.resource in owners


def _explained(
    left: list[Mismatch], start: Completion, lasts: bool, export: Export
) -> list[Mismatch]:
    qps = _connection(start.qp, export)
    found = [
        mismatch
        for mismatch in left
        if (_follows if lasts else _is_overtaken)(mismatch, start, qps)
    ]
    # Only a request that may have run on one side alone can leave memory different.
    completions = [mismatch.completion for mismatch in found if mismatch.completion]
    ran = [
        completion
        for completion in completions
        if {completion.ours, completion.theirs} & {"SUCCESS", ""}
    ]
    ran += [start] if start.request.beyond_window or not start.theirs else []
    buffers = {buffer for completion in ran for buffer in completion.request.buffers}
    return found + [mismatch for mismatch in left if mismatch.difference.subject.name in buffers]


def sort(
    found: list[Difference], ours: Output, theirs: Output, export: Export
) -> tuple[list[Difference], list[str]]:
    """The new differences, and the names of the known ones."""
    if theirs.device.get("vendor") != rxe.VENDOR:
        return found, []
    names: set[str] = set()
    completions = {
        completion.request: completion for completion in _completions(ours, theirs, export)
    }
    left = [
        mismatch
        for mismatch in _mismatchs(found, completions, export)
        if not _is_quirk(mismatch, names)
    ]
    for name, divergence in rxe.DIVERGENCES.items():
        for start in filter(divergence.begins_with, completions.values()):
            if explained := _explained(left, start, divergence.lasts, export):
                names.add(name)
                left = [mismatch for mismatch in left if mismatch not in explained]
    return [mismatch.difference for mismatch in left], [name for name in NAMES if name in names]
