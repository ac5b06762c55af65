"""Cuts the log of a verbs target down to one finding, as the author of the code needs it."""

from __future__ import annotations

import re
from itertools import takewhile

from .identity import bucket_id
from .model import Report
from .owners import harness_frames
from .reader import read_text
from .runtime import own_frames
from .stacks import attached_stack, parse_frame

_START = re.compile(
    r"ASSERTION FAILED: |^(?:==\d+== ?(?:ERROR|WARNING): |.*: runtime error: |Caught signal \d"
    r"|.*: Assertion .* failed|terminate called |thread .* panicked at )",
    re.MULTILINE,
)
#: One log may hold several of these, each a finding of its own.
_PART = re.compile(
    r"^(?:(?:D|Ind)irect leak of .*\n(?: +#.*\n)+|.*: runtime error: (?:.*\n)+?SUMMARY: .*\n)",
    re.MULTILINE,
)
#: A check ends the target by a trap, which a sanitizer or libFuzzer reports in turn.
_TRAP = re.compile(r"^(?:\w+Sanitizer:DEADLYSIGNAL|==\d+== ?ERROR: )", re.MULTILINE)
_END = re.compile(r"^SUMMARY: .*\n", re.MULTILINE)
_NOISE = re.compile(
    r"^(?:={20,}|\w+Sanitizer:DEADLYSIGNAL|\w+Sanitizer can not provide .*|==\d+==ABORTING"
    r"|NOTE: libFuzzer has .*| +Combine libFuzzer .*|ALARM: working .*| +and the timeout value .*"
    r"|rocefuzz: .*|INFO: .*|Running: .*|MS: \d.*|artifact_prefix=.*)\n",
    re.MULTILINE,
)
_STACK = re.compile(r"^ +#0 .*\n(?: +#[1-9]\d* .*\n)*", re.MULTILINE)
_NUMBER = re.compile(r" +#\d+ ")
_OUTSIDE = re.compile(r"_start|_*libc_start_\w+|LLVMFuzzerTestOneInput|rf_vb_fiber_begin")
_RUN_AGAIN = "rocefuzz: running again: "
OUTPUT = re.compile(r"^The output of the (\w+):$", re.MULTILINE)


def _without_the_harness(stack: re.Match[str]) -> str:
    """The program's frames, after the function of a runtime that the innermost has called."""
    texts = _NUMBER.split(stack[0])[1:]
    parsed = [(text, frame) for text in texts if (frame := parse_frame(text))]
    frames = [frame for _, frame in parsed]
    own = {frame.location for frame in own_frames(frames, exact=True)}
    own -= {frame.location for frame in harness_frames(frames)}
    inside = list(takewhile(lambda pair: not _OUTSIDE.fullmatch(pair[1].function), parsed))
    kept = [at for at, (_, frame) in enumerate(inside) if frame.location in own]
    if not kept:
        return stack[0]
    called = [at for at in range(kept[0]) if _is_a_runtimes(frames[at].function, frames[at].file)]
    numbered = enumerate([*called[-1:], *kept])
    return "".join(f"    #{number} {inside[at][0]}" for number, at in numbered)


def _is_a_runtimes(function: str, file: str) -> bool:
    return bool(function) and not re.search(r"/(?:fuzzers/verbs|engine/shim)/", file)


def _without_the_trap(text: str) -> str:
    """A check that has printed no stack needs the trap's."""
    trap = _TRAP.search(text)
    if not trap:
        return text
    message, stack = text[: trap.start()], _STACK.search(text, trap.start())
    return message if attached_stack(message) or not stack else message + stack[0]


def split(log: str, report: Report) -> tuple[str, str]:
    """What was printed before the report, and the report."""
    bucket, parts = bucket_id(report), list(_PART.finditer(log))
    own = [part for part in parts if bucket in map(bucket_id, read_text(part[0]))]
    starts = list(_START.finditer(log))
    check = [start for start in starts if start[0].startswith("ASSERTION")]
    if report.tool == "check" and check:
        at = check[-1].start()
        text = _without_the_trap(log[at:])
    elif own:
        at = own[0].start() if report.tool != "LSan" or not starts else starts[-1].start()
        heading = log[at:].partition("\n")[0] + "\n\n" if at < own[0].start() else ""
        text = heading + own[0][0]
    else:
        at = starts[0].start() if starts else 0
        end = _END.search(log, at)
        text = log[at : end.end() if end else None]
    before = _NOISE.sub("", _PART.sub("", log[:at].partition(_RUN_AGAIN)[0]))
    return before.strip(), _NOISE.sub("", _STACK.sub(_without_the_harness, text)).strip()


def printed_by(log: str, report: Report) -> str:
    """For a report that does not end its process: the whole program in whose output it stands."""
    for part in _PART.finditer(log) if report.tool == "UBSan" else ():
        if bucket_id(report) in map(bucket_id, read_text(part[0])):
            return "".join(OUTPUT.findall(log, 0, part.start())[-1:])
    return ""
