"""SARIF 2.1.0, for code scanning services and editors: one result for each bucket."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Sequence
from urllib.parse import quote

from ..reports import ID_VERSION, Bucket, Frame, Severity, Triage
from .text import counted, printable

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_LEVELS = {Severity.HIGH: "error", Severity.MEDIUM: "error", Severity.LOW: "warning"}
_BASELINES = {"new": "new", "back again": "new", "known": "unchanged", "fixed": "absent"}


def render_sarif(triage: Triage, root: Path | None = None) -> str:
    """The log. Files under `root`, by default the working folder, get relative paths."""
    root = root or Path.cwd()
    kinds = sorted({bucket.kind for bucket in triage.buckets})
    rules = [{"id": kind, "shortDescription": {"text": kind.replace("-", " ")}} for kind in kinds]
    notes = [{"level": "note", "message": _message(f"{n.path}: {n.reason}")} for n in triage.notes]
    run = {
        "tool": {"driver": {"name": "rocefuzz", "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notes}],
        "results": [_result(bucket, kinds.index(bucket.kind), root) for bucket in triage.buckets],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _message(text: str) -> dict[str, str]:
    """Escapes what SARIF would take for a link or a placeholder."""
    text = re.sub(r"[\[\]]", r"\\\g<0>", printable(text))
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _result(bucket: Bucket, rule: int, root: Path) -> dict[str, object]:
    report = bucket.report
    paths = list(dict.fromkeys(member.path for member in bucket.members))
    callers = "".join(f", called from {name}" for name in bucket.frames[1:])
    result: dict[str, object] = {
        "ruleId": bucket.kind,
        "ruleIndex": rule,
        "level": _LEVELS[bucket.severity],
        "message": _message(f"{bucket.title}{callers} ({counted(bucket.count, 'report')})"),
        "locations": [_location(report.frames[0] if report.frames else Frame(""), root, paths)],
        "stacks": [
            _stack(s, root) for s in dict.fromkeys((report.frames, report.other_frames)) if s
        ],
        "partialFingerprints": {f"rocefuzzBucket/v{ID_VERSION}": bucket.id},
        "occurrenceCount": max(1, bucket.count),
        "attachments": [{"artifactLocation": _artifact(path, root)} for path in paths],
        "suppressions": [{"kind": "external"}] if bucket.muted else [],
        "properties": {"bucket": bucket.id, "severity": bucket.severity.value},
    }
    if bucket.state in _BASELINES:
        result["baselineState"] = _BASELINES[bucket.state]
    return result


def _stack(frames: Sequence[Frame], root: Path) -> dict[str, object]:
    return {"frames": [{"location": _location(frame, root)} for frame in frames]}


def _location(frame: Frame, root: Path, logs: Sequence[str] = ()) -> dict[str, object]:
    """Code scanning needs a file for each result; failing a source file, its log serves."""
    location: dict[str, object] = {}
    if frame.file or logs:
        physical: dict[str, object] = {"artifactLocation": _artifact(frame.file or logs[0], root)}
        if frame.file and frame.line:
            physical["region"] = {"startLine": frame.line}
        location["physicalLocation"] = physical
    if frame.function:
        location["logicalLocations"] = [{"name": frame.function, "kind": "function"}]
    return location


def _artifact(name: str, root: Path) -> dict[str, str]:
    path = Path(os.path.normpath(name))
    if path.is_relative_to(root):
        path = path.relative_to(root)
    return {"uri": path.as_uri() if path.is_absolute() else quote(os.fsencode(path))}
