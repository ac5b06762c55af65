"""Takes apart the interleaved output of several writers, where each line names its own."""

from __future__ import annotations

import re
from collections import defaultdict

from . import limits

#: The kernel's caller id, "[ T123]" or "[  C1]".
_CALLER = re.compile(r"\[ {0,6}([TC]\d{1,7})\]")
#: docker compose's "name | ", srun's and ctest's "3: ", mpirun's "[1,0]<stderr>:",
#: and the "[name] " of many task runners.
_LABEL = re.compile(
    r"^([\w.-]{1,64} {1,32}\| | {0,4}\d{1,5}: |\[\d+,\d+\]<std\w{3}>:|\[[A-Za-z][\w /-]{0,40}\] )",
    re.M,
)
#: The lines that the ranks of an MPI job print as they crash: Open MPI's, MVAPICH's and UCX's.
_RANK = re.compile(
    r"^[^\n]{0,120}?(?:\[(?P<host>[\w.-]{1,64}:\w{1,24})\] ?"
    r"(?:\*\*\* (?:Process|End)|Signal|Failing at|Associated|\[ ?\d{1,3}\]|\[error_sig|\[print_b)"
    r"|:(?P<thread>\d{1,9})\] (?:Caught signal|\S{1,64}:\d+ +(?!UCX ))"
    r"|==== backtrace \(tid: *(?P<traced>\d{1,9})\))",
    re.M,
)
_RANK_KEYWORDS = ("received signal ***", "[error_sighandler]", "backtrace (tid:")
_LABELLED_SHARE = 0.9
_LINES_OF_A_WRITER = 3
_LOG_LEVEL = re.compile(r"\W*(?:debug|info|notice|warn|warning|error|fatal)\W*", re.I)


def gather_ranks(text: str) -> str:
    """The text with each rank's lines moved up to its first. Ranks often crash all at once."""
    if not any(text.count(keyword) > 1 for keyword in _RANK_KEYWORDS):
        return text
    marks = list(_RANK.finditer(text))
    ends = [mark.start() for mark in marks[1:]] + [len(text)]
    ranks: dict[str, list[str]] = defaultdict(list)
    for mark, end in zip(marks, ends):
        rank = mark["host"] or mark["thread"] or mark["traced"]
        ranks[rank].append(text[mark.start() : end].removesuffix("\n") + "\n")
    if len(ranks) < 2:
        return text
    return text[: marks[0].start()] + "".join("".join(lines) for lines in ranks.values())


def split_by_writer(text: str) -> dict[str, str]:
    """Each writer's text by its label; all of it under "" unless nearly every line has one."""
    needed = max(2, _LABELLED_SHARE * text.count("\n"))
    for label in (_CALLER, _LABEL):
        parts = label.split(text)
        labels = parts[1::2]
        if len(labels) < needed or (label is _LABEL and not _name_writers(labels)):
            continue
        writers = defaultdict(list, {"": [parts[0]]})
        for name, part in zip(labels, parts[2::2]):
            writers[name].append(part)
        return {name: "".join(pieces) for name, pieces in writers.items()}
    return {"": text}


def _name_writers(labels: list[str]) -> bool:
    """Line numbers and log levels look like labels, but change within one report."""
    different = set(labels)
    few = len(different) <= min(limits.WRITERS, len(labels) // _LINES_OF_A_WRITER)
    return few and not any(map(_LOG_LEVEL.fullmatch, different))
