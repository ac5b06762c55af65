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
_LABELLED_SHARE = 0.9
_LINES_OF_A_WRITER = 3
_LOG_LEVEL = re.compile(r"\W*(?:debug|info|notice|warn|warning|error|fatal)\W*", re.I)


def split_lanes(text: str) -> dict[str, str]:
    """Each writer's text by its label; all of it under "" unless nearly every line has one."""
    needed = max(2, _LABELLED_SHARE * text.count("\n"))
    for label in (_CALLER, _LABEL):
        parts = label.split(text)
        labels = parts[1::2]
        if len(labels) < needed or (label is _LABEL and not _name_writers(labels)):
            continue
        lanes = defaultdict(list, {"": [parts[0]]})
        for name, part in zip(labels, parts[2::2]):
            lanes[name].append(part)
        return {name: "".join(pieces) for name, pieces in lanes.items()}
    return {"": text}


def _name_writers(labels: list[str]) -> bool:
    """Line numbers and log levels look like labels, but change within one report."""
    different = set(labels)
    few = len(different) <= min(limits.LANES, len(labels) // _LINES_OF_A_WRITER)
    return few and not any(map(_LOG_LEVEL.fullmatch, different))
