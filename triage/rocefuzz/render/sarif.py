"""SARIF 2.1.0, for code scanning services and editors: one result for each open bucket.

GitHub opens an alert for every result, whatever its `suppressions` or `baselineState`, and closes
one whose result has gone. It knows an alert again by its rule, file and `primaryLocationLineHash`.
"""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Sequence
from urllib.parse import quote

from ..reports import Bucket, Frame, Severity, Triage
from ..reports.identity import signature
from ..support.console import counted
from ..support.layout import TARGET_PREFIX
from .text import printable

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_LEVELS = {Severity.HIGH: "error", Severity.MEDIUM: "error", Severity.LOW: "warning"}
_BASELINES = {"new": "new", "back again": "new", "known": "unchanged"}
_HELP = (
    "The alert names its bucket, and the command that replays it if there is an input. With "
    "--trace, that command prints every event and packet; with --gdb, it stops at the fault. To "
    "accept the bug for now, run `rocefuzz buckets --mute ID --mutes FILE`, and give --mutes FILE "
    "to later runs."
)


def render_sarif(triage: Triage, root: Path | None = None) -> str:
    """The log. Files under `root`, by default the working folder, get relative paths."""
    root = (root or Path.cwd()).resolve()
    buckets = [bucket for bucket in triage.buckets if not bucket.muted and bucket.state != "fixed"]
    kinds = sorted(set(map(_kind, buckets)))
    notes = [{"level": "note", "message": _message(f"{n.path}: {n.reason}")} for n in triage.notes]
    run = {
        "tool": {"driver": {"name": "rocefuzz", "rules": list(map(_rule, kinds))}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notes}],
        "results": [_result(bucket, kinds.index(_kind(bucket)), root) for bucket in buckets],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _kind(bucket: Bucket) -> str:
    """The kind that the id rests on. One bug's reports may name it differently from run to run."""
    return signature(bucket.report).kind


def _rule(kind: str) -> dict[str, object]:
    name = kind.replace("-", " ")
    return {
        "id": kind,
        "shortDescription": _message(name),
        "fullDescription": _message(
            f"A run of the code ended in a report of this kind: {name}. "
            "One alert stands for all the reports of one bug."
        ),
        "help": _message(_HELP),
    }


def _message(text: str) -> dict[str, str]:
    """Escapes what SARIF would take for a link or a placeholder."""
    text = re.sub(r"[\[\]]", r"\\\g<0>", printable(text))
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _targets(bucket: Bucket) -> list[str]:
    return sorted({TARGET_PREFIX + member.target for member in bucket.members if member.target})


def _summary(bucket: Bucket) -> str:
    callers = "".join(f", called from {name}" for name in bucket.frames[1:])
    text = f"{bucket.title}{callers} ({counted(bucket.count, 'report')}). Bucket {bucket.id}."
    if targets := _targets(bucket):
        text += f" Found by {', '.join(targets)}."
    command = bucket.example.reproduce if bucket.example else ""
    return f"{text} To replay it: {command}" if command else text


def _result(bucket: Bucket, rule: int, root: Path) -> dict[str, object]:
    stacks = [s for s in dict.fromkeys((bucket.report.frames, bucket.report.other_frames)) if s]
    paths = dict.fromkeys(member.path for member in bucket.members)
    result: dict[str, object] = {
        "ruleId": _kind(bucket),
        "ruleIndex": rule,
        "level": _LEVELS[bucket.severity],
        "message": _message(_summary(bucket)),
        "locations": [_location(_place(bucket, root), root)],
        "stacks": [{"frames": [{"location": _location(f, root)} for f in s]} for s in stacks],
        "codeFlows": [_calls(s, root) for s in stacks if any(frame.file for frame in s)],
        "partialFingerprints": {
            "primaryLocationLineHash": bucket.id,
            f"rocefuzzBucket/v{bucket.id.partition('-')[0]}": bucket.id,
        },
        "occurrenceCount": max(1, bucket.count),
        "attachments": [{"artifactLocation": _artifact(path, root)} for path in paths],
        "properties": {
            "bucket": bucket.id,
            "severity": bucket.severity.value,
            "targets": _targets(bucket),
        },
    }
    if bucket.state in _BASELINES:
        result["baselineState"] = _BASELINES[bucket.state]
    return result


def _place(bucket: Bucket, root: Path) -> Frame:
    """Where the alert is shown: the innermost of the id's frames, in the checkout if one is.

    Further callers and the names of logs vary from run to run. So a bucket without a source file
    gets a name that is made of its id.
    """
    frames = [*bucket.report.frames, *bucket.report.other_frames]
    named = [
        frame
        for name in bucket.frames
        for frame in frames
        if frame.file and name in (frame.function, frame.location.rpartition("/")[2])
    ]
    paths = ((frame, _path(frame.file, root)) for frame in named)
    own = [frame for frame, path in paths if not path.is_absolute() and os.path.isfile(root / path)]
    return [*own, *named, Frame("", f"buckets/{bucket.id}")][0]


def _calls(stack: Sequence[Frame], root: Path) -> dict[str, object]:
    """A stack as GitHub shows one: as a path from the outermost call to the fault."""
    steps: list[dict[str, dict[str, object]]] = [
        {"location": {**_location(frame, root), "message": _message(frame.function or frame.file)}}
        for frame in reversed(stack)
        if frame.file
    ]
    return {"threadFlows": [{"locations": steps}]}


def _location(frame: Frame, root: Path) -> dict[str, object]:
    location: dict[str, object] = {}
    if frame.file:
        location["physicalLocation"] = {
            "artifactLocation": _artifact(frame.file, root),
            "region": {"startLine": frame.line or 1},
        }
    if frame.function:
        location["logicalLocations"] = [{"name": frame.function, "kind": "function"}]
    return location


def _path(name: str, root: Path) -> Path:
    """Relative to `root` if it lies there, also where the build went through a symbolic link."""
    path = Path(os.path.normpath(name))
    real = Path(os.path.realpath(path)) if path.is_absolute() and "\0" not in name else path
    return real.relative_to(root) if real.is_relative_to(root) else path


def _artifact(name: str, root: Path) -> dict[str, str]:
    path = _path(name, root)
    return {"uri": path.as_uri() if path.is_absolute() else quote(os.fsencode(path))}
