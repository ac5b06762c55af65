"""What `rocefuzz pcap check` prints."""

from __future__ import annotations

from operator import itemgetter
from typing import Iterator

from rocefuzz.captures.reader import Reading, Record
from rocefuzz.support.console import counted

FORMAT_VERSION = 1
_FRAMES_SHOWN = 5


def summarize(reading: Reading) -> Record:
    """The verdict as `--json` gives it."""
    counts, verdict = reading.counts, reading.records["verdict"][0]
    return {
        "version": FORMAT_VERSION,
        "frames": counts["frames"],
        "packets": counts["packets"],
        "judged": verdict["judged"],
        "partly_judged": verdict["partly_judged"],
        "not_judged": counts["packets"] - verdict["judged"],
        "unreadable_frames": counts["unreadable"],
        "finding_count": verdict["findings"],
        "findings": sorted(reading.records["finding"], key=itemgetter("frame")),
        "notes": reading.records["note"],
        "unjudged": reading.records["unjudged"],
        "error": counts["error"] or None,
    }


def _remark(label: str, remark: Record) -> str:
    where = f"{counted(remark['packets'], 'packet')}, from frame {remark['first_frame']}"
    return f"{label}: {remark['name']} ({where}): {remark['meaning']}"


def _finding(finding: Record) -> str:
    line = f"frame {finding['frame']}: {finding['check']}: {finding['details']}"
    if finding["packets"] == 1:
        return line
    frames = ", ".join(map(str, finding["frames"][:_FRAMES_SHOWN]))
    more = ", ..." if finding["packets"] > _FRAMES_SHOWN else ""
    return f"{line} ({finding['packets']} packets of this flow: frames {frames}{more})"


def lines(summary: Record) -> Iterator[str]:
    """The verdict as text."""
    yield from map(_finding, summary["findings"])
    listed = sum(finding["packets"] for finding in summary["findings"])
    if unlisted := summary["finding_count"] - listed:
        yield f"and {unlisted} more of the same faults, in other flows"
    for note in summary["notes"]:
        yield _remark("note", note)
    for reason in summary["unjudged"]:
        yield _remark("not judged", reason)
    if cut := summary["unreadable_frames"]:
        yield f"not judged: {counted(cut, 'frame')} cut before the UDP port"
    yield (
        f"{counted(summary['packets'], 'RoCEv2 packet')} in {counted(summary['frames'], 'frame')}: "
        f"{summary['judged'] - summary['partly_judged']} judged fully, "
        f"{summary['partly_judged']} in part, {summary['not_judged']} not at all; "
        f"{counted(summary['finding_count'], 'finding')}"
    )
