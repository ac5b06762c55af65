"""Sorts reports into buckets."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterable, Iterator

from .identity import Signature, is_complete, severity, signature, title
from .model import Bucket, Frame, Member, Report

#: A cut-short report that could belong to more buckets than this is not compared with them.
_CANDIDATES = 64


def group(members: Iterable[Member]) -> list[Bucket]:
    """One bucket for each bug, the most severe first. The members' order does not matter.

    A report that was cut short joins a fuller one's bucket, if only one fits it.
    """
    groups: dict[Signature, list[Member]] = defaultdict(list)
    for member in members:
        groups[signature(member.report)].append(member)
    buckets = [_bucket(key, found) for key, found in _with_fragments_placed(groups).items()]
    return sorted(buckets, key=lambda bucket: (bucket.severity.rank, bucket.title, bucket.id))


def _bucket(key: Signature, members: list[Member]) -> Bucket:
    own = (member.report for member in members if signature(member.report) == key)
    report = max(own, key=lambda r: (len(r.frames), r.kind, r.detail, r.access))
    worst = min((severity(member.report) for member in members), key=lambda level: level.rank)
    return Bucket(key.id, title(report), report.kind, worst, key.frames, report, members)


def _with_fragments_placed(groups: dict[Signature, list[Member]]) -> dict[Signature, list[Member]]:
    placed: dict[Signature, list[Member]] = {}
    index: dict[str, list[Signature]] = defaultdict(list)
    sites: dict[Signature, set[str]] = {}
    for key in sorted(groups, key=_fullness, reverse=True):
        members = groups[key]
        if not any(is_complete(member.report) for member in members):
            nearby = index.get(next(_index_terms(key)), [])
            fitting = [k for k in nearby if _fits(key, k)] if len(nearby) <= _CANDIDATES else []
            homes = [_home(member.report, key, fitting, sites) for member in members]
            for member, home in zip(members, homes):
                if home:
                    placed[home].append(member)
            members = [member for member, home in zip(members, homes) if not home]
        if members:
            placed[key] = members
            sites[key] = {_site(m.report.frames[0]) for m in members if m.report.frames}
            for term in {*_index_terms(key), *map(_line_term, _tops(members))}:
                index[term].append(key)
    return placed


def _fullness(key: Signature) -> tuple[int, bool, bool, bool, Signature]:
    frames = sum(":" not in name or "::" in name for name in key.frames + key.other_frames)
    return frames, key.kind != "crash", bool(key.access), bool(key.frames), key


def _index_terms(key: Signature) -> Iterator[str]:
    """What a fragment may know of this bucket, the most telling first."""
    yield from key.frames[:1]
    yield from key.other_frames[:1]
    yield f"{key.kind} {key.detail}"


def _tops(members: list[Member]) -> set[Frame]:
    return {member.report.frames[0] for member in members if member.report.frames}


def _line_term(frame: Frame) -> str:
    """How a report without a function, as UBSan's often is, names this frame."""
    return f"{frame.file.rpartition('/')[2]}:{frame.line}"


def _site(frame: Frame) -> str:
    return _line_term(frame) if frame.line else frame.offset


def _fits(part: Signature, whole: Signature) -> bool:
    if part.kind not in (whole.kind, "crash") or part.access not in (whole.access, ""):
        return False
    if part.detail != whole.detail:
        return False
    if len(part.frames) == 1 and part.frames[0].rpartition(":")[2].isdigit():
        return True  # The index has matched its file and line.
    return any(
        one[: len(part.frames)] == part.frames
        and other[: len(part.other_frames)] == part.other_frames
        for one, other in ((whole.frames, whole.other_frames), (whole.other_frames, whole.frames))
    )


def _home(
    report: Report, key: Signature, fitting: list[Signature], sites: dict[Signature, set[str]]
) -> Signature | None:
    """The one bucket that fits; of several, the one that faults at the very same place."""
    if len(fitting) > 1 and key.frames:
        fitting = [whole for whole in fitting if _site(report.frames[0]) in sites[whole]]
    return fitting[0] if len(fitting) == 1 else None
