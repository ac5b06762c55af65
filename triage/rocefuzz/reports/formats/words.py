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

#: As Linux numbers them on x86, Arm, POWER and RISC-V.
SIGNAL_NUMBERS = {4: "ILL", 5: "TRAP", 6: "ABRT", 7: "BUS", 8: "FPE", 11: "SEGV"}

_OPERAND = r"(?:[^\s()]|\((?:[^()]|\((?:[^()]|\([^()]{0,80}\)){0,80}\)){0,160}\)){1,160}"
#: An expression that nothing closes: operands with operators between them.
EXPRESSION = rf"{_OPERAND}(?: (?:[=!<>]=|&&|\|\||<<|>>|[-+*/%&|^<>]) (?!/){_OPERAND}){{0,16}}"

_WORDS = re.compile(r"(?: ?\b(?!stack backtrace|note:)[A-Za-z][A-Za-z_'-]*(?=[ :,.!]|$)){0,4}")
_ACCESS = re.compile(r"\b(read|write) (?:of size|memory access|access|in|at|to) ", re.I)
_ACCESS_IS_WITHIN = 4096


def slug(words: str) -> str:
    """Words as a kind: "data race" gives "data-race"."""
    return "-".join(re.findall("[a-z0-9]+", words.lower()))


def leading_words(message: str) -> str:
    """The start of a message, before any value that may differ from run to run."""
    words = _WORDS.match(message)
    return words[0].strip() if words else ""


def classify(message: str, kinds: Mapping[str, str], default: str) -> str:
    """The kind of the first pattern in `kinds` that `message` starts with."""
    return next((kind for pattern, kind in kinds.items() if re.match(pattern, message)), default)


def access_in(body: str) -> str:
    """Whether the report that `body` belongs to tells of a "read" or a "write"; else empty."""
    match = _ACCESS.search(body, 0, _ACCESS_IS_WITHIN)
    return match[1].lower() if match else ""
