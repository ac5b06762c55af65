"""Lays out a run's trace as a ladder diagram: a rail for each node, an arrow for each packet."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import dataclass, field

#: The fault is at the trace's end, so that is the part to keep.
ROWS = 300
_RAILS = 9
_RAIL_SPACING = 400
_MARGIN = 110
_NOTE_WIDTH = 400
_ROW_HEIGHT = 24
_HEADING_HEIGHT = 52
_LABEL_LENGTH = 56
_NOTE_LENGTH = 56

_EVENT = re.compile(r"(?P<time>\d+\.\d+) +(?P<node>\S+) +(?P<kind>\S+) *(?P<details>.*)")
_PACKET = re.compile(r"(?P<source>\S+) > (?P<destination>\S+) *(?P<label>.*)")
_ADDRESSES = re.compile(r"(?<=ed )\S+[.:]\S+ > \S+ ")
_CALL = re.compile(r"(?P<text>.*?) +\[(?:.*, )?(?P<line>.{1,24})\]")
_INJECTED = "INJECTED: "
_WORDY = re.compile(rf"{_INJECTED}|RDMA_CM_EVENT_| \((?:ibv|rdma)_\w+\)")
_PACKET_KINDS = ("tx", "rx", "lost")
#: The node of a program's steps and phases, which are drawn across all the rails.
_WHOLE_RUN = "-"
#: Events that would crowd out the packets. Just before the fault, they are shown too.
_DETAIL = re.compile(
    r"(?:read|write|app_write|buffer|buffer_freed|free|begin|take_recv|notify) |.* ok$"
)
_DETAILED_END = 8
#: The simulator's addresses, for a run that ends before a packet arrives at one.
_SIMULATED_NODES = {
    f"{prefix}{number}": node
    for prefix in ("192.0.2.", "2001:db8::")
    for number, node in enumerate(("a", "b", "peer"), start=1)
}
_PROGRAM_STARTS = "phase program"


@dataclass
class _Event:
    time: str
    node: str
    kind: str
    text: str
    source: str = ""
    destination: str = ""


@dataclass(frozen=True)
class Rail:
    """A node's vertical line."""

    x: int
    name: str
    address: str


@dataclass(frozen=True)
class Row:
    """A packet from `x` to `to`, or with `to` equal to `x`, an event at a node."""

    y: int
    x: int
    to: int
    time: str
    #: "delivered", "lost", "sent" (still under way at the end), "arrived", "note", "injected"
    #: or "heading".
    fate: str
    label: str
    full_text: str
    #: Whether a label at a rail goes to its left.
    leftward: bool


@dataclass
class Ladder:
    """Everything to draw, in pixels."""

    width: int = 0
    height: int = 0
    rails: list[Rail] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    omitted: int = 0


def lay_out(trace: str) -> Ladder | None:
    """The diagram of a trace's last rows; None if it has no event. Other lines are ignored."""
    events = [event for event in map(_parse, trace.splitlines()) if event]
    events = _after_the_set_up(events)
    early, last = events[:-_DETAILED_END], events[-_DETAILED_END:]
    events = [e for e in early if not (e.kind == "note" and _DETAIL.match(e.text))] + last
    if all(event.node == _WHOLE_RUN for event in events):
        return None
    owners = _owners(events)
    steps = _steps(events)
    shown = steps[-ROWS:]
    rails = _rails(shown, owners)
    rows = [_row(i, event, owners, rails) for i, event in enumerate(shown)]
    return Ladder(
        width=max(rail.x for rail in rails.values()) + _NOTE_WIDTH,
        height=_HEADING_HEIGHT + (len(rows) + 1) * _ROW_HEIGHT,
        rails=list(rails.values()),
        rows=rows,
        omitted=len(steps) - len(shown),
    )


def _parse(line: str) -> _Event | None:
    event = _EVENT.match(line.strip())
    if not event:
        return None
    time, node, kind, details = event.groups()
    packet = _PACKET.match(details) if kind in _PACKET_KINDS else None
    if not packet:
        text = _ADDRESSES.sub("", f"{kind} {details}".strip())
        return _Event(time, node, "heading" if node == _WHOLE_RUN else "note", text)
    return _Event(time, node, kind, packet["label"], packet["source"], packet["destination"])


def _after_the_set_up(events: list[_Event]) -> list[_Event]:
    """Leaves out the calls that make every run's first objects, unless the run ended among them."""
    start = next((i for i, event in enumerate(events) if event.text == _PROGRAM_STARTS), 0)
    return [e for i, e in enumerate(events) if i > start or not start or e.kind in _PACKET_KINDS]


def _owners(events: list[_Event]) -> dict[str, str]:
    """The node that has each address."""
    owners = {e.source: e.node for e in events if e.kind == "tx"}
    owners.update({e.destination: e.node for e in events if e.kind == "rx"})
    lettered = any(event.node in _SIMULATED_NODES.values() for event in events)
    return {**owners, **{k: n for k, n in _SIMULATED_NODES.items() if lettered and k not in owners}}


def _steps(events: list[_Event]) -> list[_Event]:
    """The events in order, each with its fate as its kind.

    A packet's arrival or loss is drawn in its sender's row, if nothing at its receiver
    came between. Otherwise it has a row of its own too, since the order may be the bug.
    """
    steps: list[_Event] = []
    in_flight: dict[tuple[str, str, str], deque[tuple[int, _Event]]] = {}
    last_row: dict[str, int] = {}
    for event in events:
        waiting = in_flight.setdefault((event.source, event.destination, event.text), deque())
        if event.kind == "tx":
            event.kind = "sent"
            waiting.append((len(steps), event))
        elif event.kind in _PACKET_KINDS and waiting:
            row, sent = waiting.popleft()
            sent.kind = "lost" if event.kind == "lost" else "delivered"
            if event.kind == "lost":
                continue
            if last_row.get(event.node, row) <= row:
                last_row[event.node] = row
                continue
            event.kind = "arrived"
        elif event.kind == "rx":
            event.kind = "delivered"
        last_row[event.node] = len(steps)
        steps.append(event)
    return steps


def _ends(event: _Event, owners: dict[str, str]) -> tuple[str, str]:
    if event.kind in ("note", "arrived", "heading"):
        return event.node, event.node
    return owners.get(event.source, event.source), owners.get(event.destination, event.destination)


def _rails(events: list[_Event], owners: dict[str, str]) -> dict[str, Rail]:
    """Nodes by name, then bare addresses. Any beyond the limit share the last rail."""
    nodes = set(owners.values())
    ends = {end for event in events for end in _ends(event, owners)} - {_WHOLE_RUN}
    names = sorted(ends or {""}, key=lambda name: (name not in nodes, name))
    if len(names) > _RAILS:
        names[_RAILS - 1 :] = ["others"]
    addresses = {node: address for address, node in reversed(owners.items())}
    return {
        name: Rail(_MARGIN + _NOTE_WIDTH + i * _RAIL_SPACING, name, addresses.get(name, ""))
        for i, name in enumerate(names)
    }


def _label(text: str, room: int) -> str:
    """A user's call keeps its source line, and gives up its details first."""
    place = ""
    if call := _CALL.fullmatch(text):
        text, place = _WORDY.sub("", call["text"]), f" {call['line']}"
        room = max(room - len(place), room // 2)
    return (text if len(text) <= room else text[: room - 1] + "\u2026") + place


def _row(number: int, event: _Event, owners: dict[str, str], rails: dict[str, Rail]) -> Row:
    places = [rail.x for rail in rails.values()]
    x, to = (rails[end].x if end in rails else places[-1] for end in _ends(event, owners))
    text = event.text
    if x == to and event.kind in ("arrived", "sent", "delivered", "lost"):
        text = f"{'rx' if event.kind == 'arrived' else 'loopback ' + event.kind} {text}"
    room = _NOTE_LENGTH if x == to else _LABEL_LENGTH
    y = _HEADING_HEIGHT + (number + 1) * _ROW_HEIGHT
    fate = "injected" if text.startswith(_INJECTED) else event.kind
    return Row(y, x, to, event.time, fate, _label(text, room), text, leftward=x == places[0])
