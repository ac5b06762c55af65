"""Reads crash reports out of any log, and sorts them into one bucket for each bug.

The way of a log: `decode` (bytes to text), `clean` (undo colours, quoting and
wrapping), `sections` (cut at each headline), `formats` (parse each section),
`sequels` (join the sections that tell of one fault), `identity` and `buckets`.
"""

from .buckets import group
from .decode import looks_like_text
from .identity import ID_VERSION, bucket_id, first_id, severity, title
from .model import Bucket, Frame, LogError, Member, Note, Report, Severity, Status, Triage
from .reader import read_reports, read_text

__all__ = [
    "ID_VERSION",
    "Bucket",
    "Frame",
    "LogError",
    "Member",
    "Note",
    "Report",
    "Severity",
    "Status",
    "Triage",
    "bucket_id",
    "first_id",
    "group",
    "looks_like_text",
    "read_reports",
    "read_text",
    "severity",
    "title",
]
