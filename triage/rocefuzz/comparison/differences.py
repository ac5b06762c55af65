"""Finds where two outputs differ in what the specification fixes."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Iterator, Optional

from rocefuzz.comparison.output import Fact, Fields, Output, Subject
from rocefuzz.export.requests import RECEIVE, Request
from rocefuzz.export.source import Export

_RECEIVE_FLAGS = 0xF
_GIVE_A_LENGTH = ("RDMA_READ", "COMP_SWAP", "FETCH_ADD")


@dataclass(frozen=True)
class Difference:
    subject: Subject
    step: int
    #: None where that side printed nothing of the subject.
    ours: Optional[Fields]
    theirs: Optional[Fields]
    request: Optional[Request] = None


def _fixed(subject: Subject, fact: Fact | None) -> Fields | None:
    """Leaves out the fields whose values are a device's own affair."""
    if fact is None:
        return None
    fields = dict(fact.fields)
    if fields.get("result", "ok") != "ok":
        fields["result"] = "refused"
    if subject.kind == "completion" and "opcode" in fields:
        if fields["opcode"].startswith(RECEIVE):
            # The others tell of offloads.
            fields["flags"] = hex(int(fields["flags"], 0) & _RECEIVE_FLAGS)
        else:
            del fields["flags"]
            if fields["opcode"] not in _GIVE_A_LENGTH:
                del fields["length"]
    return fields


def _request(subject: Subject, export: Export) -> Request | None:
    known = subject.kind in ("post", "completion") and subject.name.isdecimal()
    return export.requests.get(int(subject.name)) if known else None


def _orders(output: Output, other: Output, export: Export) -> dict[Subject, list[Subject]]:
    """Only the completions of one work queue have an order."""
    queues: dict[Subject, list[Subject]] = defaultdict(list)
    for subject, fact in output.facts.items():
        request = _request(subject, export)
        if subject.kind == "completion" and request and subject in other.facts:
            side = "receives" if request.opcode == RECEIVE else "sends"
            if fact.fields["qp"] == other.facts[subject].fields["qp"]:
                queues[Subject("order", fact.fields["qp"], side)].append(subject)
    return queues


def _in_order(ours: Output, theirs: Output, export: Export) -> Iterator[Difference]:
    their_queues = _orders(theirs, ours, export)
    for queue, order in _orders(ours, theirs, export).items():
        if order != their_queues[queue]:
            step = next(ours.facts[a].step for a, b in zip(order, their_queues[queue]) if a != b)
            mine, other = (",".join(s.name for s in ids) for ids in (order, their_queues[queue]))
            yield Difference(queue, step, {"ids": mine}, {"ids": other})


def find(ours: Output, theirs: Output, export: Export) -> list[Difference]:
    """By step. Where one side ended early, only the steps that both finished count."""
    found = list(_in_order(ours, theirs, export))
    last_step = min(len(ours.steps), len(theirs.steps)) - 1
    whole = ours.end == theirs.end == "whole"
    for subject in {**ours.facts, **theirs.facts}:
        mine, other = ours.facts.get(subject), theirs.facts.get(subject)
        first = min(filter(None, (mine, other)), key=lambda fact: fact.step)
        step = first.step
        overflow = Subject("event", first.fields.get("queue", ""), "CQ_ERR")
        if overflow in ours.facts and overflow in theirs.facts and not (mine and other):
            continue
        if not whole and step >= last_step and not (mine and other):
            continue
        if _fixed(subject, mine) != _fixed(subject, other):
            sides = _fixed(subject, mine), _fixed(subject, other)
            found.append(Difference(subject, step, *sides, _request(subject, export)))
    crashed = not {ours.end, theirs.end} <= {"whole", "early"}
    if crashed or (ours.end != theirs.end and not found):
        found.append(Difference(Subject("end", ""), last_step, {"": ours.end}, {"": theirs.end}))
    return sorted(found, key=lambda difference: difference.step)


def _subject_text(difference: Difference) -> str:
    subject, request = difference.subject, difference.request
    if request:
        what = f"{request.opcode} on {request.queue.qp_type} {request.queue}".replace("  ", " ")
        return f"the {subject.kind} of request {subject.name} ({what})"
    detail = subject.detail.partition("#")[0].strip()
    return {
        "call": f"{detail} for {subject.name}".removesuffix(" for -"),
        "event": f"the event {detail} of {subject.name}",
        "order": f"the order of the {detail} of {subject.name}",
        "memory": f"the bytes of {subject.name}",
        "end": "how the program ended",
    }.get(subject.kind, f"the {subject.kind} of {subject.name}")


def describe(difference: Difference, ours: Output, theirs: Output) -> list[str]:
    """Three lines: the place, and what each side gave."""

    def side(fields: Fields | None, other: Fields | None) -> str:
        if fields is None:
            return "none"
        shown = (
            f"{name}={value}".lstrip("=")
            for name, value in fields.items()
            if name not in ("queue", "qp") or (other and other.get(name) != value)
        )
        return " ".join(shown)

    steps = max(ours.steps, theirs.steps, key=len)
    step = steps[difference.step] if 0 <= difference.step < len(steps) else "set-up"
    place = f"step {step}" if step[0].isdigit() else {"last": "at the end"}.get(step, step)
    names = [f"{name}:" for name in ("engine", theirs.device.get("name", "device"))]
    width = max(map(len, names))
    return [
        f"{place}: {_subject_text(difference)}",
        f"  {names[0]:{width}} {side(difference.ours, difference.theirs)}",
        f"  {names[1]:{width}} {side(difference.theirs, difference.ours)}",
    ]
