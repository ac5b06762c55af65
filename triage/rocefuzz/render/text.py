"""Wording and escaping that the renderers share."""

from __future__ import annotations

from collections import Counter

from ..reports import Bucket, Status, Triage
from ..support.console import counted, safe


def printable(text: str) -> str:
    """`text` on one line, with every control or invisible character spelled out."""
    return safe(text, keep="")


def summary(triage: Triage) -> str:
    """Such as "2 buckets from 5 reports"."""
    if not triage.buckets:
        return "No reports found"
    reports = counted(sum(bucket.count for bucket in triage.buckets), "report")
    return f"{counted(len(triage.buckets), 'bucket')} from {reports}"


def remarks(bucket: Bucket) -> list[str]:
    """The bucket's state in a campaign, and how many of its inputs are unreliable."""
    statuses = Counter(member.status for member in bucket.members)
    unreliable = [
        f"{status.value}: {statuses[status]}"
        for status in (Status.FLAKY, Status.NO_LONGER_REPRODUCES)
        if statuses[status]
    ]
    excuse = "allowed" if bucket.allowed else "muted" if bucket.muted else ""
    return list(filter(None, [bucket.state, excuse, *unreliable]))
