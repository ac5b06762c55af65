"""Sorts reports into buckets.

Reports with one signature share a bucket. A report that lacks a part of its signature,
because its log was cut short or an optimizer dropped a frame, joins a fuller report's
bucket if exactly one fits it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Iterable, Sequence

from . import hangs, loops, places
from .identity import DEPTH, Signature, is_complete, severity, signature, title
from .model import Bucket, Frame, Member, Report
from .symbols import unqualified

#: A report that could belong to more buckets than this is not compared with them.
_CANDIDATES = 64
#: Different stacks of one bucket that are kept for comparing.
_STACKS = 16
#: Frames that an optimizer may have dropped from among the nearest.
_LOST_FRAMES = 3

#: The innermost frames of a report, each as its function and its line or offset.
_Sites = tuple[tuple[str, str], ...]


@dataclass
class _Group:
    key: Signature
    members: list[Member] = field(default_factory=list)
    stacks: list[_Sites] = field(default_factory=list)


def group(members: Iterable[Member]) -> list[Bucket]:
    """One bucket for each bug, the most severe first. The members' order does not matter."""
    members = list(members)
    loops.gather_samples(member for member in members if member.report.kind in hangs.KINDS)
    by_key: dict[Signature, list[Member]] = defaultdict(list)
    for member in members:
        by_key[signature(member.report)].append(member)
    by_key = places.join_the_vague(places.split_by_lines(_place_unqualified(by_key)))
    buckets = [_bucket(found) for found in _place_fragments(_place_optimized(by_key))]
    tell_titles_apart(buckets)
    return sorted(buckets, key=lambda bucket: (bucket.severity.rank, bucket.title, bucket.id))


def tell_titles_apart(buckets: Sequence[Bucket]) -> None:
    """Where two faults have the same functions, adds the line and the buffer to their titles."""
    keys = [signature(bucket.report).anywhere for bucket in buckets]
    counts = Counter(keys)
    for bucket, key in zip(buckets, keys):
        if counts[key] > 1:
            bucket.title += places.in_words(bucket.report)


def _bucket(found: _Group) -> Bucket:
    reports = (member.report for member in found.members)
    fullest = sorted(
        reports, key=lambda r: (len(r.frames), r.kind, r.detail, r.access), reverse=True
    )
    report = next(report for report in fullest if signature(report) == found.key)
    worst = min((severity(m.report) for m in found.members), key=lambda level: level.rank)
    return Bucket(
        found.key.id, title(report), report.kind, worst, found.key.frames, report, found.members
    )


def _sites(frames: Sequence[Frame]) -> _Sites:
    return tuple(
        (frame.function, f"{frame.file.rpartition('/')[2]}:{frame.line}" if frame.line else "")
        for frame in frames[: DEPTH + _LOST_FRAMES]
    )


def _new_group(key: Signature, members: list[Member]) -> _Group:
    stacks = sorted({_sites(member.report.frames) for member in members})
    return _Group(key, list(members), stacks[-_STACKS:])


def _place_unqualified(by_key: dict[Signature, list[Member]]) -> dict[Signature, list[Member]]:
    """gcc omits the scope of some C++ names. The same names on the same line give it away."""
    homes: dict[tuple[Signature, str], Signature] = {}
    placed: dict[Signature, list[Member]] = defaultdict(list)
    for key in sorted(by_key, key=lambda key: (-"".join(key.frames).count("::"), key)):
        bare = key._replace(
            frames=tuple(map(unqualified, key.frames)), place=unqualified(key.place)
        )
        lines = {line for m in by_key[key] for _, line in _sites(m.report.frames[:1]) if line}
        home = min((homes[bare, line] for line in lines if (bare, line) in homes), default=key)
        homes.update({(bare, line): home for line in lines})
        placed[home] += by_key[key]
    return placed


def _place_optimized(by_key: dict[Signature, list[Member]]) -> list[_Group]:
    """Tail calls and gcc's symbolizer lose frames. The very same source lines give it away."""
    groups = [_new_group(key, members) for key, members in sorted(by_key.items())]
    at_line: dict[tuple[str, str], list[_Group]] = defaultdict(list)
    for found in groups:
        for site in {site for stack in found.stacks for site in stack[:DEPTH] if site[1]}:
            at_line[site].append(found)
    kept = []
    for found in groups:
        fuller = _fuller_groups(found, at_line)
        fullest = [other for other in fuller if not _fuller_groups(other, at_line)]
        if len(fullest) == 1:
            fullest[0].members += found.members
        else:
            kept.append(found)
    return kept


def _fuller_groups(found: _Group, at_line: dict[tuple[str, str], list[_Group]]) -> list[_Group]:
    stacks = [stack[:DEPTH] for stack in found.stacks if len(stack) > 1]
    if not stacks or found.key.other_frames:
        return []
    nearby = at_line.get(stacks[0][0], [])
    return [
        other
        for other in (nearby if len(nearby) <= _CANDIDATES else [])
        if other is not found
        and _same_fault(found.key, other.key)
        and all(any(_lost_from(stack, whole) for whole in other.stacks) for stack in stacks)
    ]


def _lost_from(part: _Sites, whole: _Sites) -> bool:
    """Whether `part` is the start of `whole` with frames left out."""
    rest = iter(whole)
    return part != whole[: len(part)] and all(site[1] and site in rest for site in part)


def _same_fault(one: Signature, other: Signature) -> bool:
    return (one.kind, one.access, one.detail) == (other.kind, other.access, other.detail)


def _place_fragments(groups: list[_Group]) -> list[_Group]:
    kept = []
    index: dict[str, list[_Group]] = defaultdict(list)
    for found in sorted(groups, key=_fullness, reverse=True):
        if not any(is_complete(member.report) for member in found.members):
            _give_away(found, index.get(_terms(found.key)[0], []))
        if found.members:
            kept.append(found)
            for term in {*_terms(found.key), *(stack[0][1] for stack in found.stacks if stack)}:
                index[term].append(found)
    return kept


def _fullness(found: _Group) -> tuple[int, bool, bool, bool, Signature]:
    key = found.key
    functions = len(key.frames + key.other_frames) - _is_only_a_line(key)
    return functions, bool(key.frames), key.kind != "crash", bool(key.access), key


def _terms(key: Signature) -> list[str]:
    """What a fragment may know of this bucket, the most telling first."""
    return [*key.frames[:1], *key.other_frames[:1], f"{key.kind} {key.detail}"]


def _is_only_a_line(key: Signature) -> bool:
    """UBSan names no function unless it is asked for a stack."""
    return len(key.frames) == 1 and key.frames[0].rpartition(":")[2].isdigit()


def _give_away(fragments: _Group, nearby: list[_Group]) -> None:
    """Moves each member to the one group that fits; of several, to that of its very place."""
    if len(nearby) > _CANDIDATES:
        return
    fitting = [other for other in nearby if _starts(fragments.key, other.key)]
    places = [{_place(member.report) for member in other.members} for other in fitting]
    members, fragments.members = fragments.members, []
    for member in members:
        homes = fitting
        if len(fitting) > 1:
            place = _place(member.report)
            homes = [other for other, known in zip(fitting, places) if place and place in known]
        (homes[0] if len(homes) == 1 else fragments).members.append(member)


def _place(report: Report) -> str:
    top = report.frames[0] if report.frames else Frame("")
    return str(top.line or top.offset)


def _starts(part: Signature, whole: Signature) -> bool:
    if part.kind not in (whole.kind, "crash") or part.access not in (whole.access, ""):
        return False
    if part.kind != "crash" and part.detail != whole.detail:
        return False
    if part.place not in (whole.place, "") or part.line not in (whole.line, ""):
        return False
    if part.anywhere == whole.anywhere:
        return False  # `places` has compared their lines.
    return _is_only_a_line(part) or any(
        one[: len(part.frames)] == part.frames
        and other[: len(part.other_frames)] == part.other_frames
        for one, other in ((whole.frames, whole.other_frames), (whole.other_frames, whole.frames))
    )
