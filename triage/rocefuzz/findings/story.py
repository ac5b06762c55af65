"""The report of a finding in code on libibverbs: what went wrong, where, and after which faults."""

from __future__ import annotations

import collections
import linecache
import re
from dataclasses import dataclass, replace
from typing import Iterator, Sequence

from rocefuzz.reports import Frame, Report, excerpts, title
from rocefuzz.reports.identity import faulting_frame
from rocefuzz.running import call_trace
from rocefuzz.running.call_trace import Event
from rocefuzz.running.replay import Runner

_FAULTS_SHOWN = 6
_CALLERS_SHOWN = 3
_CALLS_SHOWN = 12
_OUTPUT_LINES_SHOWN = 60
_SOURCE_WIDTH = 100
#: A ladder has no room for more.
_TRACE_LINES_KEPT = 3000
_ENTRY = re.compile(r"rf_verbs_(client|server)")
#: The steps that change the order of events, but have no one place at which they do so.
_ORDERING_STEPS = ("schedule", "wait")


@dataclass(frozen=True)
class Story:
    #: Empty for a target that does not run code on libibverbs.
    text: str
    #: The end of the run, for a ladder diagram.
    trace: str = ""
    #: The excused findings that the run has gone past on its way, as --allow takes them.
    behind: Sequence[str] = ()


def _source(frame: Frame, indent: str) -> list[str]:
    text = linecache.getline(frame.file, frame.line).strip() if frame.file else ""
    return [f"{indent}| {text[:_SOURCE_WIDTH]}"] if text else []


def _headline(report: Report, side: str) -> list[str]:
    frame = faulting_frame(report)
    what = title(report).removeprefix("assertion " * (report.tool == "check"))
    lines = [f"In the {side}: {what}" if side else f"Found: {what}"]
    return lines + ([f"  at {call_trace.place(frame)}", *_source(frame, "  ")] * bool(frame.file))


def _faults(events: Sequence[Event]) -> Iterator[str]:
    """Each kind of fault once, where it came last."""
    injected = [event for event in events if event.kind == call_trace.INJECTED]
    counts = collections.Counter((event.side, event.text) for event in injected)
    latest = list({(event.side, event.text): event for event in injected}.values())
    steps = {event.text.split()[-1] for event in events if event.kind == "step"}
    ordering = [step for step in _ORDERING_STEPS if step in steps]
    yield "Injected before that:" if latest or ordering else "No fault was injected."
    for event in latest[:_FAULTS_SHOWN]:
        count, frames = counts[event.side, event.text], event.frames()
        yield f"  In the {event.side}, {event.text}" + f" ({count} times)" * (count > 1)
        if frames:
            yield f"    at {' < '.join(map(call_trace.place, frames[:_CALLERS_SHOWN]))}"
            yield from _source(frames[0], "    ")
    if len(latest) > _FAULTS_SHOWN:
        yield f"  {len(latest) - _FAULTS_SHOWN} more, which `rocefuzz repro --trace` shows"
    if ordering:
        yield f"  The timing of the steps {' and '.join(ordering)}"


def _side(report: Report, log: str, events: Sequence[Event]) -> str:
    """A leak is noticed after the run, so the stack says more than the trace."""
    named = [found[1] for frame in report.frames if (found := _ENTRY.fullmatch(frame.function))]
    running = [event.side for event in events if event.kind == call_trace.RUNS]
    return named[0] if named else excerpts.printed_by(log, report) or "".join(running[-1:])


def _join(*parts: Sequence[str]) -> str:
    return "\n\n".join("\n".join(part) for part in parts if any(part)) + "\n"


def from_log(log: str, report: Report) -> Story:
    """As much as a campaign's log tells. What stands before the report may be other inputs'."""
    return Story(_join(_headline(report, _side(report, log, ())), [excerpts.split(log, report)[1]]))


def _compose(log: str, report: Report, events: Sequence[Event]) -> str:
    output, text = excerpts.split(log, report)
    side = _side(report, log, events)
    calls = [event for event in events if call_trace.is_the_users(event) and event.side == side]
    last = call_trace.lines(calls[-_CALLS_SHOWN:]).splitlines()
    printed = output.splitlines()[-_OUTPUT_LINES_SHOWN:]
    return _join(
        _headline(report, side),
        list(_faults(events)),
        [text],
        [f"The last calls of the {side}:", *(f"  {line}" for line in last)] * bool(last),
        ["The output of this run:"] * (bool(printed) and not excerpts.OUTPUT.match(printed[0]))
        + printed,
    )


def _end_of(trace: str) -> str:
    return "".join(trace.splitlines(keepends=True)[-_TRACE_LINES_KEPT:])


def tell(runner: Runner, data: bytes, bucket: str) -> Story | None:
    """Runs the input once more, up to this finding. None if that does not come."""
    target = runner.target
    outcome = replace(runner, target=target.stopping_at(bucket)).record(data)
    if bucket not in outcome.findings:
        return None
    if not target.sides:
        return Story("", _end_of(outcome.trace))
    events = call_trace.parse(outcome.trace, target.sides)
    drawn = list(filter(call_trace.is_on_a_ladder, events))[-_TRACE_LINES_KEPT:]
    behind = [target.excuses.word_for(id, one.report) for id, one in outcome.passed_over.items()]
    return Story(
        _compose(outcome.log, outcome.findings[bucket], events),
        call_trace.lines(drawn),
        list(dict.fromkeys(filter(None, behind))),
    )
