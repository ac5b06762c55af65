"""The JSON document."""

from __future__ import annotations

import json
from dataclasses import asdict

from ..reports import ID_VERSION, Bucket, Member, Triage

FORMAT_VERSION = 1


def render_json(triage: Triage, **more: object) -> str:
    """The whole triage, and `more` fields. It is ASCII, so it is safe on a terminal too."""
    document = {
        "version": FORMAT_VERSION,
        "id_version": ID_VERSION,
        "buckets": [_bucket(bucket) for bucket in triage.buckets],
        "unbucketed": [asdict(note) for note in triage.notes],
        **more,
    }
    return json.dumps(document, indent=2) + "\n"


def _bucket(bucket: Bucket) -> dict[str, object]:
    report, example = bucket.report, bucket.example
    return {
        "id": bucket.id,
        "title": bucket.title,
        "kind": bucket.kind,
        "access": report.access or None,
        "detail": report.detail or None,
        "severity": bucket.severity.value,
        "state": bucket.state or None,
        "muted": bucket.muted,
        "count": bucket.count,
        "frames": [frame.function or frame.location for frame in report.frames],
        "id_frames": bucket.frames,
        "stack": [asdict(frame) for frame in report.frames],
        "other_stack": [asdict(frame) for frame in report.other_frames],
        "text": report.text,
        "program": (example and example.program) or None,
        "reports": [_member(member) for member in bucket.members],
    }


def _member(member: Member) -> dict[str, object]:
    return {
        "path": member.path,
        "tool": member.report.tool,
        "status": member.status.value,
        "copies": member.report.copies,
        "target": member.target or None,
        "reproduce": member.reproduce or None,
    }
