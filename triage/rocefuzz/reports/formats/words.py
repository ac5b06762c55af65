"""Vocabulary that several formats share."""

from __future__ import annotations

import re
from typing import Mapping

SIGNAL_KINDS = {
    "SEGV": "segv",
    "BUS": "bus-error",
    "FPE": "arithmetic-exception",
    "ILL": "illegal-instruction",
    "TRAP": "trap",
    "ABRT": "abort",
}

_ACCESS = re.compile(r"\b(read|write) (?:of size|memory access|access|in|at|to) ", re.I)
_ACCESS_IS_WITHIN = 4096


def slug(words: str) -> str:
    """Words as a kind: "data race" gives "data-race"."""
    return "-".join(re.findall("[a-z0-9]+", words.lower()))


def classify(message: str, kinds: Mapping[str, str], default: str) -> str:
    """The kind of the first pattern in `kinds` that `message` starts with."""
    return next((kind for pattern, kind in kinds.items() if re.match(pattern, message)), default)


def access_in(body: str) -> str:
    """Whether the report that `body` belongs to tells of a "read" or a "write"; else empty."""
    match = _ACCESS.search(body, 0, _ACCESS_IS_WITHIN)
    return match[1].lower() if match else ""
