"""The trace of code on libibverbs: its processes' calls and results, and the injected faults."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Iterable, Sequence

from rocefuzz.reports import Frame
from rocefuzz.reports.owners import split_at_rdma_core
from rocefuzz.reports.runtime import own_frames
from rocefuzz.reports.stacks import attached_stack
from rocefuzz.running import symbolizer

CALL, INJECTED, RUNS = "app", "injected", "runs"
_WHOLE_RUN = "-"
_LINE = re.compile(r"^(\d+\.\d+) (\S+) (\S+) ?([^\t\n]*)(.*)", re.MULTILINE)
_LINK_FAULTS = ("lost", "duplicated", "delayed", "corrupted", "refused", "marked")
_PACKET = re.compile(r"\S+ > \S+ (.*)")
_PACKET_KINDS = ("tx", "rx", "lost")


@dataclass(frozen=True)
class Event:
    time: str
    #: A process's name, or "-".
    side: str
    kind: str
    text: str
    #: The frames as the target has printed them, each behind a tab.
    stack: str = ""

    def frames(self) -> Sequence[Frame]:
        """Those of the user's own code, innermost first."""
        text = symbolizer.shared().symbolize(self.stack.replace("\t", "\n"))
        stack = attached_stack(" ".join(text.split()) + " ")
        return split_at_rdma_core(own_frames(stack, exact=True))[1]


def place(frame: Frame) -> str:
    """Such as "connect_to, link.c:42"."""
    where = os.path.basename(frame.location)
    return where if frame.function in ("", where) else f"{frame.function}, {where}"


def parse(trace: str, sides: Sequence[str]) -> list[Event]:
    """The events, with a process's name for each node, and link faults as injected ones."""
    names = dict(zip("abcdefghi", sides))
    events, link_is_faulty = [], False
    for time, node, kind, text, stack in _LINE.findall(trace):
        side = names.get(node, node)
        events.append(Event(time, side, kind, text, stack))
        link_is_faulty = link_is_faulty or (kind == "step" and " link_" in text)
        # A packet is lost too if nobody has its address.
        if link_is_faulty and kind in _LINK_FAULTS and (packet := _PACKET.match(text)):
            events.append(Event(time, side, INJECTED, f"the link has {kind} its {packet[1]}"))
    return events


def is_the_users(event: Event) -> bool:
    return event.kind in (CALL, INJECTED) or (event.side == _WHOLE_RUN and event.kind == "finding")


def is_on_a_ladder(event: Event) -> bool:
    return is_the_users(event) or event.kind in _PACKET_KINDS


def lines(events: Iterable[Event]) -> str:
    """As `SECONDS PROCESS TEXT`, where a call ends with its place in the source."""
    places: dict[str, str] = {}

    def line(event: Event) -> str:
        if event.stack not in places:
            frames = event.frames() if event.stack.strip() else ()
            places[event.stack] = f"  [{place(frames[0])}]" if frames else ""
        lead = {CALL: "", INJECTED: "INJECTED: "}.get(event.kind, f"{event.kind} ")
        return f"{event.time} {event.side} {lead}{event.text}".rstrip() + places[event.stack] + "\n"

    return "".join(line(event) for event in events if event.kind != RUNS)
